"""The history, and its mirror. Community Edition has one database, so the mirror shares the graph's."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import pytest
from click.testing import CliRunner

from graph_etl import build_definitions
from graph_etl.cli.runs import runs
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.pictures.live import live_shape
from graph_etl.restore.run import restore_graph
from graph_etl.runs import RUN_TAG, reporter
from graph_etl.runs.instance import dagster_home, open_instance
from graph_etl_tests.project import COMMAND, ROOT, run_command

MODEL = """
    sources:
      a: {csv: a.csv, partition: {values: [x, y], column: part}}
      b: {csv: b.csv, columns: {id: integer}}
    nodes: {A: {source: a, key: id}, B: {source: b, key: id}}
    relationships: {R: {source: b, from: B, to: {A: a}}}
    outputs: {copy: {source: a, to_csv: "copy-{partition}.csv"}}
"""
TASKS = "MATCH (:ETLRun)-[:HAS_SUB_TASK]->(t:ETLTask)-[:HAS_STATS]->(s:ETLStats) RETURN t.name, t {.*, stats: s {.*}}"


@pytest.fixture
def loadable(latest_project, monkeypatch):
    monkeypatch.setenv("REPORTER_DATABASE", "neo4j")
    return latest_project.write(MODEL, a="id,part\n1,x\n2,y\n3,z\n", b="id,a\n1,1\n")


def history(*arguments):
    return CliRunner().invoke(runs, arguments, catch_exceptions=False).stdout


def listed():
    return [run["id"] for run in json.loads(history("list", "--json"))["runs"]]


def run_job(project, name="nodes", **options):
    """As the UI does it: from the definitions, with no watcher of the command's."""
    job = build_definitions(project.path).resolve_job_def(name)
    with open_instance() as instance:
        return job.execute_in_process(instance=instance, **options)


def tasks(project):
    return dict(map(tuple, project.graph.rows(TASKS)))


def run_states(project):
    return [tuple(row) for row in project.graph.rows("MATCH (r:ETLRun) RETURN r.status, r.endTime IS NOT NULL")]


def dashboard(project):
    pages = json.loads((ROOT / "docs/neodash.json").read_text())["pages"]
    return {each["title"]: project.graph.rows(each["query"]) for page in pages for each in page["reports"]}


def eventually(look):
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_history_and_mirror_tell_what_the_load_told(loadable):
    loaded = json.loads(run_command("load", "--json", cwd=loadable.write(b="id,a\none,1\n").folder).stdout)
    shown = json.loads(run_command("runs", "show", loaded["run_id"][:8], "--json").stdout)
    states = {"node/A": "success", "node/B": "failure", "relationship/R": "skipped", "output/copy": "success"}
    assert {name: each["status"] for name, each in shown["assets"].items()} == states
    assert (shown["status"], shown["total"], shown["total"]["read"]) == ("failure", loaded["total"], 3)
    assert shown["assets"]["node/A"]["counters"]["nodes_created"] == 2
    assert shown["assets"]["node/A"]["counters"]["constraints_added"] == 1
    assert shown["assets"]["node/B"]["error"] == loaded["failed"]["node/B"]
    table = history("show", "--details")
    assert "nodes_created" in table and "node/B failed:\n  b has 1 invalid row" in table
    assert history("list").splitlines()[1].split()[:3] == [loaded["run_id"][:8], "load", "failure"]

    mirrored = tasks(loadable)
    assert {name: each["status"] for name, each in mirrored.items()} == states
    assert (mirrored["node/A"]["stats"]["created"], mirrored["node/A"]["stats"]["nodes_created"]) == (2, 2)
    assert mirrored["node/B"]["error"] == loaded["failed"]["node/B"]
    assert run_states(loadable) == [("failure", True)]

    reports = dashboard(loadable)
    assert reports.pop("Running now") == []
    assert [(row["run"], row["status"], row["changes"]) for row in reports["Runs"]] == [
        (loaded["run_id"][:8], "failure", 4)
    ]
    assert {row["asset"]: row["status"] for row in reports["The latest run"]} == states
    assert [(row["asset"], row["error"]) for row in reports["Failures"]] == list(loaded["failed"].items())
    assert {row["asset"]: row["runs"] for row in reports["Slowest assets"]} == {"node/A": 1, "output/copy": 1}


