import csv
import datetime as dt
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pyarrow.parquet
import pytest
from fsspec.implementations.local import LocalFileSystem

from graph_etl.archive.folder import Folder
from graph_etl.archive.formats import StagedEntities, write_csv
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.export.run import ExportOptions, export_graph
from graph_etl.export.tables import LabelTable
from graph_etl.graph.catalog import Definition
from graph_etl.graph.lock import locked
from graph_etl.restore.run import restore_graph
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace
from graph_etl.values.types import STRING
from graph_etl_tests.export.graphs import assert_same, contents, described, only, picture, when
from graph_etl_tests.project import run_command, wipe

OUT = Path("out")


def column(path, name):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return [row[name] for row in csv.DictReader(stream)]


def test_parallel_relationships_that_differ_in_the_sign_of_a_zero_have_one_order(latest_graph):
    latest_graph.rows(
        "UNWIND [[0.0, -0.0], [-0.0, 0.0]] AS zeros CREATE (n:N) WITH * UNWIND zeros AS x "
        "CREATE (n)-[:ONE {x: x}]->(n), (n)-[:LIST {x: [x]}]->(n)"
    )
    export_graph(latest_graph, "out")
    assert column("out/relationships/ONE.csv", "x") == ["0.0", "-0.0"] * 2
    assert column("out/relationships/LIST.csv", "x") == ["[-0.0]", "[0.0]"] * 2


def test_an_index_named_as_that_of_an_unfinished_constraint_is_not_exported(latest_graph):
    latest_graph.rows("CREATE INDEX constraint_11f9f114 FOR (n:A) ON n.x")
    latest_graph.rows("CREATE INDEX constraint_names FOR (n:A) ON n.y")
    export_graph(latest_graph, "out")
    assert [each["name"] for each in json.loads((OUT / "schema.json").read_text())["indexes"]] == ["constraint_names"]


def test_files_are_plain_with_the_key_first_and_in_key_order(small_graph):
    small_graph.rows(
        "CREATE (:_GraphEtl {asset: 'x'}) WITH 1 AS one MATCH (p:Product) SET p._GraphEtlRow = 1, p:_GraphEtlX"
    )
    ((note,),) = small_graph.rows("MATCH (n:Note) RETURN id(n)")
    result = export_graph(small_graph, "out")
    files = {name: content.decode() for name, content in contents(OUT).items()}
    assert "_GraphEtl" not in "".join(files.values())
    assert json.loads(files.pop("schema.json"))["version"] == 2
    assert files.pop("Vip.csv").startswith("_id,id,name,_labels\r\n")
    assert files == {
        "Customer.csv": 'id,name,_labels\r\n9,Bob,"[""Customer"",""Vip""]"\r\n10,Ann,"[""Customer""]"\r\n',
        "Product.csv": "sku,price\r\npan,4.5\r\n",
        "Note.csv": f"_id,text\r\n{note},hi\r\n",
        "relationships/BOUGHT.csv": "_from,_to,quantity\r\n9,pan,\r\n10,pan,2\r\n",
        "relationships/ABOUT.csv": f"_from,_to\r\n{note},10\r\n",
    }
    product = next(file for file in result.files if file.name == "Product")
    assert (product.rows, product.columns) == (1, {"sku": "string", "price": "float"})
    assert product.preview == [{"sku": "pan", "price": "4.5"}]


def test_a_label_that_is_written_by_several_threads_stays_in_key_order():
    with open_workspace() as workspace:
        table = workspace.table(
            "read", "SELECT n AS id, NULL::VARCHAR[] AS labels, 'k' || n AS v0 FROM range(300000) t(n)"
        )
        staged = StagedEntities(table, [table], 300_000, 20, {"key": {STRING: "v0"}})
        label = LabelTable.of(workspace, "T", staged, [Definition("", "unique", "node", ["T"], ["key"])])
        write_csv(workspace, label.table, Path("rows"), escape_formulas=True)
    keys = Path("rows").read_text().split()
    assert (len(keys), keys == sorted(keys)) == (300_000, True)


def test_quotes_lists_floats_and_empty_text_survive(latest_graph):
    latest_graph.rows(
        "CREATE (:T {name: $name, tags: ['x;y', 'p,q'], w: 4.0, e: ''}), (:T {w: 4.5})", name='9" pan, "deep"'
    )
    before = picture(latest_graph)
    export_graph(latest_graph, "out")
    assert set(column("out/T.csv", "name")) == {'9" pan, "deep"', ""}
    assert json.loads(max(column("out/T.csv", "tags"))) == ["x;y", "p,q"]
    assert sorted(column("out/T.csv", "w")) == ["4.0", "4.5"]
    assert Path("out/T.csv").read_text().count(',"",') == 1
    wipe(latest_graph)
    restore_graph(latest_graph, "out")
    assert_same(picture(latest_graph), before)


