import shutil
import socket
import subprocess
import sys

import dagster as dg
import pandas as pd
import pytest

from graph_etl import GraphEtlTranslator, Neo4jResource, build_definitions
from graph_etl.assets.partitions import partitions_definition
from graph_etl.errors import UsageError
from graph_etl.model.slices import Partition
from graph_etl_tests.assets.looking import lineage, materialize, run, shown
from graph_etl_tests.project import ROOT, run_command

SHOP = ROOT / "data/shop/graph.yaml"
SMALL = """{
    sources: {t: {csv: t.csv}},
    nodes: {P: {source: t, key: id, properties: all}},
    relationships: {R: {source: t, from: P, to: {P: up}, cardinality: many-to-one}}
}"""


def test_lineage_runs_from_source_to_label_to_type_to_export():
    definitions = build_definitions(SHOP)
    dg.Definitions.validate_loadable(definitions)
    found = lineage(definitions)
    assert found["node/Supplier"] == ["source/erp.suppliers"]
    assert found["relationship/PLACED"] == ["node/Customer", "node/Order", "source/orders"]
    assert found["export/relationship/PLACED"] == ["relationship/PLACED"]
    assert len(found) == 4 + 9 + 9 + 2
    assert {job.name for job in definitions.jobs} == {"load", "nodes", "relationships", "export", "plan", "migrate"}
    assert definitions.executor is None


def test_loading_definitions_opens_nothing_and_imports_no_engine(tmp_path):
    shutil.copy(SHOP, tmp_path)
    loading = "from graph_etl.definitions import defs; defs.get_repository_def().load_all_definitions()"
    script = f"import sys; {loading}; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "dagster" in modules and not {"neo4j", "duckdb", "pyarrow"} & set(modules)


def test_a_materialization_shows_its_account_and_the_export_its_file(latest_project, tmp_path):
    latest_project.write(SMALL, t="id,up\n1,\n2,1\n").graph.rows("CREATE (:Theirs {x: 1})")
    definitions = build_definitions("graph.yaml")
    loaded = shown(run(definitions))["node/P"]
    assert (loaded["created"], loaded["dagster/row_count"], loaded["server_counters"]["nodes_created"]) == (2, 2, 2)
    assert loaded["seconds"] > 0 and "rows_per_second" in loaded and "CREATE (e:`P`" in loaded["cypher"]
    assert list(loaded)[:2] == ["summary", "sample_rows"] and loaded["summary"] == "2 created"
    assert [(each.name, each.type, each.description) for each in loaded["dagster/column_schema"].columns] == [
        ("id", "string", "From `t.id`"),
        ("up", "string", "From `t.up`"),
    ]
    exported = shown(run(definitions, "export"))
    assert (exported["export/node/P"]["path"], exported["export/other"]["dagster/row_count"]) == (
        str(tmp_path / "export/P.csv"),
        1,
    )
    assert [record.data for record in exported["export/node/P"]["preview"].records] == [
        {"id": "1", "up": ""},
        {"id": "2", "up": "1"},
    ]
    assert (tmp_path / "export/Theirs.csv").exists()


def test_an_export_shows_only_values_that_the_model_names_and_keeps_a_backup(latest_project, tmp_path):
    graph = latest_project.write(SMALL, t="id,up\n1,\n2,1\n").graph
    latest_project.load()
    graph.rows("CREATE CONSTRAINT FOR (n:Session) REQUIRE n.token IS UNIQUE")
    graph.rows(
        "MATCH (n:P {id: '1'}) SET n.pwhash = 's3cret' CREATE (n)-[:R {pin: 's3cret'}]->(:Session {token: 's3cret'})"
    )
    exported = shown(run(build_definitions("graph.yaml"), "export"))
    assert "s3cret" in (tmp_path / "export/P.csv").read_text() and "s3cret" not in repr(exported)
    assert [each.data for each in exported["export/relationship/R"]["preview"].records] == [
        {"_from": "1"},
        {"_from": "2"},
    ]
    assert exported["export/schema"]["snapshot"] is True
    graph.rows("MATCH (n) DETACH DELETE n")
    assert not run(build_definitions("graph.yaml"), "export").success and (tmp_path / "export/P.csv").exists()
    latest_project.write(SMALL.replace("sources:", "export: {replace: true}, sources:"))
    assert run(build_definitions("graph.yaml"), "export").success and not (tmp_path / "export/P.csv").exists()


