from itertools import permutations

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved, wipe

DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]


def model(path="t.csv", node="properties: [v, day]", partition="every: day, start: 2024-01-01, end: 2024-01-04"):
    return f"""
        sources:
          t: {{csv: '{path}', columns: {{day: date, n: integer}}, partition: {{{partition}, column: day}}}}
          qs: {{csv: qs.csv}}
        nodes:
          P: {{source: t, key: id, {node}}}
          Q: {{source: qs, key: {{id: q}}}}
        relationships:
          R: {{source: t, from: P, to: Q, cardinality: many-to-one}}
    """


ROWS = """id,day,v,q,n
1,2024-01-01,a,x,1
1,2024-01-02,b,y,3
1,2024-01-03,c,,2
2,2024-01-01,a,x,1
2,2024-01-02,,y,1
3,2024-01-02,a,x,1
"""


@pytest.fixture
def days(latest_project):
    return latest_project.write(model(), t=ROWS, qs="q\nx\ny\n")


def test_each_partition_has_its_own_counts_and_rows_in_none_are_counted(days):
    days.write(t=ROWS + "4,2023-12-31,a,x,1\n5,,a,x,1\n6,2024-01-03,a,x,oops\n")
    outcome = days.load("P", partitions=DAYS[:2])["P"]
    assert moved(outcome) == {"read": 7, "created": 3, "duplicates": 2, "filtered": 2}
    assert {day: (counts["read"], counts["created"]) for day, counts in outcome.counts_by_partition.items()} == {
        DAYS[0]: (2, 0),
        DAYS[1]: (3, 3),
    }
    assert outcome.warnings == ["t has 2 rows in no partition, counted as filtered."]
    listed = [(row["line"], row["id"], row["reason"]) for row in days.rejects(outcome)]
    assert listed == [("8", "4", "day puts the row in no partition."), ("9", "5", "day puts the row in no partition.")]
    with pytest.raises(Refused, match="oops"):
        days.load("P", partitions=DAYS[2:])


@pytest.mark.parametrize("source", ["csv: t.csv, columns: {d: date}", "table: db.t"])
def test_of_many_rows_in_no_partition_some_are_listed_and_all_are_counted(latest_project, source):
    rows = [*((n, "2020-01-01") for n in range(1200)), ("none", ""), ("in", DAYS[0])]
    values = ", ".join(f"('{key}', nullif('{day}', ''))" for key, day in rows)
    latest_project.sqlite(f"CREATE TABLE t (id TEXT, d DATE); INSERT INTO t VALUES {values}")
    model = f"""
        databases: {{db: 'sqlite:///db.db'}}
        sources: {{t: {{{source}, partition: {{every: day, start: 2024-01-01, end: 2024-01-04, column: d}}}}}}
        nodes: {{P: {{source: t, key: id}}}}
    """
    outcome = latest_project.write(model, t="id,d\n" + "".join(f"{key},{day}\n" for key, day in rows)).load()["P"]
    assert moved(outcome) == {"read": 1202, "created": 1, "filtered": 1201}
    assert outcome.warnings[0].endswith(
        "1,201 rows in no partition, counted as filtered. The rejects file lists 1,000 of them."
    )
    listed = {row["id"]: row["d"] for row in latest_project.rejects(outcome)}
    assert (len(listed), listed["none"], listed["0"]) == (1000, "", "2020-01-01")


@pytest.mark.parametrize(
    ("node", "first"),
    [
        ("properties: v", {"id": "1", "v": "c"}),
        ("properties: v, on_conflict: {latest: n}", {"id": "1", "v": "b"}),
        ("properties: [v, n], on_conflict: {latest: n}", {"id": "1", "v": "b", "n": 3}),
    ],
)
def test_backfills_in_any_order_end_in_the_graph_of_one_load(days, node, first):
    days.write(model(node=node), t=ROWS.replace("2,2024-01-02,,y,1", "2,2024-01-02,,y,2")).load()
    assert (days.nodes("P")[0], days.edges("R")) == (first, [("2", "y"), ("3", "x")])
    whole = days.snapshot()
    for order in list(permutations(DAYS))[2::3] if "latest" in node else permutations(DAYS):
        wipe(days.graph, schema=False)
        for day in order:
            days.load(partitions=[day])
        assert days.snapshot() == whole, order
    assert [outcome.counters for outcome in days.load(partitions=DAYS[:1]).values()] == [{}, {}, {}]