def test_delete_takes_only_what_it_is_told_and_clears_the_mirror(loadable, monkeypatch):
    first, second = (run_job(loadable, name).run_id for name in ("export", "export"))
    assert run_states(loadable) == [("success", True)] * 2
    with open_instance() as instance:
        foreign = instance.add_run(dg.DagsterRun("theirs", status=dg.DagsterRunStatus.SUCCESS)).run_id
        killed = instance.add_run(dg.DagsterRun("load", status=dg.DagsterRunStatus.STARTED, tags=RUN_TAG)).run_id
    for arguments in ([], [""], [foreign], [killed], [first, "nothing"], ["--older", "soon"], ["--before", "May"]):
        with pytest.raises(UsageError):
            history("delete", *arguments)
    history("delete", "--older", "1h")
    history("delete", "--before", "2020-01-01")
    with (
        monkeypatch.context() as changed,
        pytest.raises(GraphEtlError, match=r"(?s)Check REPORTER_DATABASE.*unset REPORTER_"),
    ):
        changed.setenv("REPORTER_DATABASE", "absent")
        history("delete", first)
    assert listed() == [killed, second, first]

    history("delete", first[:8])
    assert [row[0] for row in loadable.graph.rows("MATCH (r:ETLRun) RETURN r.uuid")] == [second]
    assert json.loads(history("delete", "--older", "0m", "--json")) == {"deleted": [second], "kept": [killed]}
    history("delete", "--before", "2999-01-01", "--force")
    assert loadable.graph.rows("MATCH (n:ETLRun|ETLTask|ETLStats) RETURN n") == []
    with open_instance() as instance:
        assert instance.get_run_ids() == [foreign]


