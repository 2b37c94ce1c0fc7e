"""What outputs write into real PostgreSQL, MySQL and SQLite. None of these needs a graph."""

import datetime as dt
import json
from functools import partial

import pytest
import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import Project, moved


def test_every_type_gets_a_fitting_column_and_its_value(warehouse):
    types = "n: integer, f: float, b: boolean, d: date, t: time, at: datetime, utc: datetime, took: duration"
    more = "raw: bytes, tags: {type: list, separator: '|'}, p: {type: point, latitude: f, longitude: f}"
    warehouse.model("key: n", f"empty_strings: keep, columns: {{{types}, {more}}}")
    rows = (
        "n,f,b,d,t,at,utc,took,raw,tags,s\n"
        "9007199254740993,0.1,yes,2024-02-29,10:30,2024-03-01T10:00:00.123456,2024-03-01T10:00+02:00,PT90M,00ff,"
        'a|"b,"\\.\n""é😀"",\\N"\n'
        '1,,,,,,,,,,""\n'
    )
    warehouse.load(rows=rows)
    table = sa.Table("t", sa.MetaData(), autoload_with=warehouse.engine)
    with warehouse.engine.connect() as connection:
        empty, full = (row._asdict() for row in connection.execute(table.select().order_by("n")))
    assert empty == dict.fromkeys(empty) | {"n": 1, "s": ""}
    is_postgres, parsed = warehouse.kind == "postgres", json.loads if warehouse.kind == "sqlite" else lambda each: each
    assert full | {"f": float(full["f"]), "tags": parsed(full["tags"]), "p": parsed(full["p"])} == {
        "n": 2**53 + 1,
        "f": 0.1,
        "b": True,
        "d": dt.date(2024, 2, 29),
        "t": dt.time(10, 30),
        "at": dt.datetime(2024, 3, 1, 10, 0, 0, 123456),
        "utc": dt.datetime(2024, 3, 1, 8, tzinfo=None if warehouse.kind == "mysql" else dt.UTC),
        "took": dt.timedelta(minutes=90) if is_postgres else "PT1H30M",
        "raw": b"\0\xff",
        "tags": ["a", '"b'],
        "s": '\\.\n"é😀",\\N',
        "p": {"srid": 4326, "x": 0.1, "y": 0.1},
    }
    assert [column.name for column in table.primary_key] == ["n"]
    assert moved(warehouse.load()) == {"read": 2, "unchanged": 2}


def test_an_upsert_changes_only_what_differs_and_keeps_other_rows_and_columns(warehouse):
    warehouse.model("key: id")
    assert moved(warehouse.load(rows="id,name\na,x\nA,x\nb,x\nc,x\nd,x\n")) == {"read": 5, "created": 5}
    warehouse.run("ALTER TABLE t ADD COLUMN note TEXT", "UPDATE t SET note = 'mine'")
    outcome = warehouse.load(rows="id,name\na,X\nA,x\nb,\nc,x \ne,x\n")
    assert moved(outcome) == {"read": 5, "created": 1, "updated": 3, "unchanged": 1}
    assert outcome.entities == 6
    kept = [("A", "x"), ("a", "X"), ("b", None), ("c", "x "), ("d", "x")]
    assert warehouse.rows() == [*((*row, "mine") for row in kept), ("e", "x", None)]


def test_an_upsert_fits_a_table_of_the_users_own_that_has_no_constraint(warehouse):
    warehouse.run("CREATE TABLE t (id INTEGER, price NUMERIC(6, 2))", "INSERT INTO t VALUES (1, 1.5), (2, 2)")
    warehouse.model("key: ID", "columns: {ID: integer, Price: float}")
    samples = warehouse.plan(rows="ID,Price,added\n1,1.5,\n2,2.25,\n3,3,new\n").samples
    assert [(each.change, each.entity, list(each.new)) for each in samples] == [
        ("created", "ID 3", ["Price", "added"]),
        ("updated", "ID 2", ["Price"]),
    ]
    assert (float(samples[1].old["Price"]), float(samples[1].new["Price"])) == (2, 2.25)
    outcome = warehouse.load()
    assert moved(outcome) == {"read": 3, "created": 1, "updated": 1, "unchanged": 1}
    assert warehouse.rows() == [(1, 1.5, None), (2, 2.25, None), (3, 3, "new")]
    assert outcome.warnings == ["t has new columns now: added."]


