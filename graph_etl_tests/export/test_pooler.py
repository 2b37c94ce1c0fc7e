"""Sources and outputs behind PgBouncer in transaction mode, where clients share the server's sessions."""

import os
import shutil
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl_tests.export.warehouse import Warehouse
from graph_etl_tests.project import ROOT, moved
from graph_etl_tests.servers import HOST, _serving, free_port

CONFIG = """
[databases]
{url.database} = host={url.host} port={url.port} user={url.username} password={url.password}
[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {sessions}
"""
SESSION = """
SELECT current_setting('lock_timeout'), current_setting('TimeZone'),
    (SELECT count(*) FROM pg_class WHERE relpersistence = 't'), (SELECT count(*) FROM pg_prepared_statements)
"""


@pytest.fixture
def pooled(request, postgres, tmp_path, monkeypatch):
    """A warehouse whose clients share a number of sessions, which are not in UTC."""
    program = shutil.which("pgbouncer") or shutil.which(ROOT / ".venv/pgbouncer/usr/sbin/pgbouncer")
    if not program:
        pytest.fail("This test needs 'pgbouncer' on PATH. On Debian and Ubuntu, `make pgbouncer` fetches it.")
    url, port = sa.make_url(postgres(f"pooled_{uuid.uuid4().hex}")), free_port()
    Warehouse("postgres", url, tmp_path).run(f"ALTER DATABASE {url.database} SET TimeZone = 'Asia/Tokyo'")
    (tmp_path / "pgbouncer.ini").write_text(CONFIG.format(url=url, host=HOST, port=port, sessions=request.param))
    account = ["--user", "nobody"] if os.geteuid() == 0 else []  # PgBouncer refuses root.
    with _serving([program, *account, "pgbouncer.ini"], tmp_path, "process up", signal.SIGTERM):
        pooler = url.set(port=port).render_as_string(hide_password=False)
        monkeypatch.setenv("WAREHOUSE_URL", pooler)
        yield Warehouse("postgres", pooler, tmp_path)


@pytest.mark.parametrize("pooled", [2], indirect=True)
def test_loads_leave_nothing_in_the_sessions_that_others_use(pooled):
    pooled.model("key: id", "columns: {id: integer, at: datetime}")
    pooled.load(rows="id,at\n1,2024-01-01T00:00:00Z\n")
    for day in range(2, 5):
        outcome = pooled.load(rows=f"id,at\n1,2024-01-0{day}T00:00:00Z\n{day},\n")
        assert moved(outcome) == {"read": 2, "created": 1, "updated": 1}
    assert pooled.rows("id, at::text")[0] == (1, "2024-01-04 09:00:00+09")

    pooled.run(f"CREATE TABLE wide AS SELECT id, at, {', '.join(f'{n} AS c{n}' for n in range(8))} FROM t")
    pooled.project.write(
        "databases: {wh: {url_env: WAREHOUSE_URL}}\n"
        "sources: {rows: {table: wh.wide}}\n"
        "outputs: {t: {source: rows, to_table: wh.copy, key: id}}"
    )
    assert [moved(pooled.write())[change] for change in ("created", "unchanged")] == [4, 4]
    assert pooled.rows(table="copy") == pooled.rows(table="wide")
    with pooled.engine.connect() as one, pooled.engine.connect() as other:
        assert [tuple(each.exec_driver_sql(SESSION).one()) for each in (one, other)] == [("0", "Asia/Tokyo", 0, 0)] * 2


@pytest.mark.parametrize("pooled", [4], indirect=True)
def test_runs_still_take_turns_and_stop_waiting_in_time(pooled, monkeypatch):
    pooled.model("")
    pooled.write(rows="id\n1\n2\n")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: pooled.write(), range(2)))
    assert pooled.rows() == [("1",), ("2",)]

    monkeypatch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
    with pooled.engine.connect() as other:
        other.exec_driver_sql("LOCK TABLE t IN EXCLUSIVE MODE")
        with pytest.raises(GraphEtlError, match="lock timeout"):
            pooled.write()