def test_the_machines_zone_does_not_matter(latest_project):
    model = "sources: {s: {csv: s.csv, columns: {at: datetime}}}\nnodes: {T: {source: s, key: id, properties: at}}"
    latest_project.write(model, s="id,at\n1,2024-07-01T08:00Z\n").load()
    for name, zone in (("a", "XXX-2"), ("b", "YYY+7")):
        assert run_command("export", "--out", name, env=os.environ | {"TZ": zone}).returncode == 0
    assert contents(Path("a")) == contents(Path("b"))
    assert column("a/T.csv", "at") == ["2024-07-01T08:00:00Z"]


def test_only_text_that_a_spreadsheet_would_run_is_escaped(latest_graph):
    risky, safe = ["=1+1", "@SUM(A1)", "-2+3|cmd", "'=1"], ["+49 (30) 123", "-5", "@handle", "'tis"]
    latest_graph.rows("UNWIND $texts AS text CREATE (:T {`=a`: text})", texts=risky + safe)
    export_graph(latest_graph, "out")
    assert set(column("out/T.csv", "'=a")) == {*(f"'{text}" for text in risky), *safe}
    export_graph(latest_graph, "out", ExportOptions(escape_formulas=False))
    assert set(column("out/T.csv", "=a")) == {*risky, *safe}


def test_parquet_has_its_own_types_where_they_lose_nothing(latest_graph):
    latest_graph.rows(
        "CREATE (:T {day: date('2024-02-29'), utc: datetime('2024-07-01T08:00:00.5Z'), n: [1], "
        "local: localdatetime('1969-12-31T23:59:59.000001'), nano: localdatetime('2024-07-01T08:00:00.000000001')})"
    )
    before = picture(latest_graph)
    export_graph(latest_graph, "out", ExportOptions("parquet"))
    assert pyarrow.parquet.read_table("out/T.parquet").drop_columns("_id").to_pylist() == [
        {
            "day": dt.date(2024, 2, 29),
            "local": dt.datetime(1969, 12, 31, 23, 59, 59, 1),
            "n": [1],
            "nano": "2024-07-01T08:00:00.000000001",
            "utc": dt.datetime(2024, 7, 1, 8, 0, 0, 500_000, dt.UTC),
        }
    ]
    wipe(latest_graph)
    restore_graph(latest_graph, "out")
    assert_same(picture(latest_graph), before)


def test_properties_and_types_that_only_late_chunks_hold_are_found(latest_graph):
    latest_graph.rows("CREATE CONSTRAINT FOR (n:T) REQUIRE n.id IS UNIQUE")
    latest_graph.rows("UNWIND range(1, 4000) AS n CREATE (:T {id: n, a: 'text', b: 1, days: [date('2024-01-01')]})")
    latest_graph.rows(
        "MATCH (n:T) WITH n ORDER BY id(n) DESC LIMIT 1 "
        "SET n.id = 0, n.a = date('+10000-01-01'), n.b = true, n.days = $empty, n.late = []",
        empty=b"",
    )
    (file,) = export_graph(latest_graph, "out").files
    assert file.rows == 4000
    assert file.preview[0] == {
        **{"id": "0", "a": "+10000-01-01", "_type_a": "date", "b": "true", "_type_b": "boolean"},
        **{"days": "", "_type_days": "bytes", "late": "[]"},
    }
    assert column("out/T.csv", "_type_b").count("integer") == 3999


def test_files_of_labels_that_are_gone_are_removed_and_other_files_stay(small_graph):
    export_graph(small_graph, "out")
    (OUT / "Mine.csv").write_text("mine")
    small_graph.rows("MATCH (n:Note) DETACH DELETE n")
    removed = export_graph(small_graph, "out").removed
    assert [Path(path).name for path in removed] == ["Note.csv", "ABOUT.csv"]
    left = {"Customer.csv", "Vip.csv", "Product.csv", "relationships/BOUGHT.csv", "schema.json", "Mine.csv"}
    assert contents(OUT).keys() == left


