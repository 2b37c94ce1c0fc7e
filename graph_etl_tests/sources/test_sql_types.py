"""Every column type of each database, read as a table and as a query."""

import pytest
from sqlalchemy.dialects import mssql, oracle, registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from graph_etl.sources.sql.session import reflected_column
from graph_etl_tests.sources.reading import execute, failure, read

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# The column's type, a value in SQL, and the kind and value that it must become.
COMMON = [
    ("smallint", "-3", "integer", -3),
    ("bigint", "9007199254740993", "integer", 9007199254740993),
    ("numeric(19,0)", "9007199254740993", "integer", 9007199254740993),
    ("decimal(8,2)", "4.00", "float", 4.0),
    ("decimal(30,18)", "0.00000012", "float", 1.2e-7),
    ("double precision", "0.30000000000000004", "float", 0.30000000000000004),
    ("boolean", "true", "boolean", True),
    ("char(6)", "' ab  '", "string", " ab"),
    ("varchar(9)", "'Köln😀 '", "string", "Köln😀 "),
    ("text", "''", "string", ""),
    ("date", "'0987-02-28'", "date", "0987-02-28"),
    ("time(3)", "'09:05:00.120'", "local_time", "09:05:00.12"),
    ("json", """'{"a": {"b": 1}}'""", "string", '{"a": {"b": 1}}'),
]
OWN = {
    "postgres": [
        ("real", "0.1", "float", 0.1),
        ("numeric", "5", "float", 5.0),
        ("float8", "'-Infinity'", "float", float("-inf")),
        ("money", "-1234.5", "float", -1234.5),
        ("bytea", r"'\x00ff'", "bytes", b"\0\xff"),
        ("timestamp", "'2024-07-01 08:00:00.5'", "local_datetime", "2024-07-01T08:00:00.5"),
        ("timestamptz", "'2024-07-01 10:00+02'", "zoned_datetime", "2024-07-01T08:00:00Z"),
        ("timetz", "'10:00+05:30'", "zoned_time", "10:00:00+05:30"),
        ("interval", "'14 months -3 days 36:00:01.5'", "duration", "P1Y2M-3DT36H1.5S"),
        ("jsonb", "'[12345678901234567890.10]'", "string", "[12345678901234567890.10]"),
        ("uuid", f"'{UUID}'", "string", UUID),
        ("mood", "'ok'", "string", "ok"),
        ("whole", "7", "integer", 7),
        ("inet", "'192.0.2.1/24'", "string", "192.0.2.1/24"),
        ("int4range", "'[1,5)'", "string", "[1,5)"),
        ("bit(3)", "B'101'", "string", "101"),
        ("xml", "'<a/>'", "string", "<a/>"),
        ("tsvector", "'a b'", "string", "'a' 'b'"),
        ("point", "'(1,2)'", "string", "(1,2)"),
        ("text[]", """'{"x,y",NULLS}'""", "list<string>", ["x,y", "NULLS"]),
        ("int8[]", "'{}'", "list<integer>", []),
        ("int[]", "'{{1,2},{3,4}}'", "string", "[[1,2],[3,4]]"),
        ("numeric(4,2)[]", "'{1.50}'", "list<float>", [1.5]),
        ("char(3)[]", "'{a}'", "list<string>", ["a"]),
        ("mood[]", "'{ok,sad}'", "list<string>", ["ok", "sad"]),
        ("tally[]", "'{7}'", "list<integer>", [7]),
        ("bytea[]", r"ARRAY['\xff'::bytea]", "list<string>", ["ff"]),
        ("interval[]", "'{1 month}'", "list<duration>", ["P1M"]),
        ("timestamptz[]", "'{2024-07-01 10:00+02}'", "list<zoned_datetime>", ["2024-07-01T08:00:00Z"]),
    ],
    "mysql": [
        ("tinyint", "5", "integer", 5),
        ("mediumint", "5", "integer", 5),
        ("bigint unsigned", "9223372036854775807", "integer", 2**63 - 1),
        ("int(5) zerofill", "42", "integer", 42),
        ("year", "2006", "integer", 2006),
        ("float", "0.1", "float", 0.1),
        ("bit(1)", "1", "boolean", True),
        ("bit(12)", "258", "integer", 258),
        ("blob", "x'00ff'", "bytes", b"\0\xff"),
        ("varbinary(4)", "x'00ff'", "bytes", b"\0\xff"),
        ("datetime(6)", "'2024-07-01 08:00:00.5'", "local_datetime", "2024-07-01T08:00:00.5"),
        ("timestamp", "'2024-07-01 10:00:00+02:00'", "zoned_datetime", "2024-07-01T08:00:00Z"),
        ("enum('ok','sad')", "'ok'", "string", "ok"),
        ("set('a','b c')", "'b c,a'", "list<string>", ["a", "b c"]),
        ("set('a')", "''", "list<string>", []),
        ("point", "POINT(0, 0)", "bytes", bytes(4) + b"\1\1" + bytes(19)),
    ],
    "sqlite": [
        ("real", "2", "float", 2.0),
        ("float", "''", "float", None),
        ("blob", "x'00ff'", "bytes", b"\0\xff"),
        ("", "7", "integer", 7),
        ("uuid", f"'{UUID}'", "string", UUID),
        ("boolean", "'no'", "boolean", False),
        ("date", "'25/04/2024'", "date", "2024-04-25"),
        ("datetime", "'2024-07-01 08:00:00.500'", "local_datetime", "2024-07-01T08:00:00.5"),
        ("timestamp", "'2024-07-01T10:00+02:00'", "zoned_datetime", "2024-07-01T10:00:00+02:00"),
    ],
}
# Settings under which a reader that trusts the server's defaults would misread.
POSTGRES_SETUP = """
CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN whole AS numeric(9, 0); CREATE DOMAIN tally AS int;
ALTER DATABASE types SET timezone = 'Asia/Tokyo'; ALTER DATABASE types SET datestyle = 'SQL, DMY';
ALTER DATABASE types SET extra_float_digits = 0;
"""