def test_a_scope_replaces_only_its_own_rows(warehouse):
    for origin, rows in (("erp", "n\n1\n2\n"), ("o''b", "n\n3\n"), ("erp", "n\n4\n")):
        warehouse.model(f"scope: {{origin: '{origin}'}}")
        outcome = warehouse.load(rows=rows)
    assert (moved(outcome), outcome.entities) == ({"read": 1, "created": 1, "deleted": 2}, 1)
    assert warehouse.rows() == [("3", "o'b"), ("4", "erp")]


def test_a_scope_is_part_of_the_key(warehouse):
    for origin in ("erp", "crm"):
        warehouse.model(f"key: n, scope: {{origin: {origin}}}")
        warehouse.load(rows=f"n,name\n1,from {origin}\n")
    assert warehouse.rows("name") == [("from crm",), ("from erp",)]


def test_an_empty_source_removes_rows_only_if_it_may(warehouse):
    warehouse.model("scope: {origin: erp}")
    warehouse.write(rows="n\n1\n")
    for step in (warehouse.plan, warehouse.write):
        with pytest.raises(Refused, match=r"^rows has no rows, .* `on_empty: replace`"):
            step(rows="n\n")
    warehouse.model("scope: {origin: crm}")  # It has none to lose.
    assert (moved(warehouse.write()), warehouse.rows()) == ({}, [("1", "erp")])
    warehouse.model("scope: {origin: erp}, on_empty: replace")
    assert (moved(warehouse.write()), warehouse.rows()) == ({"deleted": 1}, [])


def test_nanoseconds_are_cut_only_if_they_may(warehouse):
    source = "columns: {at: datetime, utc: datetime, t: time, offset: time, took: duration}"
    fine = ["2024-03-01T10:00:00.0000001", "2024-03-01T10:00:00.0000001Z", "10:00:00.0000001", "10:00:00.0000001Z"]
    lines = [f"{n},{',' * n}{value}{',' * (4 - n)}" for n, value in enumerate([*fine, "PT0.0000001S"])]
    lines.append("5,2024-03-01T10:00:00.123456000,2024-03-01T10:00:00.123456+02:00,,,PT100H0.123456S")
    warehouse.model("", source, rows="\n".join(["n,at,utc,t,offset,took", *lines]))
    with pytest.raises(Refused, match=r"rows.csv:2: at has nanoseconds.* `cut_nanoseconds: true`") as raised:
        warehouse.write()
    refused = "".join(row["n"] for row in Project.rejects(raised.value.outcome))
    assert refused == ("01234" if warehouse.kind == "postgres" else "012")  # The others keep the last two as text.
    warehouse.model("cut_nanoseconds: true", source)
    assert moved(warehouse.write()) == {"read": 6, "created": 6}
    assert str(warehouse.rows("n, at")[0][1]) == "2024-03-01 10:00:00"


@pytest.mark.parametrize("key", ["", "key: n"])
def test_a_not_null_column_that_gets_no_value_is_named_with_its_rows(warehouse, key):
    serial = {"sqlite": "INTEGER NOT NULL", "postgres": "SERIAL", "mysql": "INTEGER AUTO_INCREMENT"}[warehouse.kind]
    columns = f"id {serial} PRIMARY KEY, n VARCHAR(9), name TEXT NOT NULL, size INTEGER NOT NULL DEFAULT 1"
    warehouse.run(f"CREATE TABLE t ({columns})", "INSERT INTO t (n, name) VALUES ('1', 'old')")
    warehouse.model(key or "replace: true")
    for step in (warehouse.plan, warehouse.write):
        message = r"^The column name of the table t is NOT NULL, and is empty in 1 row:\n  rows.csv:3: name is empty"
        with pytest.raises(Refused, match=message) as raised:
            step(rows="n,name\n2,new\n3,\n")
        assert [row["n"] for row in Project.rejects(raised.value.outcome)] == ["3"]
        with pytest.raises(Refused, match=r"^The column name .* has no default.*\nThis asset wrote nothing.$"):
            step(rows="n\n2\n")
    assert warehouse.rows() == [(1, "1", "old", 1)]
    if key:
        assert moved(warehouse.load(rows="n\n1\n")) == {"read": 1, "unchanged": 1}