@pytest.mark.parametrize("name", ["Product.csv", "product.CSV", "relationships/ABOUT.csv", "schema.json"])
def test_a_file_that_we_did_not_write_is_not_replaced(small_graph, name):
    (OUT / name).parent.mkdir(parents=True)
    (OUT / name).write_text("{}")
    with pytest.raises(GraphEtlError, match=name):
        export_graph(small_graph, "out")
    assert contents(OUT) == {name: b"{}"}


def test_a_description_cannot_have_files_outside_its_folder_removed(small_graph):
    export_graph(small_graph, "out")
    Path("Note.csv").write_text("mine")
    (OUT / "schema.json").write_text((OUT / "schema.json").read_text().replace('"Note.csv"', '"../Note.csv"'))
    with pytest.raises(GraphEtlError, match=r"schema.json is damaged at files\.1\.path"):
        export_graph(small_graph, "out")
    assert Path("Note.csv").read_text() == "mine"


def test_a_partial_export_updates_its_files_and_leaves_the_others(small_graph):
    export_graph(small_graph, "out")
    before = contents(OUT)
    small_graph.rows("MATCH (n:Product), (:Customer)-[r:BOUGHT]->(n) SET n.price = 5.0, r.quantity = 7")
    assert [file.name for file in export_graph(small_graph, "out", only("BOUGHT")).files] == ["BOUGHT"]
    changed = {name for name, content in contents(OUT).items() if content != before[name]}
    assert changed == {"relationships/BOUGHT.csv", "schema.json"}
    for name in ("ABOUT", "Product", "Note"):
        export_graph(small_graph, "out", only(name))
    export_graph(small_graph, "whole")
    assert described("out") == described("whole").model_copy(update={"snapshot": False})


class Breaking(LocalFileSystem):
    """A disk that fails once it has moved some files; for good, as if the process had died, or just once."""

    protocol, cachable = "breaking", False
    moves_left, is_for_good = 0, False

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("breaking://"))

    def mv(self, *paths):
        self.moves_left -= 1
        if self.moves_left == -1 or (self.moves_left < 0 and self.is_for_good):
            raise OSError("the disk is gone")
        super().mv(*paths)


@pytest.mark.parametrize("is_for_good", [False, True])
def test_a_failure_at_any_step_of_publishing_leaves_the_previous_export(latest_graph, monkeypatch, is_for_good):
    fsspec.register_implementation("breaking", Breaking)
    latest_graph.rows("CREATE (:Stays {n: 1}), (:Goes)")
    export_graph(latest_graph, "out")
    before = contents(OUT)
    latest_graph.rows("MATCH (a:Stays), (b:Goes) SET a.n = 2 DELETE b CREATE (a)-[:NEW]->(a)")
    monkeypatch.setattr(Breaking, "is_for_good", is_for_good)
    for moves in range(7):
        monkeypatch.setattr(Breaking, "moves_left", moves)
        with pytest.raises(GraphEtlError, match="cannot be written: the disk is gone"):
            export_graph(latest_graph, f"breaking://{OUT.resolve()}")
        if is_for_good:  # The next export first takes back what was half done.
            with pytest.raises(ZeroDivisionError):
                export_graph(latest_graph, "out", progress=when("writing", lambda: 1 / 0))
        assert contents(OUT) == before


def test_a_url_works_as_a_folder_does(small_graph, tmp_path):
    url, before = f"memory://{tmp_path.name}/export", picture(small_graph)
    export_graph(small_graph, url, ExportOptions("parquet"))
    result = export_graph(small_graph, url)
    assert (result.schema_path, len(result.removed)) == (f"{url}/schema.json", 6)
    assert len(fsspec.filesystem("memory").find(url)) == 7
    wipe(small_graph)
    restore_graph(small_graph, url)
    assert_same(picture(small_graph), before)


def test_a_password_in_a_url_is_in_no_error(latest_graph):
    with pytest.raises(UsageError, match=r"^unknown://host/x cannot be used") as caught:
        export_graph(latest_graph, "unknown://me:s3cret@host/x?token=t0ken")
    assert "s3cret" not in str(caught.value) and "t0ken" not in str(caught.value)


def test_an_export_waits_for_a_load(small_graph, monkeypatch):
    has_begun = threading.Event()
    with ThreadPoolExecutor() as pool, locked(small_graph, "node/Product"):
        monkeypatch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
        with pytest.raises(GraphEtlError, match="node/Product is still being loaded by process"):
            export_graph(small_graph, "out")
        monkeypatch.delenv("GRAPH_ETL_LOCK_SECONDS")
        running = pool.submit(export_graph, small_graph, "out", progress=Progress(lambda _: has_begun.set()))
        time.sleep(0.5)
        assert not has_begun.is_set()
        small_graph.rows("CREATE (:Product {sku: 'pot'})")
    assert running.result() and column("out/Product.csv", "sku") == ["pan", "pot"]