@pytest.fixture(scope="module")
def postgres_url(postgres):
    execute(url := postgres("types"), POSTGRES_SETUP)
    return url


@pytest.fixture(scope="module")
def mysql_url(mysql):
    return mysql("types")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/types.db"


@pytest.mark.parametrize("kind", OWN)
def test_every_column_type(request, kind):
    url = request.getfixturevalue(f"{kind}_url")
    columns = {f"c{number}": case for number, case in enumerate(COMMON + OWN[kind])}
    execute(
        url,
        f"CREATE TABLE everything (id int, {', '.join(f'{name} {case[0]}' for name, case in columns.items())});"
        f"INSERT INTO everything VALUES (1, {', '.join(case[1] for case in columns.values())});"
        "INSERT INTO everything (id) VALUES (2);",
    )
    for source in ({"table": "db.everything"}, {"database": "db", "query": "SELECT * FROM everything ORDER BY id;"}):
        found = read(source, url=url)
        assert not found.invalid
        if "query" in source:  # PyMySQL does not say which columns of a result are SETs.
            columns |= {
                name: (*case[:2], "string", ",".join(case[3]))
                for name, case in columns.items()
                if case[0].startswith("set(")
            }
        assert [(*case[:2], found.kinds[name], found.rows[0][name]) for name, case in columns.items()] == [
            *columns.values()
        ]
        assert found.rows[1] == {"id": 2} | dict.fromkeys(columns)


def test_a_mysql_query_declares_a_set_as_a_list_and_knows_text_without_values(mysql_url):
    execute(
        mysql_url,
        "CREATE TABLE tagged (id int, tags set('a','b'), `n``o%` text); INSERT INTO tagged VALUES (1, 'b,a', NULL)",
    )
    source = {
        "database": "db",
        "query": "SELECT * FROM tagged",
        "columns": {"tags": {"type": "list", "separator": ","}},
    }
    found = read(source, url=mysql_url)
    assert (found.column("tags"), found.kinds["n`o%"]) == ([["a", "b"]], "string")


def test_a_decimal_that_would_lose_digits_offers_string_or_float(postgres_url):
    source = {"database": "db", "query": "SELECT 1 AS id, 12345678901234567.89::numeric(22,2) AS total"}
    assert "`string`, or `float`" in read(source, url=postgres_url).invalid[1]
    for name, value in (("string", "12345678901234567.89"), ("float", 12345678901234567.89)):
        assert read(source | {"columns": {"total": name}}, url=postgres_url).column("total") == [value]


def test_infinity_is_invalid_unless_it_means_missing_or_is_text(postgres_url):
    source = {"database": "db", "query": "SELECT 1 AS id, 'infinity'::timestamptz AS until"}
    assert "`nulls`" in read(source, url=postgres_url).invalid[1]
    assert read(source | {"nulls": "infinity"}, url=postgres_url).column("until") == [None]
    assert read(source | {"columns": {"until": "string"}}, url=postgres_url).column("until") == ["infinity"]


def test_mysql_values_that_do_not_fit_their_type(mysql_url):
    execute(
        mysql_url,
        "SET sql_mode = ''; CREATE TABLE odd (id int, day date, seen timestamp, took time, n tinyint(1), big serial);"
        "INSERT INTO odd VALUES (1, '0000-00-00', 0, '-36:00:00', 2, 18446744073709551615)",
    )
    reason = read({"table": "db.odd"}, url=mysql_url).invalid[1]
    assert all(f"{name} '" in reason for name in ("day", "seen", "took", "n", "big"))
    columns = {"took": "duration", "n": "integer", "big": "string"}
    found = read({"table": "db.odd", "columns": columns, "nulls": ["0000-00-00", "0000-00-00 00:00:00"]}, url=mysql_url)
    assert found.rows == [{"id": 1, "day": None, "seen": None, "took": "PT-36H", "n": 2, "big": str(2**64 - 1)}]


