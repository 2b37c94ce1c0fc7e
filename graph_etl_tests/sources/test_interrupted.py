"""A source that dies, goes silent or changes while it is read."""

import gc
import gzip
import io
import os
import socket
import sqlite3
import threading
import time
import zipfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

from graph_etl.model.parse import load_model
from graph_etl.sources.files import paths
from graph_etl.sources.reader import Request, open_reader
from graph_etl.sources.sql import connection as databases
from graph_etl_tests.sources.reading import execute, failure, read, save_model
from graph_etl_tests.sources.test_files import PACKERS

# 40 MB, which is more than a connection's buffers hold.
MANY = f"""CREATE TABLE d (n int); INSERT INTO d VALUES {", ".join(f"({n})" for n in range(200))};
CREATE VIEW t AS SELECT a.n * 200 + b.n AS id, '{"x" * 1000}' AS name FROM d a, d b"""
KILL = {
    "postgresql": "SELECT format('SELECT pg_terminate_backend(%s, 60000)', pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    "mysql": "SELECT concat('KILL ', id) FROM information_schema.processlist "
    "WHERE db = database() AND id <> connection_id() AND command <> 'Killed'",
}
MIRROR = "nodes: {N: {source: s, key: id, properties: name, delete: missing, max_delete: 100%}}"


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def url(request):
    execute(url := request.getfixturevalue(request.param)("dying"), MANY)
    return url


def started(source, **model):
    batches = open_reader(Request.of(load_model(save_model(source, **model)), "s")).read()
    next(batches)
    return batches


@contextmanager
def relay(url, most, *, hangs):
    """The URL of a relay to a server. It passes on so many bytes of answer, and then closes or goes silent."""
    url = sa.make_url(url)

    def pump(source, target, left):
        with suppress(OSError):
            while left and (data := source.recv(min(left, 2**16))):
                target.sendall(data)
                left -= len(data)
            if left or not hangs:
                target.shutdown(socket.SHUT_RDWR)

    def serve():
        with listener.accept()[0] as client, socket.create_connection((url.host, url.port)) as server:
            threading.Thread(target=pump, args=(server, client, most), daemon=True).start()
            pump(client, server, 2**40)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield url.set(port=listener.getsockname()[1]).render_as_string(hide_password=False)


@pytest.mark.filterwarnings("error")
def test_a_connection_that_is_killed_gives_one_message(url, caplog):
    batches = started({"table": "db.t"}, url=url)
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as other:
        for (statement,) in other.execute(sa.text(KILL[other.dialect.name])).all():
            other.exec_driver_sql(statement)
    message = failure(list, batches)
    assert message.startswith("The database db failed: ")
    assert "connection" in message
    assert not caplog.records


@pytest.mark.filterwarnings("error")
def test_a_server_that_goes_silent_is_not_waited_for(url, caplog):
    with relay(url, 10**6, hangs=True) as slow:
        message = failure(read, {"table": "db.t"}, url={"url": slow, "timeout": 1})
    assert message.endswith("If it is only slow, raise its `timeout`.")
    assert not caplog.records


def test_a_server_that_never_greets_is_not_waited_for(monkeypatch, url):
    assert databases._OPTIONS["psycopg"]["connect_timeout"] == databases.CONNECT_SECONDS
    monkeypatch.setitem(databases._OPTIONS["psycopg"], "connect_timeout", 1)
    monkeypatch.setattr(databases, "CONNECT_SECONDS", 1)
    with relay(url, 0, hangs=True) as slow:
        message = failure(read, {"table": "db.t"}, url=slow)
    assert message.startswith("The database db failed: ")
    assert "`timeout`" not in message


def test_neither_the_logins_limit_nor_a_slow_caller_ends_a_read(monkeypatch, url):
    monkeypatch.setattr(databases, "CONNECT_SECONDS", 1)
    sleep = "pg_sleep(1.2)::text" if url.startswith("postgres") else "sleep(1.2)"
    assert read({"database": "db", "query": f"SELECT 1 AS id, {sleep} AS slept"}, url=url).column("id") == [1]
    batches = started({"table": "db.t"}, url={"url": url, "timeout": 1})
    time.sleep(1.2)
    assert list(batches)[-1].lines[-1].as_py() == 40_000


