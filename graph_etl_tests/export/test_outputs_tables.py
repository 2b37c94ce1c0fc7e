"""Outputs into real PostgreSQL, MySQL and SQLite. None of these needs a graph."""

import datetime as dt
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations

import pytest
import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.load.outcome import Refused
from graph_etl_tests.export.outputs import write_outputs
from graph_etl_tests.project import Project, moved


class Warehouse:
    def __init__(self, kind, url, folder):
        self.kind, self.project = kind, Project(folder, None)
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)

    def model(self, outputs, source="", **tables):
        self.project.write(
            "databases: {wh: {url_env: WAREHOUSE_URL}}\n"
            f"sources: {{rows: {{csv: rows.csv, {source}}}}}\n"
            f"outputs: {{t: {{source: rows, to_table: wh.t, {outputs}}}}}",
            **tables,
        )

    def load(self, partitions=None, listener=None, full=False, **tables):
        """Every load is planned first: that changes nothing, and gives the load's counts."""
        before = self.contents()
        planned = self.plan(partitions, full, **tables)
        assert self.contents() == before
        outcome = self.write(partitions, listener, full)
        assert (planned.counts, planned.counts_by_partition) == (outcome.counts, outcome.counts_by_partition)
        return outcome

    def plan(self, partitions=None, full=False, **tables):
        return write_outputs(self.project.write(**tables), partitions, step="plan", full=full)["t"]

    def write(self, partitions=None, listener=None, full=False, **tables):
        return write_outputs(self.project.write(**tables), partitions, listener, full=full)["t"]

    def contents(self):
        with self.engine.connect() as connection:
            names = sa.inspect(connection).get_table_names()
            return {name: connection.execute(sa.select("*").select_from(sa.table(name))).all() for name in names}

    def run(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def rows(self, columns="*", table="t"):
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(f"SELECT {columns} FROM {table} ORDER BY 1")]

    def tables(self):
        return sa.inspect(self.engine).get_table_names()


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def warehouse(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path}/warehouse.db"
    else:
        url = request.getfixturevalue(request.param)(f"outputs_{uuid.uuid4().hex}")
    monkeypatch.setenv("WAREHOUSE_URL", url)
    return Warehouse(request.param, url, tmp_path)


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


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("date", ["2024-03-01", "2024-03-02", "2024-03-03"]),
        ("datetime", ["2024-03-01T23:59:59.5Z", "2024-03-01T22:00-02:00", "2024-03-03T00:00Z"]),
    ],
)
def test_a_partition_is_overwritten_and_its_neighbours_stay(warehouse, kind, values):
    partition = "{every: day, start: 2024-03-01, end: 2024-03-04, column: at}"
    warehouse.model("", f"columns: {{at: {kind}}}, partition: {partition}")
    warehouse.load(rows="name,at\n" + "".join(f"old{n},{at}\n" for n, at in enumerate(values)))
    outcome = warehouse.load(
        ["2024-03-02"], rows="name,at\n" + "".join(f"new{n},{at}\n" for n, at in enumerate(values))
    )
    assert warehouse.rows("name") == [("new1",), ("old0",), ("old2",)]
    assert outcome.counts_by_partition["2024-03-02"]["deleted"] == 1
    warehouse.load(["2024-03-01", "2024-03-03"], rows=f"name,at\nother,{values[1]}\n")
    assert warehouse.rows("name") == [("new1",)]
    with pytest.raises(Refused, match="rows has no rows"):
        warehouse.write(rows="name,at\n")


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


MONTHS = "partition: {values: [jan, feb, mar], column: month}"
BY_MONTH = "id,month,v\n1,jan,a\n1,feb,b\n1,mar,c\n2,jan,a\n2,feb,\n3,jan,a\n4,mar,c\n"
LATEST = [("1", "mar", "c"), ("2", "feb", None), ("3", "jan", "a"), ("4", "mar", "c")]


def test_backfills_in_any_order_end_in_the_table_of_one_load(warehouse):
    warehouse.model("key: id", MONTHS, rows=BY_MONTH)
    assert (moved(warehouse.write()), warehouse.rows()) == ({"read": 7, "created": 4, "duplicates": 3}, LATEST)
    orders = list(permutations(["jan", "feb", "mar"]))
    for order in orders if warehouse.kind == "sqlite" else orders[-1:]:
        warehouse.run("DROP TABLE t")
        for month in order:
            warehouse.write([month])
        assert warehouse.rows() == LATEST, order
    outcome = warehouse.load(["jan"], rows=BY_MONTH.replace("jan,a", "jan,mended"))
    assert moved(outcome) == {"read": 3, "updated": 1, "unchanged": 2}
    assert outcome.counts_by_partition == {"jan": outcome.counts}
    assert warehouse.rows() == [*LATEST[:2], ("3", "jan", "mended"), LATEST[3]]


@pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)
def test_which_partitions_a_backfill_gives_way_to(warehouse):
    def meanwhile(step):
        if step.phase == "writing" and not others:
            others.append(warehouse.write(["mar"]))

    others = []
    warehouse.model("key: id", MONTHS, rows=BY_MONTH)
    warehouse.write(["jan"])
    warehouse.write(["feb"])
    assert warehouse.rows()[0] == ("1", "feb", "b")  # Not to one that is yet to be loaded.
    warehouse.write(["jan"], listener=meanwhile)
    assert warehouse.rows() == LATEST
    warehouse.run("DROP TABLE _graph_etl_marks")  # As in a table that an earlier version wrote.
    for month in ("jan", "feb"):
        warehouse.write([month])
        assert warehouse.rows() == LATEST
    with pytest.raises(Refused, match="id '3' is the key of several rows"):
        warehouse.write(rows=BY_MONTH + "3,jan,b\n")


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


@pytest.mark.parametrize("warehouse", ["postgres", "mysql"], indirect=True)
def test_a_write_waits_no_longer_than_the_databases_timeout(warehouse):
    warehouse.model("", rows="n\n1\n")
    warehouse.write()
    warehouse.project.write(warehouse.project.path.read_text().replace("WAREHOUSE_URL", "WAREHOUSE_URL, timeout: 1"))
    with warehouse.engine.connect() as other:
        other.exec_driver_sql("LOCK TABLE t" + " WRITE" * (warehouse.kind == "mysql"))
        with pytest.raises(GraphEtlError, match="raise its `timeout`"):
            warehouse.write(rows="n\n2\n")
    assert warehouse.rows() == [("1",)]


@pytest.mark.parametrize("scheme", ["values: ['2024-03-01', '2024-03-02']", "every: day, start: 2024-03-01"])
def test_a_partition_whose_file_is_absent_keeps_its_rows(warehouse, scheme):
    model = f"""
        databases: {{wh: {{url_env: WAREHOUSE_URL}}}}
        sources: {{rows: {{csv: "{{partition}}.csv", partition: {{{scheme}}}}}}}
        outputs: {{t: {{source: rows, to_table: wh.t}}}}
    """
    warehouse.project.write(model)
    warehouse.load(**{"2024-03-01": "n\n1\n", "2024-03-02": "n\n2\n"})
    (warehouse.project.folder / "2024-03-01.csv").unlink()
    warehouse.load(**{"2024-03-02": "n\n3\n"})
    assert warehouse.rows("n, partition_key") == [("1", "2024-03-01"), ("3", "2024-03-02")]


@pytest.mark.parametrize("key", ["", "key: n"])
def test_readers_see_the_old_rows_until_all_the_new_are_there(warehouse, key):
    warehouse.model(key)
    seen = []

    def look(step):
        if step.phase == "writing" and step.done:
            seen.append(warehouse.rows() if "t" in warehouse.tables() else None)

    warehouse.load(listener=look, rows="n,name\n1,old\n")
    warehouse.load(listener=look, rows="n,name\n1,new\n2,new\n")
    assert seen == [None, [("1", "old")]]
    assert warehouse.rows() == [("1", "new"), ("2", "new")]


def test_a_write_that_stops_halfway_leaves_no_trace(warehouse):
    def interrupt(step):
        if step.phase == "writing" and step.done:
            raise KeyboardInterrupt

    warehouse.model("", rows="n\n1\n")
    with pytest.raises(KeyboardInterrupt):
        warehouse.load(listener=interrupt)
    assert warehouse.tables() == []
    warehouse.run("CREATE TABLE t (n VARCHAR(9) CHECK (n <> '3'))", "INSERT INTO t VALUES ('1')")
    with pytest.raises(GraphEtlError, match=r"(?i)The database wh failed: .*check"):
        warehouse.load(rows="n\n2\n3\n")
    assert warehouse.rows() == [("1",)]