def test_odd_names_stay_names(warehouse):
    name = 'a%s "b" `c`; :d %(e)s?\''
    warehouse.project.write(
        json.dumps(
            {
                "databases": {"wh": {"url_env": "WAREHOUSE_URL"}},
                "sources": {"rows": {"csv": "rows.csv"}},
                "outputs": {"t": {"source": "rows", "to_table": f"wh.{name}", "key": {name: "n"}}},
            }
        )
    )
    warehouse.load(rows="n,select\n1,a\n")
    assert moved(warehouse.load(rows="n,select,100%\n1,b,\n2,b,\n")) == {"read": 2, "created": 1, "updated": 1}
    with warehouse.engine.connect() as connection:
        assert list(connection.execute(sa.select("*").select_from(sa.table(name))).keys()) == [name, "select", "100%"]
    back = {"sources": {"odd": {"table": f"wh.{name}"}}, "outputs": {"t": {"source": "odd", "to_table": "wh.t"}}}
    warehouse.project.write(json.dumps({"databases": {"wh": {"url_env": "WAREHOUSE_URL"}}} | back))
    warehouse.write()
    assert warehouse.rows() == [("1", "b", None), ("2", "b", None)]


def test_what_the_database_would_change_without_a_word_is_refused(warehouse):
    warehouse.run("CREATE TABLE t (n INTEGER)")
    warehouse.model("", "columns: {n: float}")
    with pytest.raises(GraphEtlError, match="n is a float, and would lose a part"):
        warehouse.load(rows="n\n1.5\n")
    warehouse.run("DROP TABLE t")
    load = partial(warehouse.load, rows="n,s\nNaN,a\n1,a\0b\n")
    with pytest.raises(Refused, match=":3: s has a NUL" if warehouse.kind == "postgres" else ":2: n is NaN"):
        load()
    assert warehouse.tables() == []


@pytest.mark.parametrize("warehouse", ["mysql"], indirect=True)
def test_mysql_tables_that_would_lose_rows_are_refused(warehouse):
    warehouse.model("key: id", rows="id,name\na,1\nA,2\n")
    warehouse.run(
        "CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, name TEXT) ENGINE MyISAM", "INSERT INTO t VALUES ('a', 0)"
    )
    with pytest.raises(GraphEtlError, match="MyISAM, which has no transactions"):
        warehouse.load()
    warehouse.run("ALTER TABLE t ENGINE InnoDB")
    with pytest.raises(GraphEtlError, match="one row of the table t, which reads them as id 'a' and id 'A'"):
        warehouse.load()
    assert warehouse.rows() == [("a", "0")]


@pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)
def test_a_postgres_schema_is_used_and_a_name_is_not_cut(warehouse):
    warehouse.run("CREATE SCHEMA mart")
    warehouse.model("key: n", rows="n\n1\n")
    warehouse.project.write(warehouse.project.path.read_text().replace("wh.t", "wh.mart.t"))
    warehouse.load()
    warehouse.load(rows="n\n2\n")
    assert warehouse.rows(table="mart.t") == [("1",), ("2",)]
    with pytest.raises(GraphEtlError, match="over the database's 63 bytes"):
        warehouse.load(rows=f"n,{'é' * 32}\n1,1\n")


def test_an_existing_table_changes_no_text_and_no_second_row(warehouse):
    warehouse.run("CREATE TABLE t (id VARCHAR(9), zip INTEGER)", "INSERT INTO t VALUES ('7', 1), ('7', 2)")
    warehouse.model("key: id", rows="id,zip\n1,01234\n")
    with pytest.raises(GraphEtlError, match="zip is text such as '01234'"):
        warehouse.load()
    with pytest.raises(GraphEtlError, match="several rows with id '7'"):
        warehouse.load(rows="id,zip\n7,3\n")
    warehouse.load(rows="id,zip\n1,1234\n")
    assert sorted(warehouse.rows()) == [("1", 1234), ("7", 1), ("7", 2)]