@pytest.mark.filterwarnings("error")
def test_a_read_that_is_abandoned_prints_nothing(url):
    started({"table": "db.t"}, url=url).close()
    gc.collect()
    assert read({"database": "db", "query": "SELECT 1 AS id"}, url=url).column("id") == [1]


def test_nothing_is_written_or_deleted_after_half_a_read(latest_project, url, serve):
    project = latest_project.write(f"sources: {{s: {{csv: t.csv}}}}\n{MIRROR}", t="id,name\n1,old\nonly,old\n")
    project.load()
    before = project.snapshot()
    rows = b"id,name\n" + b"".join(b"%d,new\n" % number for number in range(1000))
    (project.folder / "t.csv.gz").write_bytes(gzip.compress(rows)[:-99])
    page = b'[{"id": "1", "name": "new"}]'
    answers = {
        "/t.csv": (200, rows, {"Content-Length": len(rows) + 1}),
        "/first": (200, page, {"Link": "</second>; rel=next"}),
        "/second": (200, page, {"Content-Length": 99}),
    }
    web = serve(lambda request: answers[request.route]).url
    with relay(url, 10**6, hangs=False) as cut:
        for source, start in {
            "csv: t.csv.gz": "t.csv.gz cannot be read",
            f"csv: '{web}/t.csv'": f"{web}/t.csv cannot be read",
            f"http: {{url: '{web}/first', retries: 0}}": f"{web}/second cannot be read",
            "table: db.t": "The database db failed",
        }.items():
            project.write(f"databases: {{db: '{cut}'}}\nsources: {{s: {{{source}}}}}\n{MIRROR}")
            assert failure(project.load).startswith(start)
            assert project.snapshot() == before


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.jsonl", content)
    return packed.getvalue()


@pytest.mark.parametrize("suffix", [*PACKERS, "zip"])
def test_a_compressed_file_is_refused_wherever_it_is_cut(suffix):
    packed = PACKERS.get(suffix, zipped)(b'{"id": 1}\n{"id": 2}\n')
    path, source = Path(name := f"t.jsonl.{suffix}"), {"json": name}
    request = Request.of(load_model(save_model(source)), "s")
    for end in range(len(packed)):
        path.write_bytes(packed[:end])
        assert failure(list, open_reader(request).read()).startswith(f"{name} cannot be read")
    path.write_bytes(packed)
    assert read(source).column("id") == [1, 2]


def test_a_download_that_stalls_or_ends_within_a_chunk_fails(serve, monkeypatch):
    monkeypatch.setattr(paths, "SILENT_SECONDS", 0.2)
    over = threading.Event()

    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nid\n1\n\r\n")
        if request.route == "/stalls.csv":
            over.wait(60)
        raise ConnectionError

    server = serve(answer)
    for name in ("ends.csv", "stalls.csv"):
        assert f"{name} cannot be read" in failure(read, {"csv": f"{server.url}/{name}"})
    over.set()


def test_json_that_is_rewritten_is_not_called_broken():
    Path("t.json").write_text("[" + '{"id": 1},\n' * 300_000 + "{}]")
    batches = started({"json": "t.json"})
    Path("t.json").write_text("[")
    assert failure(list, batches) == "t.json changed while it was read. Run again once it is complete."


def test_a_pipe_is_not_waited_for():
    os.mkfifo("t.csv")
    assert "t.csv is a pipe" in failure(read, {"csv": "t.csv"})


def test_sqlite_may_be_written_beside_us_but_not_copied_over():
    def table(name, number):
        rows = f"WITH n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT 5000) SELECT {number} AS id FROM n"
        execute(f"sqlite:///{name}", f"CREATE TABLE t AS {rows}")

    table("a.db", 2)
    table("b.db", 3)
    batches = started({"table": "db.t"}, url="sqlite:///a.db")
    Path("a.db").write_bytes(Path("b.db").read_bytes() + bytes(4096))
    assert "a.db changed while it was read" in failure(list, batches)
    with closing(sqlite3.connect("b.db", isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        batches = started({"table": "db.t"}, url="sqlite:///b.db")
        writer.execute("UPDATE t SET id = 4")
        writer.execute("PRAGMA wal_checkpoint")
        assert {value for rows in batches for value in rows.table["id"].to_pylist()} == {3}
