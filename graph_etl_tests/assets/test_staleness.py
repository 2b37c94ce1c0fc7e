"""What is unsynced and when, what automation then asks for, and what a run of the exports leaves."""

import json
import sqlite3
from contextlib import closing

import dagster as dg
import pytest

from graph_etl import build_definitions
from graph_etl.load import target
from graph_etl.model.parse import load_model
from graph_etl.restore.run import restore_graph
from graph_etl.sources.versions import is_observable, source_version
from graph_etl_tests.assets.looking import lineage, materialize, shown, tick, unsynced, warnings
from graph_etl_tests.project import wipe
from graph_etl_tests.test_manual import blocks

MODEL = """
sources:
  t: {csv: t.csv, columns: {v: integer}}
  u: {csv: u.csv}
nodes:
  P: {source: t, key: id, properties: [v]}
  Q: {source: u, key: id}
relationships:
  R: {source: u, from: Q, to: {P: p}}
"""
EXPORTS_OF_P = {"export/node/P", "export/schema", "export/other"}


@pytest.fixture
def definitions(latest_project):
    latest_project.write(MODEL, t="id,v\n1,1\n2,2\n", u="id,p\n1,1\n")
    return build_definitions("graph.yaml")


def test_an_asset_is_unsynced_when_what_it_reads_has_changed_and_only_then(
    latest_project, definitions, instance, monkeypatch, tmp_path
):
    def after_loading(*names):
        assert materialize(definitions, instance, names).success
        return unsynced(definitions, instance)

    assert materialize(definitions, instance).success
    assert json.loads((tmp_path / "export/schema.json").read_text())["snapshot"]
    assert not tick(definitions, "source_versions", instance).asset_events and not unsynced(definitions, instance)

    latest_project.write(t="id,v\n2,2\n1,1\n")
    tick(definitions, "source_versions", instance)
    assert unsynced(definitions, instance) == {"node/P"}
    assert after_loading("node/P") == set()

    latest_project.write(t="id,v\n1,10\n2,2\n")  # Loaded before the sensor sees it.
    assert after_loading("node/P", "relationship/R") == EXPORTS_OF_P
    assert not tick(definitions, "source_versions", instance).asset_events
    assert after_loading(*EXPORTS_OF_P) == set() and "1,10" in (tmp_path / "export/P.csv").read_text()

    # A load that Dagster never hears of, and that crashes once its data is written.
    latest_project.write(t="id,v\n1,11\n2,2\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(target, "account", lambda *_: 1 / 0)
        latest_project.load("P")
    assert shown(materialize(definitions, instance, ["node/P"]))["node/P"]["summary"] == "2 unchanged"
    assert unsynced(definitions, instance) == {*EXPORTS_OF_P, "relationship/R"}


def test_a_failed_label_stops_only_its_own_exports_and_the_folder_restores(
    latest_project, definitions, instance, tmp_path
):
    latest_project.write(t="id,v\n1,abc\n")
    failed = materialize(definitions, instance)
    assert set(shown(failed)) == {"node/Q", "export/node/Q"} and (tmp_path / "export/Q.csv").exists()
    assert "This asset wrote nothing." in failed.failure_data_for_node("node__P").user_failure_data.description

    latest_project.write(t="id,v\n1,1\n")
    partial = materialize(definitions, instance, ["node/P", "relationship/R", "export/relationship/R"])
    assert f"Also wrote {tmp_path}/export/P.csv, since the folder would not restore otherwise." in warnings(
        instance, partial
    )
    before = latest_project.snapshot()
    wipe(latest_project.graph, schema=False)
    restore_graph(latest_project.graph, "export")
    assert latest_project.snapshot() == before


def test_a_sqlite_database_has_a_version_unless_the_model_writes_it(tmp_path):
    text = "{databases: {db: 'sqlite:///db.db'}, nodes: {P: {source: db.t, key: id}}}"
    (tmp_path / "graph.yaml").write_text(text)
    model = load_model("graph.yaml")
    assert build_definitions("graph.yaml").resolve_assets_def(["source", "db.t"]).is_observable
    with closing(sqlite3.connect("db.db", autocommit=True)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (id)")
        before = source_version(model, "db.t")
        writer.execute("SELECT * FROM t").fetchall()
        assert source_version(model, "db.t") == before
        writer.execute("INSERT INTO t VALUES (1)")
        assert source_version(model, "db.t") != before
    (tmp_path / "graph.yaml").write_text(text[:-1] + ", outputs: {copy: {source: db.t, to_table: db.copy}}}")
    assert not is_observable(load_model("graph.yaml"), "db.t")


def test_eager_assets_follow_a_changed_file_past_a_source_that_nothing_observes(latest_project, instance):
    model = """
        export: false
        sources:
          t: {csv: t.csv}
          derived: {cypher: "MATCH (p:P) RETURN p.id AS id", depends_on: P}
        nodes: {P: {source: t, key: id}, Q: {source: derived, key: id}}
    """
    latest_project.write(model, t="id\n1\n")
    (example,) = (text for _, _, text in blocks("docs/dagster.md") if "eager()" in text)
    exec(example, names := {})
    definitions, cursor = names["defs"], None

    def requested():
        nonlocal cursor
        tick(definitions, "source_versions", instance)
        result = dg.evaluate_automation_conditions(definitions, instance, cursor=cursor)
        cursor = result.cursor
        return {name for name in lineage(definitions) if result.get_num_requested(dg.AssetKey.from_user_string(name))}

    assert materialize(definitions, instance).success
    assert requested() == requested() == set()
    latest_project.write(t="id\n1\n2\n")
    assert requested() == {"node/P", "node/Q"}
    assert definitions.resolve_asset_graph().get(dg.AssetKey(["node", "P"])).freshness_policy


def test_what_reads_a_sql_source_is_unsynced_when_its_upstream_changes(latest_project, instance):
    model = """
        sources: {t: {csv: t.csv}, q: {sql: SELECT upper(id) AS id FROM t}}
        nodes: {P: {source: q, key: id}}
        export: false
    """
    definitions = build_definitions(latest_project.write(model, t="id\na\n").path)
    assert lineage(definitions) == {"source/t": [], "source/q": ["source/t"], "node/P": ["source/q", "source/t"]}
    assert materialize(definitions, instance).success and not unsynced(definitions, instance)
    latest_project.write(t="id\na\nb\n")
    tick(definitions, "source_versions", instance)
    assert unsynced(definitions, instance) == {"node/P"}
