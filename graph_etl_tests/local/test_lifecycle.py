"""Starting, stopping and resetting one home. Launches are slow, so each test makes several points."""

import json
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from click.testing import CliRunner

from graph_etl.cli.neo4j import neo4j
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.local import process
from graph_etl.local.server import LocalNeo4j
from graph_etl_tests.local.test_running_server import query
from graph_etl_tests.servers import QUICK_START

START = (
    # Dagster leaves SIGTERM ignored in a background job, and the server must still stop.
    "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
    "import pathlib, sys; from graph_etl.local.server import LocalNeo4j;"
    f"print(LocalNeo4j(pathlib.Path(sys.argv[1]), heap='512m', settings={QUICK_START}).start().pid)"
)


@pytest.fixture(scope="module")
def server(own_neo4j, tmp_path_factory):
    return own_neo4j(tmp_path_factory.mktemp("a home é") / "neo4j")


@pytest.fixture
def command(server, monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_HOME", str(server.home.parent))
    return lambda *args, **options: CliRunner().invoke(neo4j, args, catch_exceptions=False, **options)


def test_two_starts_at_once_give_one_server_that_outlives_them(server):
    server.stop()
    starters = [subprocess.Popen([sys.executable, "-c", START, server.home], stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (int(starter.communicate(timeout=900)[0]) for starter in starters)
    assert [first] == [second] == [pid for pid in psutil.pids() if process.is_server(pid, server.home)]
    assert os.getsid(first) != os.getsid(0)
    assert query(server.status(), "RETURN 1") == [(1,)]


def test_status_says_how_to_connect(server, command):
    running = server.start()
    assert json.loads(command("status", "--json").stdout) == {
        "running": True,
        "uri": running.uri,
        "username": "neo4j",
        "password_file": str(running.password_file),
        "browser": running.browser,
    }
    for name in ("start", "status"):
        output = command(name).output
        assert running.uri in output and running.password not in output


def test_a_crash_loses_nothing_and_only_a_taken_port_moves(server):
    before = server.start()
    query(before, "CREATE (:Survivor)")
    crashed = psutil.Process(before.pid)
    crashed.kill()
    psutil.wait_procs([crashed], timeout=2)
    assert server.status() is None
    with socket.create_server(("127.0.0.1", urlsplit(before.browser).port)):
        after = server.start()
    assert after.browser != before.browser
    assert after.uri == before.uri
    assert query(after, "MATCH (n:Survivor) RETURN count(n)") == [(1,)]


def test_stop_keeps_the_graph_and_a_failed_start_says_why(server, command):
    query(server.start(), "CREATE (:Kept)")
    assert "Stopped" in command("stop").output
    assert json.loads(command("status", "--json").stdout)["running"] is False

    with pytest.raises(GraphEtlError, match=r"(?s)did not start.*no\.such\.setting.*console\.log"):
        LocalNeo4j(server.home, heap="512m", settings={"no.such.setting": "1"}).start()
    hidden = server.password_file.rename(server.home / "hidden")
    with pytest.raises(GraphEtlError, match="password file is gone"):
        server.start()
    hidden.rename(server.password_file)

    assert query(server.start(), "MATCH (n:Kept) RETURN count(n)") == [(1,)]


def test_reset_asks_then_wipes_and_admin_imports_into_the_empty_home(server, command, tmp_path):
    running = server.start()
    query(running, "CREATE (:Wiped)")
    assert command("reset", input="n\n").exit_code == 1
    assert server.status() == running

    assert command("reset", "--yes").exit_code == 0
    assert server.status() is None
    nodes = tmp_path / "nodes.csv"
    nodes.write_text("id:ID,:LABEL\n1,Imported\n")
    server.admin("database", "import", "full", "neo4j", f"--nodes={nodes}")
    assert query(server.start(), "MATCH (n) RETURN labels(n)") == [(["Imported"],)]


def test_a_failed_admin_command_says_why(server):
    with pytest.raises(GraphEtlError, match=r"neo4j-admin failed.*no-such-command"):
        server.admin("no-such-command")


def test_stop_finds_a_server_whose_record_is_lost(server):
    pid = server.start().pid
    (server.home / "server.json").write_text("{")
    server.stop()
    assert not process.is_server(pid, server.home)


def test_a_reused_pid_is_not_taken_for_the_server(tmp_path):
    longer_home = process.home_argument(tmp_path / "other")
    with subprocess.Popen([sys.executable, "-c", "input()", longer_home], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "server.json").write_text(json.dumps({"pid": stranger.pid, "bolt": 1, "http": 2}))
        assert LocalNeo4j(tmp_path).status() is None
        LocalNeo4j(tmp_path).stop()
        stranger.communicate(b"\n")
    assert stranger.returncode == 0


def test_wrong_arguments_are_named(tmp_path):
    with pytest.raises(UsageError, match=r"Did you mean '5\.26\.30'"):
        LocalNeo4j(tmp_path, "5.26")
    with pytest.raises(UsageError, match=r"chooses server\.bolt\.listen_address itself"):
        LocalNeo4j(tmp_path, settings={"server.bolt.listen_address": "127.0.0.1:1"})
