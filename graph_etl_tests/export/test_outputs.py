"""Outputs in the model, as files, and through the commands."""

import datetime as dt
import json
import shutil
import sqlite3
from contextlib import closing

import pyarrow.parquet
import pytest

from graph_etl import build_definitions
from graph_etl.errors import GraphEtlError
from graph_etl.model.faults import ModelError
from graph_etl.model.parse import load_model
from graph_etl.pipeline.runner import Runner
from graph_etl.staging.outcome import Refused
from graph_etl_tests.export.outputs import write_outputs
from graph_etl_tests.project import ROOT, Project, moved, run_command

HEAD = """
databases: {wh: "sqlite:///wh.db", again: "sqlite:///wh.db"}
sources:
  rows: {csv: rows.csv, columns: {n: integer}}
  parts: {csv: "in/*.csv", partition: {values: [east, west], column: region}}
outputs:
"""


@pytest.fixture
def folder(tmp_path):
    return Project(tmp_path, None)


def with_outputs(folder, *outputs, **tables):
    return folder.write(HEAD + "".join(f"  o{n}: {{{each}}}\n" for n, each in enumerate(outputs)), **tables)


def query(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["source: rows"], "outputs.o0: give exactly one of: to_table"),
        (["source: rows, to_table: hw.t"], "o0.to_table: 'hw' is not under `databases`"),
        (["source: row, to_csv: a.csv"], "o0.source: 'row' is not under `sources`. Did you mean 'rows'"),
        (["source: rows, to_csv: a.csv, colums: n"], "unknown key. Did you mean 'columns'"),
        (["source: rows, to_csv: a.csv, scope: {a: b}"], "`scope` needs `to_table`"),
        (["source: rows, to_table: wh.t, key: n, on_empty: replace"], "`on_empty` is for outputs that replace"),
        (["source: rows, to_csv: a.csv, cut_nanoseconds: true"], "`cut_nanoseconds` needs `to_table`"),
        (["source: rows, to_csv: ./rows.csv"], "would replace rows that the source rows reads"),
        (["source: rows, to_csv: in/new.csv"], "would replace rows that the source parts reads"),
        (["source: wh.t, to_table: again.T"], "would replace rows that the source wh.t reads"),
        (["source: parts, to_csv: a.csv"], "each needs a file of its own"),
        (["source: parts, to_table: wh.t, columns: n"], "Add region to `columns`"),
        (["source: rows, to_csv: a.csv", "source: rows, to_parquet: x/../A.csv"], "o1.to_parquet: this and o0 would"),
        (["source: rows, to_table: wh.t", "source: rows, to_table: again.t"], "this and o0 would replace the same"),
        (["source: rows, to_table: wh.t, key: n", "source: rows, to_table: wh.t"], "would replace the same rows"),
        (["source: rows, to_table: wh.t, key: n", "source: rows, to_table: wh.t, key: m"], "the same columns under"),
        (
            ["source: rows, to_table: wh.t, scope: {a: x}", "source: rows, to_table: wh.t, scope: {a: x, b: y}"],
            "would replace the same rows",
        ),
    ],
)
def test_faults_of_the_model(folder, outputs, message):
    with pytest.raises(ModelError, match=message):
        load_model(with_outputs(folder, *outputs).path)


@pytest.mark.parametrize(
    ("more", "rows", "message", "lines"),
    [
        ("key: n", "n,s\n1,a\n2,b\n01,a\n", "rows.csv:4: n 1 is the key of several rows", ["2", "4"]),
        ("key: n", "n,s\n1,a\n,b\n", "rows.csv:3: the key n is empty", ["3"]),
        ("", "n,s\n1,a\nx,b\n", "rows has 1 invalid row", ["3"]),
        ("scope: {s: a}", "n,s\n1,a\n2,b\n", "rows.csv:3: s is not 'a', as `scope` says", ["3"]),
    ],
)
def test_faulty_rows_fail_before_the_database_is_opened(folder, more, rows, message, lines):
    with pytest.raises(Refused, match=message) as raised:
        write_outputs(with_outputs(folder, f"source: rows, to_table: wh.t, {more}", rows=rows))
    assert [row["line"] for row in folder.rejects(raised.value.outcome)] == lines
    assert not (folder.folder / "wh.db").exists()


def test_files_hold_the_chosen_rows_with_their_types(folder):
    model = """
        sources: {rows: {csv: rows.csv, columns: {n: integer, day: date}, on_invalid: skip, cursor: n}}
        outputs:
          a: {source: rows, to_csv: out/a.csv, key: n, columns: {"=name": s}, where: {n: {max: 10}}}
          b: {source: rows, to_csv: out/b.csv, columns: s, escape_formulas: false}
          c: {source: rows, to_parquet: out/c.parquet}
    """
    outcomes = write_outputs(folder.write(model, rows='s,n,day\n=1+1,10,2024-03-01\n"a,b",9,\nc,x,\nd,11,\n'))
    assert moved(outcomes["a"]) == {"read": 4, "created": 2, "filtered": 1, "invalid": 1}
    out = folder.folder / "out"
    assert (out / "a.csv").read_bytes() == b'n,"\'=name"\r\n9,"a,b"\r\n10,\'=1+1\r\n'
    assert (out / "b.csv").read_bytes() == b's\r\n=1+1\r\n"a,b"\r\nd\r\n'
    first = pyarrow.parquet.read_table(out / "c.parquet").to_pylist()[0]
    assert first == {"s": "=1+1", "n": 10, "day": dt.date(2024, 3, 1)}
    assert sorted(each.name for each in out.iterdir()) == ["a.csv", "b.csv", "c.parquet"]


