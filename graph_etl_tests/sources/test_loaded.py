"""Sources through the real loader."""

import csv
import datetime as dt
import json
import sqlite3
import time
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from graph_etl_tests.project import moved, wipe
from graph_etl_tests.sources.reading import execute, failure, read

TEXT = st.text(st.characters(codec="utf-8"), min_size=1) | st.sampled_from(["007", "NA", 'a,"b"\r\n', " x ", "#1"])
# Each type's values, and what Parquet and SQL call it.
TYPES = {
    "string": (TEXT, pa.string(), "text"),
    "integer": (st.integers(-(2**63), 2**63 - 1), pa.int64(), "bigint"),
    "float": (st.floats(allow_nan=False, allow_infinity=False).map(lambda x: x + 0.0), pa.float64(), "double"),
    "boolean": (st.booleans(), pa.bool_(), "boolean"),
    "date": (st.dates(), pa.date32(), "date"),
    "time": (st.times(), pa.time64("us"), "time"),
    "datetime": (st.datetimes(), pa.timestamp("us"), "datetime"),
}
ROW = st.tuples(st.none() | st.integers(0, 9), *(st.none() | values for values, *_ in TYPES.values()))
NAMES = ["id", "parent", *TYPES]
COLUMNS = {"id": "integer", "parent": "integer"} | {name: name for name in TYPES}
SOURCES = [
    {"csv": "t.csv", "columns": COLUMNS},
    {"parquet": "t.parquet"},
    {"json": "t.json", "columns": COLUMNS},
    {"table": "db.t"},
]


def write_everywhere(folder, rows):
    kinds = [TYPES[COLUMNS[name]] for name in NAMES]
    schema = pa.schema({name: kind[1] for name, kind in zip(NAMES, kinds, strict=True)})
    pq.write_table(pa.Table.from_pylist([dict(zip(NAMES, row, strict=True)) for row in rows], schema), "t.parquet")
    rows = [[str(value) if isinstance(value, dt.date | dt.time) else value for value in row] for row in rows]
    with (folder / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([NAMES, *rows])
    (folder / "t.json").write_text(json.dumps([dict(zip(NAMES, row, strict=True)) for row in rows]))
    with closing(sqlite3.connect(folder / "db.db")) as database, database:
        columns = ", ".join(f'"{name}" {kind[2]}' for name, kind in zip(NAMES, kinds, strict=True))
        database.executescript(f"PRAGMA synchronous = OFF; DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(NAMES))})", rows)


def test_csv_parquet_json_and_sql_give_the_same_typed_rows(tmp_path):
    @settings(max_examples=50)
    @given(st.lists(ROW, min_size=1, max_size=8))
    def check(rows):
        write_everywhere(tmp_path, [(number, *row) for number, row in enumerate(rows)])
        found = [read(source, url="sqlite:///db.db") for source in SOURCES]
        assert [(each.rows, each.kinds, each.invalid) for each in found] == [(found[0].rows, found[0].kinds, {})] * 4
        for number, name in enumerate(TYPES, 1):
            parse = getattr(getattr(dt, name, None), "fromisoformat", lambda value: value)
            assert [value and parse(value) for value in found[0].column(name)] == [row[number] for row in rows]

    check()


def test_csv_parquet_json_and_sql_give_the_same_graph(latest_project):
    project = latest_project
    graph = {
        "databases": {"db": "sqlite:///db.db"},
        "nodes": {"N": {"source": "s", "key": "id", "properties": list(TYPES)}},
        "relationships": {"IN": {"source": "s", "from": "N", "to": {"N": "parent"}}},
    }

    @settings(max_examples=4)
    @given(st.lists(ROW, min_size=10, max_size=40))
    def check(rows):
        write_everywhere(project.folder, [(number, *row) for number, row in enumerate(rows)])
        results = []
        for source in SOURCES:
            wipe(project.graph, schema=False)
            outcomes = project.write(json.dumps(graph | {"sources": {"s": source}})).load()
            results.append((project.snapshot(), [moved(outcome) for outcome in outcomes.values()]))
        assert results == [results[0]] * len(SOURCES)
        assert [node.get("integer") for node in project.nodes("N")] == [row[2] for row in rows]
        assert project.edges("IN") == [(number, row[0]) for number, row in enumerate(rows) if row[0] is not None]
        assert moved(project.load("N")["N"]) == {"read": len(rows), "unchanged": len(rows)}

    check()


def test_a_big_id_beside_a_null_reaches_the_right_parent(latest_project, postgres):
    big = 9007199254740993
    rows = f"({big}, NULL), ({big - 1}, NULL), (1, {big})"
    execute(url := postgres("parents"), f"CREATE TABLE t (id bigint, parent_id bigint); INSERT INTO t VALUES {rows}")
    outcomes = latest_project.write(f"""
        databases: {{db: "{url}"}}
        nodes: {{N: {{source: db.t, key: id}}}}
        relationships: {{IN: {{source: db.t, from: N, to: {{N: parent_id}}}}}}
    """).load()
    assert latest_project.edges("IN") == [(1, big)]
    assert moved(outcomes["IN"]) == {"read": 3, "created": 1, "no_reference": 2}


def test_text_keys_blanks_dropped_rows_and_the_longest_key(latest_project):
    (latest_project.folder / "clean.py").write_text("def run(frame): return frame[frame['id'] != 'test']")
    model = """
        sources: {s: {csv: t.csv, transform: "clean:run", columns: {kg: float}, on_invalid: skip}}
        nodes: {N: {source: s, key: id, properties: [kg]}}
    """
    longest = "é" * 4000
    outcome = latest_project.write(model, t=f"id, kg\n007,2.5\n7,\ntest,1\n{longest},\n{longest}x,\n").load()["N"]
    assert latest_project.nodes("N") == [{"id": "007", "kg": 2.5}, {"id": "7"}, {"id": longest}]
    assert moved(outcome) == {"read": 5, "created": 3, "filtered": 1, "invalid": 1}
    [reject] = latest_project.rejects(outcome)
    assert (reject["line"], reject["reason"]) == ("6", "id has over 8,000 bytes, too many to index.")


def test_dates_that_mark_deleted_rows_ask_for_their_type(latest_project):
    model = "{sources: {s: {csv: t.csv}}, nodes: {N: {source: s, key: id, delete: {when: gone}}}}"
    message = failure(latest_project.write(model, t="id,gone\n1,\n2,2024-05-01\n").load)
    assert "t.csv:3: gone '2024-05-01' is not a boolean. If it is a date, give the column the type `date`" in message


def test_the_machines_zone_does_not_matter(latest_project, monkeypatch):
    model = "{sources: {s: {csv: t.csv, columns: {at: datetime}}}, nodes: {N: {source: s, key: id, properties: at}}}"
    latest_project.write(model, t="id,at\n1,2024-07-01T08:00Z\n")
    counts = []
    for zone in ("Europe/Berlin", "America/Lima"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            counts.append(moved(latest_project.load()["N"]))
        time.tzset()
    assert counts == [{"read": 1, "created": 1}, {"read": 1, "unchanged": 1}]
    assert latest_project.graph.rows("MATCH (n:N) RETURN toString(n.at)")[0][0] == "2024-07-01T08:00:00Z"