@pytest.mark.parametrize("key", ["", "key: n"])
def test_a_not_null_column_that_gets_no_value_is_named_with_its_rows(warehouse, key):
    serial = {"sqlite": "INTEGER NOT NULL", "postgres": "SERIAL", "mysql": "INTEGER AUTO_INCREMENT"}[warehouse.kind]
    columns = f"id {serial} PRIMARY KEY, n VARCHAR(9), name TEXT NOT NULL, size INTEGER NOT NULL DEFAULT 1"
    warehouse.run(f"CREATE TABLE t ({columns})", "INSERT INTO t (n, name) VALUES ('1', 'old')")
    warehouse.model(key)
    for step in (warehouse.plan, warehouse.write):
        message = r"^The column name of the table t is NOT NULL, and is empty in 1 row:\n  rows.csv:3: name is empty"
        with pytest.raises(Refused, match=message) as raised:
            step(rows="n,name\n2,new\n3,\n")
        assert [row["n"] for row in Project.rejects(raised.value.outcome)] == ["3"]
        with pytest.raises(Refused, match=r"^The column name .* has no default.*\nNothing was written.$"):
            step(rows="n\n2\n")
    assert warehouse.rows() == [(1, "1", "old", 1)]
    if key:
        assert moved(warehouse.load(rows="n\n1\n")) == {"read": 1, "unchanged": 1}


def test_an_upsert_follows_its_cursor_while_the_table_keeps_its_rows(warehouse):
    source = "columns: {at: date}, cursor: {column: at, lag: 1d}"
    warehouse.model("key: n", source, rows="n,at,name\n1,2024-03-01,a\n2,2024-03-04,b\n3,2024-03-05,c\n")
    assert moved(warehouse.load()) == {"read": 3, "created": 3}
    outcome = warehouse.load(rows="n,at,name\n1,2024-03-01,late\n2,2024-03-04,late\n4,2024-03-09,d\n")
    assert moved(outcome) == {"read": 2, "updated": 1, "created": 1}
    assert moved(warehouse.load()) == {"read": 1, "unchanged": 1}
    assert moved(warehouse.load(full=True)) == {"read": 3, "updated": 1, "unchanged": 2}
    warehouse.run("DELETE FROM t WHERE n = '1'")
    assert moved(warehouse.load()) == {"read": 3, "created": 1, "unchanged": 2}
    warehouse.model("key: n, columns: {title: name}", source)
    assert moved(warehouse.load()) == {"read": 3, "updated": 3}
    warehouse.run("DROP TABLE t")
    assert moved(warehouse.load()) == {"read": 3, "created": 3}
    warehouse.model("", source)  # Without a key the rows are replaced, which takes them all.
    assert moved(warehouse.load()) == moved(warehouse.load()) == {"read": 3, "created": 3, "deleted": 3}


def test_a_mark_moves_only_with_its_rows(warehouse):
    warehouse.run("CREATE TABLE t (n INTEGER, name TEXT NOT NULL)")
    warehouse.model("key: n", "columns: {n: integer}, cursor: n")
    warehouse.write(rows="n,name\n1,a\n2,b\n")
    with pytest.raises(Refused):
        warehouse.write(rows="n,name\n1,a\n3,c\n4,\n")
    assert moved(warehouse.write(rows="n,name\n1,a\n3,c\n4,d\n")) == {"read": 2, "created": 2}
    with pytest.raises(GraphEtlError, match="lost rows during the run"):
        warehouse.write(listener=lambda step: step.phase == "writing" and warehouse.run("DELETE FROM t"))
    assert moved(warehouse.write()) == {"read": 3, "created": 3}


@pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)
def test_a_user_who_may_create_no_table_for_marks_reads_everything(warehouse, monkeypatch):
    warehouse.run("CREATE TABLE t (n INTEGER)", "CREATE USER narrow PASSWORD 'x'", "GRANT ALL ON t TO narrow")
    url = warehouse.engine.url.set(username="narrow", password="x")
    monkeypatch.setenv("WAREHOUSE_URL", url.render_as_string(hide_password=False))
    warehouse.model("key: n", "columns: {n: integer}, cursor: n", rows="n\n1\n2\n")
    assert "may create _graph_etl_marks" in warehouse.load().warnings[0]
    assert moved(warehouse.load()) == {"read": 2, "unchanged": 2}


def test_runs_at_the_same_time_leave_each_row_once(warehouse):
    warehouse.model("", rows="n\n" + "".join(f"{n}\n" for n in range(2000)))
    with ThreadPoolExecutor(4) as threads:
        outcomes = list(threads.map(lambda _: warehouse.write(), range(4)))
    assert sorted(each.counts["deleted"] for each in outcomes) == [0, 2000, 2000, 2000]
    assert len(warehouse.rows()) == 2000


def test_the_wait_for_another_run_ends(warehouse, monkeypatch):
    def meanwhile(step):
        if step.phase == "writing" and step.done:
            with pytest.raises(GraphEtlError, match=r"Another run is still writing t\. .* longer than 1 s"):
                warehouse.write()
            waits.append(step)

    waits = []
    monkeypatch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
    warehouse.model("", rows="n\n1\n")
    warehouse.write(listener=meanwhile)
    assert waits and warehouse.rows() == [("1",)]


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
