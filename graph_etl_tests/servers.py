"""Fixtures that start real servers on first use and stop them when the test run ends.

GRAPH_ETL_TEST_SERVERS names a folder where the Neo4j servers live and are left running between runs.
GRAPH_ETL_TEST_NEO4J names the version that `neo4j_server` uses in place of the default.
GRAPH_ETL_DATASETS names the folder of public data sets.
"""

import gzip
import os
import pwd
import secrets
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import pytest
from sqlalchemy import make_url

from graph_etl.local.programs import install
from graph_etl.local.server import DEFAULT_VERSION, LocalNeo4j

POSTGRES = ["postgresql=18"]
MYSQL = ["mysql-server=9", "mysql-client=9"]
REDIS = ["redis-server=8"]
HOST = "127.0.0.1"
WAIT_SECONDS = 180
QUICK_JAVA = [
    # Java's optimizing compiler costs a third of the start, and pays only in loads larger than a test's.
    # Without it, Java would keep a fifth of the room for compiled code, which a whole test run can fill.
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m",
    # The threads of the parallel collector spin while other workers have the cores.
    "-XX:-UseParallelGC -XX:+UseSerialGC",
    # The jars' checksums are verified, so their bytecode need not be.
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
]
QUICK_START = {"server.jvm.additional": " ".join(QUICK_JAVA)}

TESTED_VERSION = os.environ.get("GRAPH_ETL_TEST_NEO4J") or DEFAULT_VERSION


@pytest.fixture(scope="session")
def neo4j_servers(tmp_path_factory):
    """A function from a version to its started LocalNeo4j."""
    kept = os.environ.get("GRAPH_ETL_TEST_SERVERS")
    folder = Path(kept) if kept else tmp_path_factory.mktemp("neo4j")
    with ExitStack() as stops:

        @cache
        def started(version):
            server = LocalNeo4j(folder / version, version, heap="1g", page_cache="256m", settings=QUICK_START)
            if not kept:
                stops.callback(server.stop)
            server.start()
            return server

        yield started


@pytest.fixture(scope="session")
def neo4j_server(neo4j_servers):
    """A started LocalNeo4j of the version under test."""
    return neo4j_servers(TESTED_VERSION)


@pytest.fixture(scope="session")
def latest_neo4j_server(neo4j_servers):
    """A started LocalNeo4j of the default version."""
    return neo4j_servers(DEFAULT_VERSION)


@pytest.fixture(scope="module")
def own_neo4j():
    """A function from a home and settings to a small LocalNeo4j, not yet started, for tests that restart it."""
    with ExitStack() as stops:

        def made(home, settings=None):
            server = LocalNeo4j(home, heap="512m", page_cache="64m", settings=QUICK_START | (settings or {}))
            stops.callback(server.stop)
            return server

        yield made


@pytest.fixture(scope="session")
def postgres():
    """A function that creates a PostgreSQL database by name and gives its URL."""
    with postgres_server() as create_database:
        yield create_database


@pytest.fixture(scope="session")
def mysql():
    """A function that creates a MySQL database by name and gives its URL."""
    with mysql_server() as create_database:
        yield create_database


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    """The URL of a Redis that wants a password and saves nothing."""
    with redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture(scope="session")
