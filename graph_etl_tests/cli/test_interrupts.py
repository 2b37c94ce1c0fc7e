"""Commands and runs that a user ends: they stop soon, leave nothing behind, and a rerun gives the clean graph."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
from tenacity import retry, stop_after_delay, wait_fixed

from graph_etl.graph.lock import holders, locked
from graph_etl_tests.load.test_faults import EDGES, assert_clean, ready
from graph_etl_tests.processes import WAIT_SECONDS, started, wait_for
from graph_etl_tests.project import COMMAND
from graph_etl_tests.proxy import relay
from graph_etl_tests.servers import free_port

# Far less than what is interrupted would take, and far more than a busy machine needs.
STOP_SECONDS = 30
LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "graph_etl.definitions", repositoryName: "__repository__", jobName: "relationships"
}}) { ... on LaunchRunSuccess { run { id } } } }"""
TERMINATE = "mutation($id: String!) { terminateRuns(runIds: [$id], terminatePolicy: SAFE_TERMINATE) { __typename } }"
STATUS = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"


@contextmanager
def command(folder, *arguments, **variables):
    """As a terminal starts it. Once the test is done with it, no process or temporary file of it may be left."""
    (scratch := folder / "tmp").mkdir(exist_ok=True)
    # A test run in the background hands down an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with started([*COMMAND, *arguments], folder / "log", variables | {"TMPDIR": scratch}) as process:
            yield process
            wait_for(lambda: not process.members(), STOP_SECONDS)
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert list(scratch.iterdir()) == []


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
    status = process.wait(STOP_SECONDS)
    assert (status, "Traceback" in process.said, process.said.count("Interrupted.")) == (130, False, 1)


@contextmanager
def slow_neo4j(project, word):
    """A URI at which each statement with this word takes a second, and an event that is set by the first."""
    seen = threading.Event()

    def delay(sent):
        if word in sent:
            seen.set()
            time.sleep(1)

    with relay(project.graph.settings.uri, delay) as uri:
        yield uri, seen


def test_ctrl_c_while_a_source_hangs(latest_project, tmp_path):
    (tmp_path / "slow.py").write_text("import time\ndef rows():\n    open('reading', 'w')\n    time.sleep(600)\n")
    latest_project.write(
        "{sources: {t: {python: 'slow:rows'}}, nodes: {A: {source: t, key: id}, B: {source: t, key: id}}}"
    )
    with command(tmp_path, "load") as process:
        wait_for((tmp_path / "reading").exists)
        press_ctrl_c(process)
    assert holders(latest_project.graph) == {}


def test_ctrl_c_while_waiting_for_another_load(latest_project, tmp_path):
    ready(latest_project)
    with locked(latest_project.graph, "relationship/R"), command(tmp_path, "load", "--select", "R") as process:
        wait_for(lambda: "Waiting for" in process.said)
        press_ctrl_c(process)
    latest_project.load("R")
    assert_clean(latest_project)


def test_ctrl_c_during_an_export(latest_project, tmp_path):
    ready(latest_project).load()
    with slow_neo4j(latest_project, b"`R`") as (uri, reading), command(tmp_path, "export", NEO4J_URI=uri) as process:
        assert reading.wait(WAIT_SECONDS)
        press_ctrl_c(process)
    assert list((tmp_path / "export").iterdir()) == [] and "as it was" in process.said


def test_a_run_terminated_from_the_ui_and_one_ended_with_the_ui(latest_project, tmp_path):
    project, port = ready(latest_project), free_port()

    @retry(stop=stop_after_delay(WAIT_SECONDS), wait=wait_fixed(0.5), reraise=True)
    def ask(query, **variables):
        body = {"query": query, "variables": variables}
        answer = httpx.post(f"http://127.0.0.1:{port}/graphql", json=body, trust_env=False, timeout=WAIT_SECONDS)
        return next(iter(answer.json()["data"].values()))

    def launch_and_wait_for_writes():
        before, run = len(project.edges("R")), ask(LAUNCH)["run"]["id"]
        wait_for(lambda: len(project.edges("R")) > before)
        return run

    def assert_stopped_halfway():
        assert len(project.edges("R")) < len(EDGES)
        assert (holders(project.graph), project.graph.rows("MATCH (n:_GraphEtlFence) RETURN n")) == ({}, [])

    with (
        slow_neo4j(project, b"CREATE (a)-") as (uri, _),
        command(tmp_path, "dev", "--port", str(port), NEO4J_URI=uri, GRAPH_ETL_BATCH_SIZE=5) as dev,
    ):
        run = launch_and_wait_for_writes()
        ask(TERMINATE, id=run)
        wait_for(lambda: ask(STATUS, id=run)["status"] == "CANCELED", STOP_SECONDS)
        wait_for(lambda: "run it again to finish" in dev.said, STOP_SECONDS)
        wait_for(lambda: not list(tmp_path.glob("tmp/*graph-etl*")), STOP_SECONDS)
        assert_stopped_halfway()

        launch_and_wait_for_writes()
        os.killpg(dev.pid, signal.SIGINT)
        dev.wait(STOP_SECONDS)
    assert_stopped_halfway()
    project.load("R")
    assert_clean(project)


def test_ctrl_c_during_staging_is_no_failure_of_one_asset():
    script = """if True:
        import signal
        from graph_etl.staging.workspace import Workspace, open_workspace

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with open_workspace() as workspace:
            workspace.value("SELECT 1")
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            while True:
                workspace.value("SELECT sum(hash(range)) FROM range(100_000_000)")
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=STOP_SECONDS)
    assert done.stderr.splitlines()[-1] == "KeyboardInterrupt"