def test_each_partition_has_a_file_and_a_reader_keeps_the_old_one(folder):
    (folder.folder / "in").mkdir()
    with_outputs(folder, 'source: parts, to_csv: "out/{partition}.csv"', **{"in/a": "n,region\n1,east\n2,west\n"})
    write_outputs(folder)
    with (folder.folder / "out/west.csv").open() as old:
        write_outputs(folder.write(**{"in/a": "n,region\n3,east\n4,west\n"}), ["west"])
        assert old.read() == "n,region\n2,west\n"
    found = {each.name: each.read_text() for each in (folder.folder / "out").iterdir()}
    assert found == {"east.csv": "n,region\n1,east\n", "west.csv": "n,region\n4,west\n"}


def test_a_partitions_key_stays_one_name(folder):
    keys = ["..", "a/b", "c\\d", "e::f", "[g]*", "h?i"]
    source = {"csv": "rows.csv", "partition": {"values": keys, "column": "k"}}
    places = {"local": "out/{partition}/rows.csv", "url": f"file://{folder.folder}/url/{{partition}}.csv"}
    model = {"sources": {"s": source}, "outputs": {name: {"source": "s", "to_csv": to} for name, to in places.items()}}
    write_outputs(folder.write(json.dumps(model), rows="\n".join(["k", *keys])))
    found = {each.parent.name: each.read_text().split()[1] for each in (folder.folder / "out").glob("*/rows.csv")}
    assert found == dict(zip(["%2E%2E", "a%2Fb", "c%5Cd", *keys[3:]], keys, strict=True))
    assert sorted(each.read_text().split()[1] for each in (folder.folder / "url").iterdir()) == sorted(keys)
    keys.append("a%2Fb")
    with pytest.raises(ModelError, match="'a/b' and 'a%2Fb' would share a file"):
        write_outputs(folder.write(json.dumps(model)))


def test_a_folder_in_the_files_place_is_an_error(folder):
    (folder.folder / "out").mkdir()
    with pytest.raises(GraphEtlError, match="out is a folder"):
        write_outputs(with_outputs(folder, "source: rows, to_csv: out", rows="n\n1\n"))


def test_a_query_without_rows_makes_no_table_with_guessed_types(folder):
    folder.sqlite("CREATE TABLE s (n INTEGER)")
    model = """
        databases: {db: "sqlite:///db.db", wh: "sqlite:///wh.db"}
        sources: {q: {database: db, query: SELECT n + 1 AS n FROM s}}
        outputs: {t: {source: q, to_table: wh.t}}
    """
    assert "t is not made yet" in write_outputs(folder.write(model))["t"].warnings[0]
    folder.sqlite("INSERT INTO s VALUES (1)")
    write_outputs(folder)
    assert query(folder.folder / "wh.db", "SELECT n FROM t") == [(2,)]
    folder.sqlite("DELETE FROM s")
    with pytest.raises(Refused, match="q has no rows"):
        write_outputs(folder)
    assert query(folder.folder / "wh.db", "SELECT n FROM t") == [(2,)]


@pytest.mark.parametrize("target", ["to_csv: out", "to_parquet: out"])
def test_an_empty_source_empties_a_file_only_if_it_may(folder, target):
    def written(rows, more=""):
        return write_outputs(with_outputs(folder, f"source: rows, {target}, {more}", rows=rows))["o0"].entities

    assert [written("n\n"), written("n\n"), written("n\n1\n")] == [0, 0, 1]
    before = (folder.folder / "out").read_bytes()
    with pytest.raises(Refused, match=r"rows has no rows, .* `on_empty: replace`"):
        written("n\n")
    assert (folder.folder / "out").read_bytes() == before
    assert [written("n\n1\n", "where: {n: 2}"), written("n\n1\n"), written("n\n", "on_empty: replace")] == [0, 1, 0]
    assert (folder.folder / "out").read_bytes() != before


@pytest.mark.parametrize("target", ["to_table: wh.t", "to_csv: 'out/{partition}.csv'"])
def test_a_partitions_empty_file_removes_nothing(folder, target):
    model = f"""
        databases: {{wh: "sqlite:///wh.db"}}
        sources: {{s: {{csv: "{{partition}}.csv", partition: {{values: [east, west, north]}}}}}}
        outputs: {{t: {{source: s, {target}}}}}
    """
    for _ in range(2):  # One that never had rows is no loss.
        assert write_outputs(folder.write(model, east="n\n1\n", west="n\n2\n", north="n\n"))["t"].entities == 2
    with pytest.raises(Refused, match="s has no rows for west"):
        write_outputs(folder.write(west="n\n"))