def datasets():
    """The folder that holds dvdrental/, northwind/ and csv-cases/."""
    folder = os.environ.get("GRAPH_ETL_DATASETS")
    if not folder:
        pytest.skip("set GRAPH_ETL_DATASETS to the folder that holds dvdrental/, northwind/ and csv-cases/")
    if not Path(folder).is_dir():
        pytest.fail(f"GRAPH_ETL_DATASETS is {folder}, which is no folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def dvdrental_urls(request, datasets, tmp_path_factory):
    """A function from sqlite, postgres or mysql to the URL of dvdrental there, loaded once."""

    @cache
    def loaded(kind):
        dump = gzip.decompress((datasets / "dvdrental" / f"{kind}.sql.gz").read_bytes())
        if kind == "sqlite":
            path = tmp_path_factory.mktemp("dvdrental") / "dvdrental.db"
            with closing(sqlite3.connect(path)) as database:
                database.executescript(dump.decode())
            return f"sqlite:///{path}"
        url = request.getfixturevalue(kind)("dvdrental")
        run_script(url, dump)
        return url

    return loaded


@pytest.fixture(scope="session", params=["sqlite", "postgres", "mysql"])
def dvdrental_url(request, dvdrental_urls):
    """The URL of dvdrental in each kind of database. Tests share it, so they only read."""
    return dvdrental_urls(request.param)


@contextmanager
def redis_server(folder):
    """Run a throwaway Redis, and give its URL."""
    password, port = secrets.token_hex(12), free_port()
    command = [install(REDIS) / "bin" / "redis-server", "--bind", HOST, "--port", str(port), "--save", ""]
    with _serving([*command, "--requirepass", password], folder, "Ready to", signal.SIGTERM):
        yield f"redis://:{password}@{HOST}:{port}/0"


@contextmanager
def postgres_server():
    """Run a throwaway PostgreSQL, and give `create_database(name) -> URL`."""
    password, port = secrets.token_hex(12), free_port()
    with tempfile.TemporaryDirectory(prefix="graph-etl-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        programs, account = _postgres_programs(folder)
        initdb = [programs / "initdb", "-D", "data", "-U", "postgres", "--pwfile=password", "--no-sync"]
        _run([*initdb, "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"], cwd=folder, **account)
        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", str(port), "-k", "", "-F"]
        command += ["-c", "wal_level=logical"]  # For Debezium.
        url = f"postgresql+psycopg://postgres:{password}@{HOST}:{port}"

        def create_database(name):
            run_script(f"{url}/postgres", f'CREATE DATABASE "{name}"'.encode())
            return f"{url}/{name}"

        # SIGINT, because on SIGTERM it waits for every client to leave.
        with _serving(command, folder, "ready to accept connections", signal.SIGINT, **account):
            yield create_database


def _postgres_programs(folder):
    if os.geteuid() != 0:
        return install(POSTGRES) / "bin", {}
    # PostgreSQL refuses root, and no other user can reach root's cache.
    nobody = pwd.getpwnam("nobody")
    for path in (folder, folder / "password"):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    return install(POSTGRES, prefix=folder / "programs") / "bin", account


@contextmanager
def mysql_server():
    """Run a throwaway MySQL, and give `create_database(name) -> URL`."""
    password, port = secrets.token_hex(12), free_port()
    with tempfile.TemporaryDirectory(prefix="graph-etl-mysql-") as name:
        folder = Path(name)
        (folder / "init.sql").write_text(f"ALTER USER root@localhost IDENTIFIED BY '{password}';\n")
        mysqld = [install(MYSQL) / "bin" / "mysqld", "--no-defaults", f"--datadir={folder / 'data'}"]
        mysqld += ["--user=root"] if os.geteuid() == 0 else []
        _run([*mysqld, "--initialize-insecure"])
        command = [*mysqld, f"--bind-address={HOST}", f"--port={port}", f"--socket={folder / 'socket'}"]
        command += [f"--init-file={folder / 'init.sql'}", "--mysqlx=OFF", "--skip-log-bin"]
        command += ["--innodb-flush-log-at-trx-commit=0", "--performance-schema=OFF"]
        url = f"mysql+pymysql://root:{password}@{HOST}:{port}"

        def create_database(name):
            run_script(f"{url}/mysql", f"CREATE DATABASE `{name}`".encode())
            return f"{url}/{name}"

        with _serving(command, folder, "ready for connections", signal.SIGTERM):
            yield create_database


def run_script(url, script):
    """Run SQL, given as bytes, through the server's own client, which knows the syntax of dumps."""
    url = make_url(url)
    if url.get_backend_name() == "postgresql":
        client = [install(POSTGRES) / "bin" / "psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", "-U", url.username]
        variables = {"PGPASSWORD": url.password, "PGCLIENTENCODING": "UTF8"}
    else:
        client = [install(MYSQL) / "bin" / "mysql", "--no-defaults", "--default-character-set=utf8mb4"]
        client += ["-u", url.username]
        variables = {"MYSQL_PWD": url.password}
    _run(
        [*client, "-h", url.host, f"--port={url.port}", url.database],
        input=script,
        env=os.environ | variables,
    )


@contextmanager
def _serving(command, folder, ready, stop_signal, **account):
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **account)
    try:
        deadline = time.monotonic() + WAIT_SECONDS
        while ready not in (text := log.read_text(errors="replace")):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{text}")
            time.sleep(0.05)
        yield
    finally:
        server.send_signal(stop_signal)
        try:
            server.wait(WAIT_SECONDS)
        finally:
            server.kill()


def _run(command, **options):
    done = subprocess.run(command, capture_output=True, timeout=WAIT_SECONDS, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr.decode(errors='replace')}")


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]
