import json
from pathlib import Path

import pytest

from graph_etl_tests.project import moved

TRANSFORMS = """
import json

def noted(frame):
    with open("given.jsonl", "a") as file:
        file.write(json.dumps([f"{key}{v}" for key, v in zip(frame["id"], frame["v"])]) + "\\n")
    return frame

def in_parts(frame):
    return noted(frame).assign(part=[[1, 2]] * len(frame)).explode("part")

def shifted(frame):
    return noted(frame).assign(v=frame["v"].astype(int) + 1)

def merged(frame):
    return noted(frame).assign(id="z")
"""
ROWS = "id,v,day,x,y\na,1,2024-01-01,old,\nb,2,2024-01-01,,\nc,3,2024-01-02,,\nd,4,2024-01-02,,\n"
TYPES = "{v: integer, day: date}"
NEW = "a,9,2024-01-02,,new\n"


def model(call="noted", origin="csv: t.csv", key="id", more=""):
    return f"""
        databases: {{db: "sqlite:///db.db"}}
        sources:
          t: {{{origin}, transform: {{call: "noting:{call}", batches: true}}, cursor: v, columns: {TYPES}}}
          u: {{csv: u.csv, cursor: v, columns: {{v: integer}}}}
        nodes:
          P: [{{source: t, key: {key}, properties: [x, y]}}, {more}]
    """


def save(project, rows):
    header, *lines = rows.splitlines(keepends=True)
    days = {f"t{day}": header + "".join(line for line in lines if day in line) for day in ("2024-01-01", "2024-01-02")}
    values = ", ".join(str(tuple(line.strip().split(","))).replace("''", "NULL") for line in lines)
    project.write(t=rows, **days).sqlite(
        f"DROP TABLE IF EXISTS t; CREATE TABLE t (id, v INTEGER, day, x, y); INSERT INTO t VALUES {values}"
    )


def given(project):
    """The rows that one load hands to the transform, each as its id and its cursor, and the load's counts."""
    Path("noting.py").write_text(TRANSFORMS)
    Path("given.jsonl").write_text("")
    counts = moved(project.load()["P"])
    return [row for line in Path("given.jsonl").read_text().splitlines() for row in json.loads(line)], counts


DAYS = "partition: {every: day, start: 2024-01-01, end: 2024-01-03, column: day}"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"origin": "table: db.t"},
        {"origin": f"csv: t.csv, {DAYS}"},
        {"origin": f"csv: 't{{partition}}.csv', {DAYS}"},
        {"call": "in_parts", "key": "[{whole: id}, part]"},
    ],
    ids=["file", "table", "partitions", "a file for each partition", "part of the key"],
)
def test_a_transform_gets_all_rows_of_the_changed_keys_once_and_no_others(latest_project, settings):
    project, copies = latest_project.write(model(**settings)), 1 + ("key" in settings)
    save(project, ROWS)
    assert given(project)[0] == ["a1", "b2", "c3", "d4"]
    assert given(project) == (["d4"], {"read": copies, "unchanged": copies})
    save(project, ROWS + NEW)
    assert given(project) == (["a1", "d4", "a9"], {"read": 2 * copies, "unchanged": copies, "updated": copies})
    incremental = project.snapshot()
    project.load(full=True)
    assert project.snapshot() == incremental


@pytest.mark.parametrize("call", ["shifted", "merged"])
def test_a_transform_that_alters_the_cursor_or_the_key_gets_all_rows(latest_project, call):
    project = latest_project.write(model(call))
    save(project, ROWS)
    given(project)
    save(project, f"{ROWS}e,4,2024-01-02,,late\nf,9,2024-01-02,,\n")
    assert given(project)[0][-6:] == ["a1", "b2", "c3", "d4", "e4", "f9"]
    assert [node["y"] for node in project.nodes("P") if "y" in node] == ["late"]


def test_a_key_that_another_source_changed_is_asked_for(latest_project):
    project = latest_project.write(model(more="{source: u, key: id, properties: x}"), u="id,v,x\na,1,theirs\n")
    save(project, ROWS)
    given(project)
    project.write(u="id,v,x\na,2,\n")
    assert set(given(project)[0]) == {"a1", "d4"}
    assert project.nodes("P")[0] == {"id": "a", "x": "old"}
    project.write(u="id,v,x\nonly theirs,3,x\n").load()
    assert len(set(given(project)[0])) < 3
