"""Loads that die, lose their connection or their lock, or race. One rerun gives exactly the clean graph."""

import itertools
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.graph import lock
from graph_etl.graph.connection import Graph
from graph_etl.graph.lock import LockLost, locked
from graph_etl.graph.snapshots import Snapshot
from graph_etl.graph.statements import Statement
from graph_etl.graph.write import Writer
from graph_etl.model.parse import load_model
from graph_etl.pipeline.runner import Runner
from graph_etl.settings import Neo4jSettings
from graph_etl_tests.project import COMMAND, Project
from graph_etl_tests.proxy import relay

MODEL = """
    sources: {links: {csv: links.csv, columns: {a: integer, b: integer}}}
    nodes:
      P: [{source: links, key: {id: a}}, {source: links, key: {id: b}}]
    relationships:
      R: {source: links, from: {P: a}, to: {P: b}}
"""
EDGES = [(a, b) for a in range(100) for b in range(30)]


def ready(project):
    project.write(MODEL, links="a,b\n" + "".join(f"{a},{b}\n" for a, b in EDGES)).load("P")
    return project


def load_edges(project, listener=None, **settings):
    model = load_model(project.path)
    with Runner(model, lambda: replace(project.graph.settings, batch_size=200, **settings)) as runner:
        return runner.load(model.entries[1], listener=listener)


def once_writing(action):
    """A listener that acts once, when some batches are written."""
    turns = itertools.count()
    return lambda step: step.phase == "writing" and step.done and not next(turns) and action()


def assert_clean(project):
    assert project.edges("R") == EDGES
    assert not project.graph.rows("MATCH (n:_GraphEtlFence|_GraphEtlLock) RETURN n")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_loader_ended_during_a_commit_and_rerun_at_once(project, ending, tmp_path, monkeypatch):
    ready(project)
    commits, scratch = itertools.count(1), tmp_path / "scratch"
    scratch.mkdir()

    def end_it(sent):
        if b"CREATE (a)-" in sent and next(commits) == 3:
            threading.Timer(0.005, process.send_signal, [ending]).start()

    with relay(project.graph.settings.uri, end_it) as uri:
        environment = os.environ | {"NEO4J_URI": uri, "GRAPH_ETL_BATCH_SIZE": "20", "TMPDIR": str(scratch)}
        process = subprocess.Popen(
            [*COMMAND, "load", "--select", "R"], env=environment, stderr=subprocess.PIPE, text=True
        )
        said = process.communicate(timeout=120)[1]
        assert bool(list(scratch.iterdir())) == (ending == signal.SIGKILL)
        monkeypatch.setattr("tempfile.tempdir", str(scratch))
        counts = load_edges(project).counts
    assert list(scratch.iterdir()) == []
    assert counts["created"] and counts["unchanged"]
    assert_clean(project)
    if ending == signal.SIGINT:
        assert (process.returncode, "Traceback" in said, "Interrupted" in said) == (130, False, True)


def test_a_commit_whose_answer_is_lost_is_not_made_twice(project):
    ready(project)
    commits = itertools.count(1)
    with relay(project.graph.settings.uri, lambda sent: b"CREATE (a)-" in sent and next(commits) in (2, 5)) as uri:
        assert load_edges(project, uri=uri).counts["created"] == len(EDGES)
    assert next(commits) > 5
    assert_clean(project)


def end_lock_transaction(graph):
    (ended,) = graph.rows(
        "SHOW TRANSACTIONS YIELD transactionId AS held, metaData WHERE metaData.graphEtlLock = 'relationship/R' "
        "TERMINATE TRANSACTIONS held YIELD message RETURN message"
    )
    assert "terminated" in ended[0]


def test_a_loader_whose_lock_was_ended_cannot_write_after_the_next_one(project):
    ready(project)

    def overtake():
        end_lock_transaction(project.graph)
        load_edges(project)

    with pytest.raises(LockLost):
        load_edges(project, once_writing(overtake))
    assert_clean(project)


def test_a_lock_lost_while_comparing_writes_nothing(project):
    ready(project)
    with pytest.raises(LockLost):
        load_edges(project, lambda step: step.phase == "writing" and end_lock_transaction(project.graph))
    assert project.edges("R") == []


