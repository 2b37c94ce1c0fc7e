"""Partitions and cursors of outputs into tables."""

from itertools import permutations

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved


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
