"""`init` reads a file as what it is, or says that it does not."""

import gzip
import json
import pickle
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from graph_etl.errors import GraphEtlError
from graph_etl_tests.infer.models import MODEL, comments, created, kinds, run_init, settings, write
from graph_etl_tests.infer.savers import as_workbook

TABLE = pa.table({"id": [1, 2], "country": ["de", "fr"]})


def save_parquet(*paths):
    for number, path in enumerate(paths):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"id": [number]}), path)


def test_geojson_is_json():
    features = [{"type": "Feature", "properties": {"name": name}, "geometry": None} for name in ("Ulm", "Bonn")]
    Path("towns.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    run_init("towns.geojson")
    assert (created(), settings("records")) == ({"Town": 2}, {"towns": "features"})
    assert list(kinds("Town")) == ["name", "geometry"]


def test_content_goes_before_the_name():
    pq.write_table(TABLE, "films")
    Path(as_workbook(["id"], [[1], [2]])).rename("books.csv")
    Path("shops.xls").write_text("id\tname\n1\ta\n2\tb\n")
    Path("events.log.gz").write_bytes(gzip.compress(b'{"id": 1}\n{"id": 2}\n'))
    Path("towns.txt").write_text("id|name\n1|a\n2|b\n", encoding="utf-16")
    run_init("films", "books.csv", "shops.xls", "events.log.gz", "towns.txt")
    assert list(settings("kind").values()) == ["parquet", "excel", "csv", "json", "csv"]
    assert list(created().values()) == [2] * 5
    assert "By its first bytes, it is a workbook" in comments()


def test_other_kinds_are_named():
    pyarrow.feather.write_feather(TABLE, "x.feather")
    contents = {
        "x.pkl": pickle.dumps(TABLE),
        "x.xls": b"<html><table><tr><td>1</td></tr></table></html>",
        "x.csv": gzip.compress(b"id\n1\n"),
        "x.txt": b"+----+\n| id |\n+----+\n|  1 |\n+----+\n",
        "x{partition}.tsv": b"id\n1\n",
        "x.sql": b"INSERT INTO t VALUES (1, 'a');\nINSERT INTO t VALUES (2, 'b');\n",
    }
    for name, content in contents.items():
        Path(name).write_bytes(content)
    said = {"x.feather": "Feather", "x.pkl": "not text", "x.xls": "XML or HTML"}
    said |= {"x.txt": "drawn in a terminal", "x{partition}.tsv": "Rename it"}
    for name, words in (said | {"x.csv": "compressed", "x.sql": r"knows no \.sql files"}).items():
        with pytest.raises(GraphEtlError, match=f"{re.escape(name)}: .*{words}"):
            run_init(name)
    assert not MODEL.exists()
    assert "Left out: 1;" in run_init("x.feather", *write(things="id\n1\n"))
    assert created() == {"Thing": 1}


def test_what_a_folder_holds_besides_is_named():
    Path("data/old").mkdir(parents=True)
    for name in ("things.csv", "more.txt", "old/things.csv", ".hidden", "_SUCCESS"):
        Path("data", name).write_text("id\n1\n")
    run_init("data")
    assert created() == {"Thing": 1}
    assert "- more.txt, old/ in data: of a folder, only" in comments()


def test_the_parts_of_a_table_are_one_source():
    save_parquet("lake/sales/country=de/a.parquet", "lake/sales/country=fr/b.parquet")
    save_parquet(*(f"lake/users/part-0000{n}-{tag}-c000.snappy.parquet" for n, tag in enumerate(["5f3e", "ab1c"])))
    pq.write_to_dataset(TABLE, "lake/shops", partition_cols=["country"])
    run_init("lake")
    paths = ["lake/sales/country=*/*.parquet", "lake/shops/country=*/*.parquet", "lake/users/*.parquet"]
    assert list(settings("parquet").values()) == paths
    assert created() == {"Sale": 2, "Shop": 2, "User": 2}
    assert "country" in kinds("Sale")


def test_rows_that_differ_only_in_their_folder_are_both_kept():
    pq.write_to_dataset(pa.table({"item": ["a", "a"], "country": ["de", "fr"]}), "sales", partition_cols=["country"])
    run_init("sales")
    assert created() == {"Sale": 2}


def test_the_files_of_a_delta_table_are_refused():
    save_parquet("table/part-00000-5f3e-c000.snappy.parquet", "table/part-00000-ab1c-c000.snappy.parquet")
    Path("table/_delta_log").mkdir()
    Path("table/_delta_log/00000000000000000000.json").write_text('{"commitInfo": {}}\n')
    with pytest.raises(GraphEtlError, match="a `delta` source"):
        run_init("table/*.parquet")