def test_the_mirror_follows_a_write_and_marks_ctrl_c(loadable, monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_BATCH_SIZE", "10")
    model = "sources: {b: {csv: b.csv}}\nnodes: {B: {source: b, key: id, properties: v}}\n"
    loadable.write(model + "relationships: {R: {source: b, from: B, to: {B: v}}}")
    loadable.write(b="id,v\n" + "".join(f"{n},{n}\n" for n in range(100)))
    loadable.load("B")
    loadable.write(b="id,v\n" + "".join(f"{n},{99 - n}\n" for n in range(100)))
    with loadable.graph.session() as session, session.begin_transaction() as blocker:
        blocker.run("MATCH (n:B {id: '50'}) SET n.held = true").consume()
        with subprocess.Popen(
            [*COMMAND, "load"], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as load:
            try:
                task = eventually(
                    lambda: (t := tasks(loadable).get("node/B", {})).get("stats", {}).get("properties_set") and t
                )
                assert (task["status"], task["phase"], task["expectedRows"]) == ("running", "writing", 100)
                assert 0 < task["rows"] < 100
                assert run_states(loadable) == [("running", False)]
                (row,) = dashboard(loadable)["Running now"]
                assert (row["asset"], 0 < row["percent"] < 100) == ("node/B", True)
            finally:
                load.send_signal(signal.SIGINT)
                blocker.rollback()
    assert run_states(loadable) == [("aborted", True)]
    assert "node/B failed:\n  It was interrupted." in history("show")
    assert json.loads(history("show", "--json"))["assets"]["relationship/R"]["status"] == "skipped"


def test_dagsters_own_command_leaves_one_record_of_a_run(loadable, monkeypatch):
    """It makes the run's resources a second time, to read the results."""
    monkeypatch.setenv("GRAPH_ETL_TIMINGS", "timings")
    command = [sys.executable, "-m", "dagster", "job", "execute", "-m", "graph_etl.definitions", "-j", "nodes"]
    subprocess.run(command, env=os.environ | {"DAGSTER_HOME": str(dagster_home())}, check=True, timeout=120)
    assert run_states(loadable) == [("success", True)]
    assert len(list(Path("timings").iterdir())) == 1


def test_a_mirror_that_is_not_there_fails_no_load(loadable, monkeypatch):
    monkeypatch.setenv("REPORTER_DATABASE", "absent")
    done = run_command("load", "--select", "B")
    assert (done.returncode, loadable.nodes("B")) == (0, [{"id": 1}])
    assert "has no database 'absent'. Check REPORTER_DATABASE" in done.stderr
    assert run_states(loadable) == []


def test_the_mirror_has_its_own_database_when_the_loads_is_not_there(loadable, monkeypatch):
    monkeypatch.setenv("NEO4J_DATABASE", "absent")
    assert not run_job(loadable, asset_selection=[dg.AssetKey(["node", "B"])], raise_on_error=False).success
    assert "has no database 'absent'. Check NEO4J_DATABASE" in tasks(loadable)["node/B"]["error"]


def test_a_mirror_in_the_graphs_database_is_data_until_its_runs_are_deleted(loadable):
    loadable.load("B")
    exported = run_job(loadable, "export").run_id
    assert [each.name for each in live_shape(loadable.graph).labels] == ["B", "ETLRun", "ETLStats", "ETLTask"]
    loadable.graph.rows("MATCH (n:B) DELETE n")
    with pytest.raises(GraphEtlError, match=r"other data \(11 nodes\)"):  # The run, and five tasks with their stats.
        restore_graph(loadable.graph, "export")
    history("delete", exported)
    restore_graph(loadable.graph, "export")
    assert loadable.nodes("B") == [{"id": 1}]


def test_timings_have_each_batch_and_each_phase(loadable, monkeypatch, caplog):
    monkeypatch.setenv("GRAPH_ETL_BATCH_SIZE", "10")
    monkeypatch.setenv("GRAPH_ETL_TIMINGS", "timings")
    loadable.write(b="id,a\n" + "".join(f"{n},1\n" for n in range(30)))
    run_id = run_job(loadable, asset_selection=[dg.AssetKey(["node", "B"])]).run_id
    (file,) = (loadable.folder / "timings").iterdir()
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert {(row["run"], row["asset"]) for row in rows} == {(run_id, "node/B")}
    assert [row["phase"] for row in rows if row["event"] == "phase"] == ["reading", "comparing", "writing"]
    *batches, whole = (row for row in rows if row["phase"] == "writing")
    assert ([row["rows"] for row in batches], whole["rows"]) == (["10"] * 3, "30")
    assert all(0 < float(row["milliseconds"]) <= float(whole["milliseconds"]) for row in batches)

    monkeypatch.setenv("GRAPH_ETL_TIMINGS", "b.csv")
    assert run_job(loadable, asset_selection=[dg.AssetKey(["node", "B"])]).success
    assert "GRAPH_ETL_TIMINGS b.csv cannot be written" in caplog.text


def test_a_mirror_that_hangs_stalls_no_load(loadable, monkeypatch):
    monkeypatch.setattr(reporter, "CLOSING_SECONDS", 0.1)
    run_id = "00000000-0000-4000-8000-000000000000"
    loadable.graph.rows("CREATE (:ETLRun {uuid: $id})", id=run_id)
    with loadable.graph.session() as session, session.begin_transaction() as blocker:
        blocker.run("MATCH (r:ETLRun) SET r.held = true").consume()
        assert run_job(loadable, run_id=run_id, asset_selection=[dg.AssetKey(["node", "B"])]).success
        assert tasks(loadable) == {}
        blocker.rollback()
    eventually(lambda: run_states(loadable) == [("success", True)])


def test_the_processes_of_one_run_share_its_mirror(loadable, monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_EXECUTOR", "multiprocess")
    model = "sources: {b: {csv: b.csv}}\nnodes: {B: {source: b, key: id}}\n"
    loadable.write(model + "relationships: {R: {source: b, from: B, to: {B: a}}}")
    command = [COMMAND[0], "-m", "dagster", "job", "execute", "-m", "graph_etl.definitions", "-j", "load"]
    monkeypatch.setenv("DAGSTER_HOME", str(loadable.folder))
    (loadable.folder / "dagster.yaml").write_text("telemetry: {enabled: false}")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {name: each["stats"]["created"] for name, each in tasks(loadable).items()} == {
        "node/B": 1,
        "relationship/R": 1,
    }
    assert run_states(loadable) == [("success", True)]