def test_checks_warn_or_block(latest_project):
    def failed_checks():
        result = run(build_definitions("graph.yaml"))
        failures = [each for each in result.get_asset_check_evaluations() if not each.passed]
        return result.success, sorted(
            f"{each.asset_key.path[1]} {each.check_name} {each.severity.value}" for each in failures
        )

    latest_project.write(SMALL.replace("t.csv", "t.csv, on_invalid: skip"), t="id,up\n1,\n2,1\n3,1\n")
    assert failed_checks() == (True, [])
    latest_project.write(t="id,up,new\n1,,\n2,1,\n4\n").graph.rows("MATCH (a:P {id: '3'}) CREATE (a)-[:R]->(a)")
    warnings = [
        f"{name} {check} WARN"
        for name in "PR"
        for check in ("no_new_columns", "no_skipped_rows", "nothing_only_in_graph")
    ]
    assert failed_checks() == (False, sorted([*warnings, "R cardinality ERROR"]))


def test_two_named_models_and_a_users_own_assets_share_a_code_location(latest_project, tmp_path):
    (tmp_path / "a.yaml").write_text("{name: a, sources: {t: {asset: my/frame}}, nodes: {A: {source: t, key: id}}}")
    (tmp_path / "b.yaml").write_text(
        "{name: b c, sources: {t: {csv: t.csv}}, nodes: {Größe/x: {source: t, key: id}, Größe x: {source: t, key: id}}}"
    )
    latest_project.write(t="id\n1\n")

    @dg.asset(key=["my", "frame"])
    def frame():
        return pd.DataFrame({"id": [1, 2]})

    @dg.asset(deps=[["graph", "A"]])
    def after(neo4j: Neo4jResource):
        return int(neo4j.query("MATCH (n:A) RETURN count(n) AS n").n[0])

    class Renamed(GraphEtlTranslator):
        def get_asset_spec(self, part):
            spec = super().get_asset_spec(part)
            return spec.replace_attributes(key=["graph", part.path[1]]) if part.path[0] == "node" else spec

    mine = dg.Definitions(
        [frame, after],
        jobs=[dg.define_asset_job("mine", dg.AssetSelection.assets(after).upstream())],
        resources={"neo4j": Neo4jResource()},
    )
    definitions = dg.Definitions.merge(
        build_definitions("a.yaml", translator=Renamed()), build_definitions("b.yaml"), mine
    )
    dg.Definitions.validate_loadable(definitions)
    assert lineage(definitions)["a/export/node/A"] == ["graph/A"]
    assert run(definitions, "mine").output_for_node("after") == 2
    (second,) = [job.name for job in definitions.jobs if job.name.startswith("b_c") and job.name.endswith("_load")]
    assert len(shown(run(definitions, second))) == 2
    assert latest_project.nodes("Größe/x") == latest_project.nodes("Größe x") == [{"id": "1"}]


@pytest.mark.parametrize(
    "scheme",
    [
        {"every": "hour", "start": "2026-12-30T05:00"},
        {"every": "day", "start": "2024-02-27"},
        {"every": "day", "start": "2024-02-27", "end": "2024-03-02"},
        {"every": "week", "start": "2024-02-25"},
        {"every": "week", "start": "2024-02-27", "end": "2024-03-20"},
        {"every": "month", "start": "2023-11-01"},
    ],
)
def test_dagster_has_the_same_partitions(scheme):
    partition = Partition.model_validate(scheme)
    assert partitions_definition(partition).get_partition_keys() == partition.keys()


def test_a_bad_schedule_is_a_fault_of_the_model(tmp_path):
    (tmp_path / "graph.yaml").write_text("{schedule: nightly, " + SMALL[1:])
    with pytest.raises(UsageError, match=r"graph.yaml:1 schedule: give a cron"):
        build_definitions("graph.yaml")


def test_a_table_waits_for_the_asset_that_fills_it(latest_project, tmp_path):
    latest_project.write(
        "{databases: {db: 'sqlite:///db.db'}, sources: {t: {table: db.t, depends_on: {asset: z/t}}}, export: false,"
        " nodes: {P: {source: t, key: id}}}"
    )

    @dg.asset(key=["z", "t"], op_tags={"dagster/priority": "-9"})
    def fill():
        latest_project.sqlite("CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1)")

    definitions = dg.Definitions.merge(build_definitions("graph.yaml"), dg.Definitions([fill]))
    assert lineage(definitions) == {"z/t": [], "source/t": ["z/t"], "node/P": ["source/t", "z/t"]}
    assert materialize(definitions, None).success and latest_project.nodes("P") == [{"id": 1}]


def test_dev_on_a_taken_port_exits_and_names_the_option():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_command("dev", SHOP, "--port", taken.getsockname()[1])
    assert done.returncode == 2 and "Address already in use. Choose another with --port." in done.stderr
