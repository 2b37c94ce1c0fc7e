"""Quotes, markup, formulas and paths in every name and value stay text, wherever they go."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from dagster import TableSchema
from markdown_it import MarkdownIt

from graph_etl import build_definitions
from graph_etl.cli import main
from graph_etl.export.run import export_graph
from graph_etl.graph.names import quote

ODD = "=a(1)'\"`\\u0060```<img src=x>[l](u)*b*;--%s$x{y}:z|\\"
LABEL, TYPE, COLUMN, VALUE = (f"{ODD}/../{each}" for each in ("label", "type", "column", "value"))
KEY, FILE, SOURCE, TABLE = f"../{ODD}", f"{ODD}.csv", f"{ODD}source", f"{ODD}table"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def write_rows(path, *lines):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(lines)


def call(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, color=True)


def only_in_code(markdown):
    """Whether the odd text is there, and nothing but code holds any of it."""
    tokens = [each for block in MARKDOWN.parse(markdown) for each in block.children or [block]]
    others = [each for each in tokens if each.type not in ("code_inline", "fence")]
    is_plain = all(each.type.startswith(("text", "paragraph")) and "img" not in each.content for each in others)
    return is_plain and any("<img src=x>" in each.content for each in tokens)


@pytest.fixture
def odd_project(latest_project):
    write_rows(FILE, [COLUMN, "part", "n"], [VALUE, KEY, 1], [f"@{VALUE}", KEY, VALUE])
    source = {"csv": FILE, "columns": {"n": "integer"}, "on_invalid": "skip"}
    mapping = {"source": SOURCE, "key": COLUMN, "where": {COLUMN: {"not": ODD}}, "scope": {TYPE: VALUE}}
    model = {
        "name": ODD,
        "databases": {"db": "sqlite:///db.db"},
        "sources": {SOURCE: source | {"partition": {"values": [KEY], "column": "part"}}},
        "nodes": {LABEL: mapping | {"properties": ["n", "part"], "labels": [{"column": COLUMN}], "indexes": [TYPE]}},
        "relationships": {TYPE: {"source": SOURCE, "from": {LABEL: COLUMN}, "to": {LABEL: COLUMN}, "key": COLUMN}},
        "outputs": {
            TABLE: mapping | {"to_table": f"db.{TABLE}"},
            "file": {"source": SOURCE, "to_csv": "out/{partition}.csv"},
        },
    }
    latest_project.path.write_text(json.dumps(model))
    return latest_project


def test_in_cypher_sql_paths_and_spreadsheets(odd_project):
    done = call("load", "--json", "--partition", KEY)
    assert done.exit_code == 0, done.output
    ((node, link),) = odd_project.graph.rows("MATCH (n)-[r]->(n) RETURN n, r")
    assert (set(node.labels), dict(node)) == ({LABEL, VALUE}, {COLUMN: VALUE, TYPE: VALUE, "n": 1, "part": KEY})
    assert (link.type, dict(link)) == (TYPE, {COLUMN: VALUE})
    with closing(sqlite3.connect("db.db")) as database:
        database.row_factory = sqlite3.Row
        (row,) = database.execute('SELECT * FROM "{}"'.format(TABLE.replace('"', '""')))
    assert dict(row) == dict(node)

    (output,) = Path("out").iterdir()
    assert rows(output) == [[f"'{COLUMN}", "part", "n"], [f"'{VALUE}", KEY, "1"]]
    rejects = Path(json.loads(done.stdout)["assets"][f"node/{LABEL}"]["rejects_file"])
    assert rejects.parent.parent == Path("home/rejects").resolve()
    header, refused = rows(rejects)
    assert (header[3], refused[0], refused[3:]) == (f"'{COLUMN}", f"'{FILE}", [f"'@{VALUE}", KEY, f"'{VALUE}"])
    exported = [Path(each.path) for each in export_graph(odd_project.graph, "a::b").files]
    assert {each.parent for each in exported} == {Path("a::b").resolve(), Path("a::b/relationships").resolve()}
    cells = [cell for path in exported for row in rows(path) for cell in row]
    assert f"'{VALUE}" in cells and not any(cell.startswith("=") for cell in cells)


def test_in_the_uis_markdown(odd_project):
    definitions = build_definitions(odd_project.path)
    specs = [each for each in definitions.resolve_all_asset_specs() if each.key.path[1] != "export"]
    assert len(specs) == 7 and [each.description for each in specs if not only_in_code(each.description)] == []
    (job,) = (each for each in definitions.resolve_all_job_defs() if each.name.endswith("_load"))
    events = job.execute_in_process(partition_key=KEY).get_asset_materialization_events()
    values = [value for each in events for value in each.materialization.metadata.values()]
    markdowns = [each.md_str for each in values if hasattr(each, "md_str")]
    assert len(markdowns) == 2 and all(map(only_in_code, markdowns))
    origins = [
        column.description for each in values if isinstance(each.value, TableSchema) for column in each.value.columns
    ]
    assert origins and all(map(only_in_code, filter(None, origins)))


def test_a_name_with_control_characters_is_printable_cypher(graph):
    name = "a\x1b[2J\r\n\x9b`"
    assert quote(name).isprintable()
    assert graph.rows(f"CREATE (n:{quote(name)}) RETURN labels(n)")[0][0] == [name]


def test_in_the_terminal(latest_project):
    steer = "\x1b]0;x\x07\x9b2J"
    write_rows("s.csv", ["id", steer], [steer, 1], [steer, 2])
    nodes = {f"A{steer}": {"source": "s", "key": "id"}, "B": {"source": "s", "key": "id", "properties": "all"}}
    latest_project.write(json.dumps({"sources": {"s": {"csv": "s.csv"}}, "nodes": nodes}))
    for arguments in (["plan"], ["load"], ["runs", "show"], ["export"], ["bulk", "--out", "files"], ["schema"]):
        printed = call(*arguments).output
        assert "]0;x" in printed and not {"\x07", "\x9b"} & set(printed), arguments