def test_the_wait_for_another_export_to_the_same_folder_ends(small_graph, monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
    with Folder.at("out").locked(), pytest.raises(GraphEtlError, match=r"Another export is still writing to .*out\."):
        export_graph(small_graph, "out")
    assert export_graph(small_graph, "out").files


def test_an_export_that_is_interrupted_does_not_finish_its_file(small_graph, monkeypatch):
    has_begun = threading.Event()

    def write_for_days(workspace, *_):
        has_begun.set()
        workspace.rows("SELECT sum(hash(range)) FROM range(1_000_000_000_000_000)")

    def press_ctrl_c(step):
        if step.phase == "writing" and has_begun.wait():
            raise KeyboardInterrupt

    monkeypatch.setattr("graph_etl.archive.formats.write_csv", write_for_days)
    with pytest.raises(KeyboardInterrupt):
        export_graph(
            small_graph, "out", ExportOptions(choose=lambda _, name: name == "Product"), Progress(press_ctrl_c)
        )
    assert list(Path("out").iterdir()) == []


def test_an_index_that_failed_is_left_out(latest_graph):
    latest_graph.rows("CREATE (:T {text: $text})", text="x" * 10_000)
    latest_graph.rows("CREATE INDEX too_long FOR (n:T) ON n.text")
    with pytest.raises(GraphEtlError, match="too_long"):
        latest_graph.rows("CALL db.awaitIndexes()")
    export_graph(latest_graph, "out")
    wipe(latest_graph)
    assert restore_graph(latest_graph, "out").indexes == 0


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_a_string_of_40_mb_comes_back(latest_graph, name):
    texts = ["a", "x" * 34_000_000 + ('"y",\n' + "z" * 95) * 60_000, "z"]
    latest_graph.rows("UNWIND $texts AS text CREATE (:T {text: text})", texts=texts)
    export_graph(latest_graph, "out", ExportOptions(name))
    wipe(latest_graph)
    restore_graph(latest_graph, "out")
    is_same = sorted(text for (text,) in latest_graph.rows("MATCH (n:T) RETURN n.text")) == texts
    assert is_same


@pytest.mark.parametrize("left", ["", "CREATE (:Other), ()", "CREATE (:ETLRun)"])
def test_a_graph_with_none_of_a_backups_labels_does_not_replace_it(small_graph, left):
    small_graph.rows("CREATE (:ETLRun), ()")
    export_graph(small_graph, "out")
    before = contents(OUT)
    wipe(small_graph, schema=False)
    small_graph.rows(left or "RETURN 1")
    with pytest.raises(GraphEtlError, match=r"holds none of its labels \(.*Customer, Note.*--replace"):
        export_graph(small_graph, "out")
    assert contents(OUT) == before


def test_replace_lets_an_empty_graph_replace_a_backup(small_graph):
    export_graph(small_graph, "out")
    wipe(small_graph)
    assert run_command("export", "--out", "out", "--replace").returncode == 0
    assert list(contents(OUT)) == ["schema.json"]


def test_a_graph_that_is_emptied_during_its_export_does_not_replace_the_backup(small_graph):
    export_graph(small_graph, "out")
    before = contents(OUT)
    small_graph.rows("CREATE (:Product {sku: 'pot'})")
    touch, empty = lambda: small_graph.rows("CREATE (:Note)"), lambda: wipe(small_graph)
    with pytest.raises(GraphEtlError, match="holds none of its labels"):
        export_graph(small_graph, "out", progress=when("reading Product", touch, {"reading nodes": empty}))
    assert contents(OUT) == before


def test_the_command_takes_output_dir_and_labels_and_never_imports_dagster(small_graph):
    command = [sys.executable, "-X", "importtime", "-m", "graph_etl", "export", "--json", "--label", "Product"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OUTPUT_DIR": "out"}, check=True)
    printed = json.loads(done.stdout)
    assert printed["assets"] == {"node/Product": {"rows": 1, "path": str(OUT.resolve() / "Product.csv")}}
    assert printed["total"] == {"rows": 1}
    assert "duckdb" in done.stderr and "dagster" not in done.stderr
    done = run_command("export", "--label", "Prodcut")
    assert done.returncode == 2 and "Did you mean 'Product'?" in done.stderr
