import csv
import os
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from graph_etl.export.run import ExportOptions, export_graph
from graph_etl.restore.run import restore_graph
from graph_etl_tests.export.graphs import assert_same, build_random, contents, picture
from graph_etl_tests.project import wipe


def read_by_each_reader(file):
    """The numbers of rows and columns that each finds, with no options."""
    if file.path.endswith(".parquet"):
        return [pd.read_parquet(file.path).shape, duckdb.read_parquet(file.path).shape]
    with Path(file.path).open(newline="", encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    shapes = [(len(rows), *{len(row) for row in [header, *rows]}), pd.read_csv(file.path).shape]
    # DuckDB takes the first line break for the file's kind, even one inside a quoted name.
    return shapes if "line\nbreak" in header else [*shapes, duckdb.read_csv(file.path).shape]


@pytest.mark.parametrize("seed", os.environ.get("GRAPH_ETL_TEST_SEEDS", "1").split())
def test_a_random_graph_comes_back_equal_from_both_formats(graph, tmp_path, seed):
    build_random(graph, int(seed))
    before = picture(graph)
    for name in ("csv", "parquet"):
        files = export_graph(graph, name, ExportOptions(name)).files
        export_graph(graph, f"{name}-again", ExportOptions(name))
        assert contents(tmp_path / name) == contents(tmp_path / f"{name}-again")
        assert len({file.path.casefold() for file in files}) == len(files)
        for file in files:
            assert set(read_by_each_reader(file)) == {(file.rows, len(file.columns))}, file.path
        wipe(graph)
        restore_graph(graph, name)
        assert_same(picture(graph), before)
        assert not graph.rows("MATCH (n:_GraphEtl) RETURN n")
