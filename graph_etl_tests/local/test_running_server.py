"""What a started server exposes, on each version."""

import socket
import stat
import subprocess
import sys
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from neo4j import GraphDatabase
from neo4j.exceptions import AuthError


@pytest.fixture
def running(neo4j_server):
    return neo4j_server.start()


def query(running, cypher):
    with GraphDatabase.driver(running.uri, auth=(running.username, running.password)) as driver:
        return [tuple(record) for record in driver.execute_query(cypher).records]


def test_it_is_the_version_asked_for(neo4j_server, running):
    components = query(running, "CALL dbms.components() YIELD versions RETURN versions[0]")
    assert (neo4j_server.version,) in components


def test_it_listens_on_two_loopback_ports_and_has_no_udp_socket(running):
    sockets = psutil.Process(running.pid).net_connections("inet")
    ports = sorted(each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN)
    assert ports == sorted([urlsplit(running.uri).port, urlsplit(running.browser).port])
    assert {each.type for each in sockets} == {socket.SOCK_STREAM}
    assert all(ip_address(each.laddr.ip.removeprefix("::ffff:")).is_loopback for each in sockets)


def test_reporting_home_is_off(running):
    settings = dict(query(running, "SHOW SETTINGS YIELD name, value"))
    assert settings["dbms.usage_report.enabled"] == settings["client.allow_telemetry"] == "false"
    assert settings.get("dbms.fleet_manager.enabled", "false") == "false"


def test_the_password_is_private(neo4j_server, running):
    assert stat.S_IMODE(running.password_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(neo4j_server.home.stat().st_mode) == 0o700
    logs = [log.read_text() for log in (neo4j_server.home / "logs").glob("*.log")]
    for text in [repr(running), *psutil.Process(running.pid).cmdline(), *logs]:
        assert running.password not in text


def test_the_stock_password_is_refused(running):
    with GraphDatabase.driver(running.uri, auth=("neo4j", "neo4j")) as driver, pytest.raises(AuthError):
        driver.verify_connectivity()


def test_browser_answers(running):
    with build_opener(ProxyHandler({})).open(running.browser, timeout=30) as page:
        assert b"Neo4j Browser" in page.read()


def test_finding_it_running_imports_no_downloader(neo4j_server, running):
    script = (
        "import pathlib, sys; from graph_etl.local.server import LocalNeo4j;"
        "print(LocalNeo4j(pathlib.Path(sys.argv[1])).start().pid, *{'jgo', 'rattler'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, neo4j_server.home], text=True)
    assert output.split() == [str(running.pid)]
