"""Cases about `graph-etl init`."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks import contestants
from benchmarks.dataset import Dataset
from benchmarks.growth.copies import expect, expect_counts
from benchmarks.growth.formats import PERSON, file
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.postgres import DATABASE_URL, connect
from benchmarks.process import GRAPH_ETL, timed
from benchmarks.race import start_empty
from graph_etl_tests.servers import postgres_server

_TABLES, _ROWS = 200, 1_000


def _from_file(study: Study, dataset: Dataset, model: Path) -> Finding:
    start_empty(study.arena, contestants.PRODUCT, dataset)
    inferring = timed([GRAPH_ETL, "init", file(dataset, "csv"), "--out", model], {})
    loading, rows = contestants.load(model, study.arena.environment()), dataset.prepare()[PERSON.name][0]
    expect_counts(loading, created=rows)
    return ratio(f"init over loading a file of {rows:,} rows", inferring.seconds, loading.seconds, 1)


def _from_tables(model: Path) -> Finding:
    """Each table refers to the one before it, and the first to itself."""
    with postgres_server() as create_database, connect(url := create_database("many")) as connection:
        for n in range(_TABLES):
            connection.execute(
                f"CREATE TABLE t{n} (id int PRIMARY KEY, name text, day date, up int REFERENCES t{max(0, n - 1)});"
                f"INSERT INTO t{n} SELECT i, 'name ' || i, DATE '2024-01-01' + i, i FROM generate_series(1, {_ROWS}) i"
            )
        seconds = timed([GRAPH_ETL, "init", DATABASE_URL, "--out", model], {DATABASE_URL: url}).seconds
    written = YAML(typ="safe").load(model)
    (references,) = written["relationships"].values()
    expect("labels and references", [len(written["nodes"]), len(references)], [_TABLES] * 2)
    importing = timed([sys.executable, "-c", "import dagster"], {}).seconds
    return ratio(f"init of {_TABLES} tables over importing Dagster", seconds, importing, 10)


@case(5_000_000)
def init(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A model from a large file, and one from a database with many tables."""
    with tempfile.TemporaryDirectory() as folder:
        yield _from_file(study, dataset, Path(folder, "file.yaml"))
        yield _from_tables(Path(folder, "tables.yaml"))
