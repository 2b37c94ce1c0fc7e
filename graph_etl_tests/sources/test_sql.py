import datetime as dt

import pytest
import sqlalchemy as sa

from graph_etl.model.sources import Source
from graph_etl.sources.reader import Bounds
from graph_etl.sources.sql import reader as sql
from graph_etl.sources.sql.pushdown import within
from graph_etl.sources.sql.session import Session, SqlColumn
from graph_etl.sources.validate import validate_model
from graph_etl_tests.sources.reading import execute, failure, read, save_model

TABLE = {"table": "db.events"}
QUERY = {"database": "db", "query": "SELECT * FROM events WHERE 'a:b' LIKE 'a%'; -- all of them"}
MARCH = Bounds("at", dt.datetime(2024, 3, 1), dt.datetime(2024, 4, 1))
EVENTS = """
CREATE TABLE events (id int PRIMARY KEY, at {moment}, day date, region varchar(9), weight {single}, code char(4));
INSERT INTO events VALUES
    (1, '2023-06-15 00:00:00', '2023-06-15', 'north', 0.1, '9'),
    (2, '2024-02-15 12:00:00', '2024-02-15', 'east', 0.5, '10'),
    (3, '2024-03-01 00:00:00', '2024-03-01', 'west', 0.7, '11'),
    (4, '2024-03-31 23:59:59', '2024-03-31', 'west', 0.9, '12'),
    (5, '2024-04-15 00:00:00', '2024-04-15', 'east', 1.5, '13'),
    (6, NULL, NULL, NULL, NULL, NULL);
CREATE TABLE {odd} (id int, {odd} int); INSERT INTO {odd} VALUES (1, 2);
"""
ODD = "100% Odd:name"


@pytest.fixture(scope="module", params=["sqlite", "postgres", "mysql"])
def url(request, tmp_path_factory):
    kind = request.param
    url = (
        f"sqlite:///{tmp_path_factory.mktemp('sql')}/a.db" if kind == "sqlite" else request.getfixturevalue(kind)("ev")
    )
    moment, single, quote = ("datetime", "float", "`") if kind == "mysql" else ("timestamp", "real", '"')
    execute(url, EVENTS.format(moment=moment, single=single, odd=quote + ODD + quote))
    return url


@pytest.fixture(scope="module")
def postgres_url(postgres):
    return postgres("batches")


def ids(source, url, bounds, **model):
    return sorted(read(source, url=url, request={"bounds": (bounds,)}, **model).column("id"))


@pytest.mark.parametrize("source", [TABLE, QUERY], ids=["table", "query"])
def test_bounds_leave_out_other_rows_but_never_nulls(url, source):
    assert ids(source, url, MARCH) == [3, 4, 6]
    assert ids(source, url, Bounds("day", MARCH.low, dt.datetime(2024, 3, 31, 1))) == [3, 4, 6]
    assert ids(source, url, Bounds("ID", 4)) == [4, 5, 6]
    assert ids(source, url, Bounds("weight", 0.7)) == [3, 4, 5, 6]
    assert ids(source, url, Bounds("region", values=("west",))) == [3, 4, 6]


def test_rows_left_out_that_are_in_no_partition_are_listed_or_counted(url, monkeypatch):
    monkeypatch.setattr(sql, "MOST_LISTED_ROWS", 2)
    source = QUERY | {"partition": {"every": "month", "start": "2024-03-01", "end": "2024-04-01", "column": "at"}}
    found = read(source, url=url, request={"bounds": (MARCH,), "all_partitions": MARCH})
    assert (found.column("id"), found.typed.result.unpartitioned) == ([3, 4, 6], 1)
    assert list(found.invalid.values()) == ["at puts the row in no partition."] * 2


def test_a_timezone_widens_the_bounds(url):
    source = TABLE | {"columns": {"at": {"type": "datetime", "timezone": "America/New_York"}}}
    assert ids(source, url, Bounds("at", dt.datetime(2024, 4, 1, 3))) == [4, 5, 6]


@pytest.mark.parametrize(
    ("settings", "bounds"),
    [
        ({"columns": {"code": "integer"}}, Bounds("code", 11)),
        ({"columns": {"region": {"case": "upper"}}}, Bounds("region", values=("WEST",))),
        ({"nulls": "2023-06-15"}, Bounds("day", MARCH.low)),
        ({"transform": "same:same"}, MARCH),
        ({}, Bounds("region", values=("it's", "a\\"))),
    ],
)
def test_bounds_stay_out_where_the_database_would_judge_differently(url, tmp_path, settings, bounds):
    (tmp_path / "same.py").write_text("def same(frame): return frame")
    assert ids(TABLE | settings, url, bounds) == [1, 2, 3, 4, 5, 6]


def test_sqlite_times_in_other_spellings_or_zones_are_never_left_out(tmp_path):
    url = f"sqlite:///{tmp_path}/a.db"
    values = "(1, '15/03/2024 10:00Z'), (2, '2024-02-29T23:30-05:00'), (3, '2024-01-01T00:00Z')"
    execute(url, f"CREATE TABLE events (id, at datetime); INSERT INTO events VALUES {values}")
    assert ids(TABLE, url, MARCH) == [1, 2]


def test_a_table_is_read_only_for_the_columns_in_use(url):
    found = read(TABLE, properties=["Region"], url=url)
    assert list(found.kinds) == ["id", "Region"]
    assert found.typed.result.unread_columns == ["at", "day", "weight", "code"]
    assert "Did you mean 'region'?" in failure(read, TABLE, properties=["regoin"], url=url)
    assert "Did you mean 'events'?" in failure(read, {"table": "db.event"}, url=url)