def test_a_partition_is_overwritten_and_one_without_a_file_is_left_alone(days):
    head = "id,day,v,q,n\n"
    files = {
        f"t{DAYS[0]}": f"{head}1,{DAYS[0]},a,x,1\n2,{DAYS[0]},a,x,1\n",
        f"t{DAYS[1]}": f"{head}3,{DAYS[1]},a,x,1\n",
    }
    days.write(model("t{partition}.csv", "properties: day, delete: missing, max_delete: 50%"), **files).load()
    (days.folder / f"t{DAYS[1]}.csv").unlink()
    outcome = days.write(**{f"t{DAYS[0]}": f"{head}1,{DAYS[0]},a,x,1\n"}).load("P")["P"]
    assert outcome.counts_by_partition[DAYS[0]]["deleted"] == 1
    assert [node["id"] for node in days.nodes("P")] == ["1", "3"]
    with pytest.raises(GraphEtlError, match=f"t{DAYS[1]}.csv"):
        days.load("P", partitions=[DAYS[1]])
    with pytest.raises(Refused, match="day lies outside the partition that its file is for"):
        days.write(**{f"t{DAYS[0]}": f"{head}1,{DAYS[2]},a,x,1\n"}).load("P")


@pytest.mark.parametrize(
    ("partition", "key", "loaded"),
    [
        ("every: hour, start: 2024-01-31T22:00, end: 2024-02-09", "2024-01-31-23:00", "1"),
        ("every: week, start: 2024-01-25", "2024-02-01", "23"),
        ("every: month, start: 2023-12-01", "2024-02-01", "234"),
    ],
)
def test_periods_are_in_utc(latest_project, partition, key, loaded):
    rows = "id,at\n1,2024-02-01T00:30+01:00\n2,2024-02-01T00:00Z\n3,2024-02-07T23:59:59Z\n4,2024-02-08T00:00Z\n"
    source = f"{{csv: t.csv, columns: {{at: datetime}}, partition: {{{partition}, column: at}}}}"
    latest_project.write(f"{{sources: {{t: {source}}}, nodes: {{P: {{source: t, key: id}}}}}}", t=rows)
    latest_project.load(partitions=[key])
    assert "".join(node["id"] for node in latest_project.nodes("P")) == loaded


def test_listed_values_and_a_backfill_that_leaves_the_mark(latest_project):
    latest_project.sqlite(
        "CREATE TABLE t (id INTEGER, region TEXT); INSERT INTO t VALUES (1, 'east'), (2, 'o''west'), (0, 'north')"
    )
    latest_project.write("""
        databases: {db: 'sqlite:///db.db'}
        sources: {t: {table: db.t, cursor: id, partition: {values: [east, "o'west"], column: region}}}
        nodes: {P: {source: t, key: id}}
    """)
    outcome = latest_project.load(partitions=["o'west"])["P"]
    assert (moved(outcome), outcome.marks) == ({"read": 2, "created": 1, "filtered": 1}, {})
    assert [mark.value for mark in latest_project.load()["P"].marks.values()] == [2]
    assert latest_project.nodes("P") == [{"id": 1}, {"id": 2}]


@pytest.mark.parametrize("source", ["csv: t.csv, columns: {d: date}", "table: db.t"])
def test_a_key_that_another_partition_or_none_holds_is_not_missing(latest_project, source):
    def rows(*pairs):
        latest_project.write(t="id,d\n" + "".join(f"{key},{day}\n" for key, day in pairs))
        values = ", ".join(f"('{key}', nullif('{day}', ''))" for key, day in pairs)
        latest_project.sqlite(
            f"DROP TABLE IF EXISTS t; CREATE TABLE t (id TEXT, d DATE); INSERT INTO t VALUES {values}"
        )

    latest_project.write(f"""
        databases: {{db: 'sqlite:///db.db'}}
        sources: {{t: {{{source}, partition: {{every: day, start: 2024-01-01, end: 2024-01-04, column: d}}}}}}
        nodes: {{P: {{source: t, key: id, properties: d, delete: missing, max_delete: 1}}}}
    """)
    rows(*((key, DAYS[2]) for key in range(1, 6)))
    latest_project.load()
    rows((1, DAYS[0]), (2, ""), (3, "2020-01-01"), (4, DAYS[2]))
    assert latest_project.load(partitions=DAYS[2:])["P"].counts["deleted"] == 1
    latest_project.load()
    assert [node["id"] for node in latest_project.nodes("P")] == list("1234")