@pytest.mark.parametrize("rival", ["has finished", "has written some", "has raised its fences"])
def test_a_former_leaders_lock_lets_no_second_load_write(project, monkeypatch, rival):
    """A former leader keeps the lock's transaction open, while the new one gives the lock out again."""
    ready(project)
    monkeypatch.setattr(lock._LockThread, "still_holds", lambda _: True)
    turns, rivals = itertools.count(), []

    def crash():
        raise KeyboardInterrupt

    def overtake(step):
        if step.phase != "writing" or next(turns):
            return
        end_lock_transaction(project.graph)
        if rival == "has finished":
            load_edges(project)
        elif rival == "has written some":
            with pytest.raises(KeyboardInterrupt):
                load_edges(project, once_writing(crash))
        else:
            with locked(project.graph, "relationship/R") as held:
                held.raise_fences()
                held.has_fences = False  # So they stay.
                rivals.append(held)

    if rival == "has raised its fences":
        load_edges(project, overtake)
        with pytest.raises(LockLost):
            Writer(rivals[0]).write_one(Statement("CREATE (:Late)"))
    else:
        with pytest.raises(LockLost):
            load_edges(project, overtake)
        load_edges(project)
    assert_clean(project)


def test_a_load_that_changes_nothing_commits_nothing(project):
    load_edges(ready(project))
    snapshot = Snapshot(project.graph)
    load_edges(project)
    assert snapshot.is_current()


def test_a_node_deleted_meanwhile_gets_no_other_nodes_relationships(project):
    ready(project)

    def swap():
        project.graph.rows("MATCH (n:P {id: 99}) SET n.id = -1")

    with pytest.raises(GraphEtlError, match="Someone else changed the graph"):
        load_edges(project, lambda step: step.phase == "writing" and not step.done and swap())
    assert not [edge for edge in project.edges("R") if -1 in edge]


@pytest.mark.empty_schema
def test_two_loads_at_once_into_an_empty_database(project):
    project.write(MODEL, links="a,b\n" + "".join(f"{a},{b}\n" for a, b in EDGES))
    for (name,) in project.graph.rows("SHOW CONSTRAINTS YIELD name"):
        project.graph.rows(f"DROP CONSTRAINT {name}")
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda _: project.load(), range(2)))
    assert [sum(each[name].counts["created"] for each in outcomes) for name in "PR"] == [100, len(EDGES)]
    assert_clean(project)


def test_the_wait_for_a_lock_ends_and_names_the_holder(project, monkeypatch):
    ready(project)
    monkeypatch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
    with locked(project.graph, "relationship/R"), pytest.raises(GraphEtlError, match=f"by process {os.getpid()} on"):
        load_edges(project)
    monkeypatch.setenv("GRAPH_ETL_LOCK_SECONDS", "60")
    load_edges(project)
    assert_clean(project)


def test_a_restart_mid_write_and_small_limits_on_memory_and_waits(own_neo4j, tmp_path, monkeypatch):
    limits = {"db.memory.transaction.max": "2m", "db.lock.acquisition.timeout": "200ms"}
    server = own_neo4j(tmp_path / "neo4j", limits | {"db.shutdown_transaction_end_timeout": "1s"})
    running = server.start()
    try:
        settings = Neo4jSettings(running.uri, running.username, running.password)
        with Graph(settings) as graph:
            project = ready(Project(tmp_path, graph))
            restart = threading.Thread(target=server.start)
            try:
                load_edges(project, once_writing(lambda: (server.stop(), restart.start())))
            except GraphEtlError:
                restart.join()
                load_edges(project)
            assert_clean(project)
            with monkeypatch.context() as patch, locked(graph, "relationship/R"):
                patch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
                with pytest.raises(GraphEtlError, match="wait longer than 1 s"):
                    load_edges(project, driver={"max_transaction_retry_time": 0})
            # Ten thousand of these do not fit in one transaction.
            rows = "".join(f"{n},{'x' * 150}\n" for n in range(20_000))
            project.write(
                "{sources: {t: {csv: t.csv}}, nodes: {T: {source: t, key: id, properties: v}}}", t="id,v\n" + rows
            )
            assert project.load()["T"].counters["nodes_created"] == 20_000
            assert project.load()["T"].counts["unchanged"] == 20_000
    finally:
        server.stop()