def test_sqlite_dates_are_weighed_like_a_files(sqlite_url):
    execute(sqlite_url, "CREATE TABLE t (id, day date, at datetime); INSERT INTO t VALUES (1, '03/04/2024', 86400)")
    source = {"table": "db.t", "columns": {"at": {"type": "datetime", "format": "epoch_seconds"}}}
    assert "day or the month first" in failure(read, source, url=sqlite_url)
    execute(sqlite_url, "INSERT INTO t VALUES (2, '25/04/2024', NULL)")
    found = read(source, url=sqlite_url)
    assert found.column("day") == ["2024-04-03", "2024-04-25"]
    assert found.column("at") == ["1970-01-02T00:00:00Z", None]


def test_dvdrental(dvdrental_url):
    payments = read({"table": "db.payment"}, key="payment_id", url=dvdrental_url)
    assert (len(payments.rows), round(sum(payments.column("amount")), 2)) == (16049, 67416.51)
    assert payments.kinds["payment_date"] == "local_datetime"
    assert payments.typed.result.primary_key == ("payment_id",)
    tables = ["actor", "address", "category", "city", "country", "customer", "film", "language", "staff", "store"]
    found = {name: read({"table": f"db.{name}"}, key=f"{name}_id", url=dvdrental_url) for name in tables}
    assert [len(each.rows) for each in found.values()] == [200, 603, 16, 600, 109, 599, 1000, 6, 2, 2]
    assert "English" in found["language"].column("name")
    assert len(found["staff"].rows[0]["picture"]) == 36365
    features = ["Deleted Scenes", "Behind the Scenes"]
    film = next(row for row in found["film"].rows if row["film_id"] == 1)
    assert film["special_features"] == (",".join(features) if dvdrental_url.startswith("sqlite") else features)


def test_sql_server_types_as_sqlalchemy_reflects_them():
    expected = [
        (mssql.BIT(), "boolean"),
        (mssql.TINYINT(), "integer"),
        (mssql.DECIMAL(19, 0), "integer"),
        (mssql.NUMERIC(9, 2), "decimal"),
        (mssql.REAL(), "float"),
        (mssql.DATETIME2(), "datetime"),
        (mssql.SMALLDATETIME(), "datetime"),
        (mssql.DATETIMEOFFSET(), "datetime"),
        (mssql.TIME(), "time"),
        (mssql.TIMESTAMP(), None),  # A row version, which comes as bytes.
        (mssql.MONEY(), None),
        (mssql.UNIQUEIDENTIFIER(), None),
        (mssql.SQL_VARIANT(), None),
        (mssql.FLOAT(53), "float"),
        (mssql.DATE(), "date"),
    ]
    assert [reflected_column("c", theirs).type for theirs, _ in expected] == [ours for _, ours in expected]
    assert [reflected_column("c", each(4)).is_padded for each in (mssql.NCHAR, mssql.NVARCHAR)] == [True, False]


def test_oracle_types_as_sqlalchemy_reflects_them():
    expected = [
        (oracle.NUMBER(10, 2), "decimal"),
        (oracle.NUMBER(10, 0), "integer"),
        (oracle.NUMBER(5, -2), "integer"),
        (oracle.NUMBER(), None),
        (oracle.FLOAT(binary_precision=20), "float"),
        (oracle.BINARY_DOUBLE(), "float"),
        (oracle.DATE(), "datetime"),
        (oracle.TIMESTAMP(timezone=True), "datetime"),
        (oracle.INTERVAL(), None),
        (oracle.RAW(16), None),
    ]
    assert [reflected_column("c", theirs).type for theirs, _ in expected] == [ours for _, ours in expected]


class WithOracleNumbers(SQLiteDialect_pysqlite):
    """SQLite under a driver name that has no session of its own, reflecting NUMBER as Oracle's dialect does."""

    driver, supports_statement_cache = "numbers", True
    ischema_names = SQLiteDialect_pysqlite.ischema_names | {"NUMBER": oracle.NUMBER}


def test_a_type_that_is_both_decimal_and_integer(sqlite_url):
    registry.register("sqlite.numbers", __name__, "WithOracleNumbers")
    columns = "id NUMBER, price NUMBER(10,2), round NUMBER(10,2), qty NUMBER(10,0), rate NUMBER"
    execute(sqlite_url, f"CREATE TABLE t ({columns}); INSERT INTO t VALUES (1, 12.5, 3, 4, 1), (2, 7, 3, 5, 0.5)")
    found = read({"table": "db.t"}, url=sqlite_url.replace("sqlite:", "sqlite+numbers:"))
    assert found.rows[0] == {"id": 1, "price": 12.5, "round": 3, "qty": 4, "rate": 1}
    assert list(found.kinds.values()) == ["integer", "float", "float", "integer", "float"]