def test_any_name_and_any_repeated_column(url):
    assert read({"table": f"db.{ODD}"}, url=url).rows == [{"id": 1, ODD: 2}]
    joined = {"database": "db", "query": "SELECT a.id, b.id FROM events a JOIN events b ON a.id = b.id"}
    assert ids(joined, url, Bounds("id", 4)) == [1, 2, 3, 4, 5, 6]


def test_an_empty_result_has_its_types(url):
    found = read({"database": "db", "query": "SELECT id, day FROM events WHERE id < 0"}, url=url)
    assert (found.rows, found.kinds) == ([], {"id": "integer", "day": "date"})


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM events RETURNING id",
        "WITH gone AS (DELETE FROM events RETURNING id) SELECT id FROM gone",
        "SELECT id FROM events; COMMIT; DELETE FROM events; COMMIT",
        "DROP TABLE events",
    ],
)
def test_a_query_cannot_write(url, query):
    assert "The database db failed" in failure(read, {"database": "db", "query": query}, url=url)
    assert len(read(TABLE, url=url).rows) == 6


def test_a_function_in_a_query_cannot_write(postgres):
    execute(url := postgres("counter"), "CREATE SEQUENCE s")
    assert "read-only" in failure(read, {"database": "db", "query": "SELECT nextval('s') AS id"}, url=url)


def test_validate_learns_a_querys_columns_without_running_it(url):
    # Each database fails on this, but only when it gets to the row.
    source = {"database": "db", "query": "SELECT id, abs(-9223372036854775807 - id) AS far FROM events"}
    assert "The database db failed" in failure(read, source, url=url)
    validate_model(save_model(source, properties=["far"], url=url))
    assert "Did you mean 'far'?" in failure(validate_model, save_model(source, properties=["fr"], url=url))


@pytest.mark.filterwarnings("error")
def test_a_read_that_stops_early_reports_its_own_fault(mysql):
    query = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 999) SELECT id FROM n"
    assert "no column 'x'" in failure(read, {"database": "db", "query": query}, key="x", url=mysql("early"))


@pytest.mark.parametrize("options", ["", "?charset=latin1"])
def test_mysql_values_of_every_length(mysql, options):
    lengths = [0, 250, 251, 2**16 - 1, 2**16, 2**24]
    rows = " UNION ALL ".join(f"SELECT {n} AS id, repeat('x', {n}) AS a, NULL AS b, 'ö' AS c" for n in lengths)
    found = read({"database": "db", "query": rows}, url=mysql(f"lengths{len(options)}") + options)
    assert [(row["id"], len(row["a"]), row["b"], row["c"]) for row in found.rows] == [
        (n, n, None, "ö") for n in lengths
    ]


@pytest.mark.parametrize("rows", [0, 20, 40, 41, 25_000])
def test_postgres_rows_come_once_and_in_order_whatever_the_batches(postgres_url, rows):
    query = f"SELECT n AS id, nullif(n % 2, 0)::boolean AS odd FROM generate_series(1, {rows}) AS n"
    expected = [{"id": n, "odd": n % 2 == 1 or None} for n in range(1, rows + 1)]
    assert read({"database": "db", "query": query}, url=postgres_url).rows == expected
    priced = read({"database": "db", "query": f"SELECT id, id::money AS price FROM ({query}) AS q"}, url=postgres_url)
    assert priced.column("price") == list(range(1, rows + 1))


def test_a_fault_in_a_later_batch_ends_a_postgres_read(postgres_url):
    query = "SELECT 1 / (15000 - n) AS id FROM generate_series(1, 20000) AS n"
    assert "division by zero" in failure(read, {"database": "db", "query": query}, url=postgres_url)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_postgres_text_in_any_encoding(postgres_url, encoding):
    with sa.create_engine(postgres_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql(f'CREATE DATABASE "{encoding}" ENCODING {encoding} TEMPLATE template0')
    url = f"{postgres_url.rpartition('/')[0]}/{encoding}"
    assert read({"database": "db", "query": "SELECT 'ö'::text AS id"}, url=url).column("id") == ["ö"]


def test_a_bound_on_a_datetime_has_a_time_so_that_sql_server_reads_it_in_any_language():
    session = Session.__new__(Session)
    session.connection = sa.create_mock_engine("mssql://", None)
    source = Source(table="db.events", columns={"at": {"type": "datetime", "timezone": "Asia/Tokyo"}})
    wanted = "(at >= '2024-02-29T00:00:00' AND at < '2024-04-02T00:00:00') OR at IS NULL"
    assert within(session, source, SqlColumn("at", "datetime"), MARCH) == wanted


def test_other_drivers_are_read_through_sqlalchemy(url, monkeypatch):
    expected = read(TABLE, properties=["at", "day", "code"], url=url).rows
    monkeypatch.setattr(sql, "SESSIONS", {})
    assert read(TABLE, properties=["at", "day", "code"], url=url).rows == expected
    assert read(QUERY, url=url).column("day") == [row["day"] for row in expected]


@pytest.mark.parametrize(
    "address",
    [
        "postgres:sw0rd%40f%2Fish@{host}/postgres",
        "postgres:sw0rd@fish@{host}/postgres",
        "postgres:sw0rd@f/ish@{host}/postgres",
        "postgres@{host}/postgres?password=sw0rd%20fish",
        "postgres@{host}/postgres?password=sw0rdfish&sslmode=sw0rdfish",
        "postgres:sw0rdfish@{host}/sw0rdfish?no_such=option",
    ],
)
def test_no_error_shows_a_password(postgres_host, address):
    message = failure(read, TABLE, url="postgresql://" + address.format(host=postgres_host))
    assert "db" in message
    assert "sw0rd" not in message
    assert "ish" not in message


@pytest.fixture(scope="module")
def postgres_host(postgres):
    return postgres("locked").partition("@")[2].partition("/")[0]