def test_a_databases_partition_may_become_empty_and_the_whole_table_may_not(folder):
    folder.sqlite("CREATE TABLE s (n INTEGER, region TEXT); INSERT INTO s VALUES (1, 'east'), (2, 'west')")
    model = """
        databases: {db: "sqlite:///db.db", wh: "sqlite:///wh.db"}
        sources: {s: {table: db.s, partition: {values: [east, west], column: region}}}
        outputs: {t: {source: s, to_table: wh.t}}
    """
    write_outputs(folder.write(model))
    folder.sqlite("DELETE FROM s WHERE n = 1")
    assert moved(write_outputs(folder, ["east"])["t"]) == {"deleted": 1}
    folder.sqlite("DELETE FROM s")
    with pytest.raises(Refused, match="s has no rows"):
        write_outputs(folder)
    assert query(folder.folder / "wh.db", "SELECT n FROM t") == [(2,)]


def test_a_cypher_query_may_find_nothing_unless_the_graph_is_empty(latest_project):
    def left_after(statement):
        latest_project.graph.rows(statement)
        model = load_model(latest_project.path)
        with Runner(model, lambda: latest_project.graph.settings) as runner:
            runner.load(model.outputs[0])
        return query(latest_project.folder / "wh.db", "SELECT id FROM late")

    latest_project.write("""
        databases: {wh: "sqlite:///wh.db"}
        sources: {late: {cypher: "MATCH (o:Order {late: true}) RETURN o.id AS id"}}
        outputs: {late: {source: late, to_table: wh.late}}
    """)
    assert left_after("CREATE (:Order {id: 1, late: true})") == [(1,)]
    with pytest.raises(Refused, match="late has no rows"):
        left_after("MATCH (o:Order) DELETE o")
    assert left_after("CREATE (:Order {id: 1, late: false})") == []


def test_each_partitions_file_may_hold_a_key_once(folder):
    (folder.folder / "in").mkdir()
    output = 'source: parts, key: n, to_csv: "out/{partition}.csv"'
    outcome = write_outputs(with_outputs(folder, output, **{"in/a": "n,region\n1,east\n1,west\n"}))["o0"]
    assert (moved(outcome), outcome.entities) == ({"read": 2, "created": 2}, 2)


def test_an_output_is_an_asset_of_the_load_job_below_its_source():
    definitions = build_definitions(ROOT / "data/warehouse/graph.yaml")
    deps = {
        spec.key.to_user_string(): {dep.asset_key.to_user_string() for dep in spec.deps}
        for spec in definitions.resolve_all_asset_specs()
    }
    assert deps["output/web_sales"] == {"source/web.orders"}
    assert deps["output/bought_together"] == {"source/pairs", "relationship/BOUGHT"}
    in_job = {key.to_user_string() for key in definitions.resolve_job_def("load").asset_layer.executable_asset_keys}
    assert {"output/web_sales", "output/bought_together", "node/Product"} <= in_job


def test_the_warehouse_example(latest_project):
    here = latest_project.folder
    shutil.copytree(ROOT / "data/warehouse", here, dirs_exist_ok=True, ignore=shutil.ignore_patterns("warehouse.db"))
    planned = run_command("plan", "--select", "web_sales")
    assert planned.stdout.splitlines()[-1].split()[:3] == ["output/web_sales", "60", "60"], planned.stderr
    assert not (here / "warehouse.db").exists()

    loaded = run_command("load", "--json")
    assert loaded.returncode == 0, loaded.stderr
    assert json.loads(loaded.stdout)["assets"]["output/store_sales"]["created"] == 80
    sales = "SELECT channel, count(*), count(day) FROM sales GROUP BY 1"
    assert query(here / "warehouse.db", sales) == [("store", 80, 80), ("web", 60, 60)]
    pairs = "SELECT a.sku, b.sku, count(DISTINCT email) FROM sales a JOIN sales b USING (email) WHERE a.sku < b.sku"
    expected = query(here / "warehouse.db", f"{pairs} GROUP BY 1, 2 ORDER BY 1, 2")
    assert expected and query(here / "warehouse.db", "SELECT * FROM bought_together ORDER BY 1, 2") == expected

    latest_project.sqlite("UPDATE orders SET item = 'unknown' WHERE order_no = 1", "web")
    failed = run_command("load")
    assert failed.returncode == 1
    assert "output/bought_together was skipped, because relationship/BOUGHT failed" in failed.stderr
    assert ["output/products", "12", "0", "0", "12"] in [line.split()[:5] for line in failed.stdout.splitlines()]
    assert query(here / "warehouse.db", sales) == [("store", 80, 80), ("web", 60, 60)]
