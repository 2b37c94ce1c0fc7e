"""The manual's examples run, and it names every command, option, variable and key of the model."""

import ast
import doctest
import json
import re
import runpy
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from graph_etl.cli import main
from graph_etl.errors import GraphEtlError
from graph_etl.infer.saving import copy_example
from graph_etl.model.json_schema import json_schema
from graph_etl_tests.project import ROOT, wipe

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
MANUAL = "".join(PAGES.values())
# Those that we set for Java, and a slip of the pen that we refuse.
NO_SETTINGS = {"NEO4J_CONF", "NEO4J_HOME", "NEO4J_URL"}


def blocks(page):
    """Each fenced block's language, the file that it stands for, and its text."""
    return re.findall(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', PAGES[ROOT / page], re.DOTALL | re.MULTILINE)


def examples(language, *pages):
    found = ((page, n, block) for page in pages for n, block in enumerate(blocks(page)))
    return [pytest.param(text, id=f"{page}-{n}") for page, n, (kind, _, text) in found if kind == language]


# The example of LocalNeo4j would launch one more server. The tests under local/ cover its calls.
PYTHON_EXAMPLES = [
    example
    for example in examples("python", "docs/dagster.md", "docs/python-api.md")
    if "LocalNeo4j" not in example.values[0]
]


def run_console(text, graph):
    """Run each `$` line. It must print what follows it, and fail only if that says so."""
    for line, wanted in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
        program, *arguments = shlex.split(line)
        if program.startswith("NEO4J_URI="):  # Our own server, emptied, stands for the other one.
            wipe(graph)
            program, *arguments = arguments
        if program == "cat":
            printed = Path(*arguments).read_text()
        elif program == "sqlite3":  # Python's SQLite stands for the command, which may not be installed.
            with closing(sqlite3.connect(arguments[0])) as database:
                database.executescript(Path(arguments[2]).read_text() if arguments[1] == "<" else arguments[1])
            printed = ""
        else:
            done = CliRunner().invoke(main, arguments, catch_exceptions=False)
            printed = done.output
            assert (program, done.exit_code) == ("graph-etl", int("failed" in wanted)), printed
        is_alike = doctest.OutputChecker().check_output(
            wanted, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        )
        assert is_alike, f"$ {line}\n{printed}"


@pytest.mark.parametrize(
    "page", ["tutorial-csv", "tutorial-sql", "how-to", "changing-the-model", "migrating", "outputs"]
)
def test_a_page_can_be_followed_from_top_to_bottom(latest_graph, latest_neo4j_server, page):
    if page == "outputs":
        copy_example("shop", Path("graph.yaml"))
    for language, file, text in blocks(f"docs/{page}.md"):
        if file:
            for folder in (Path(), latest_neo4j_server.home / "import"):  # The second is for LOAD CSV.
                (folder / file).write_text(text)
        elif language == "cypher":
            answers = [latest_graph.run(statement) for statement in text.strip(";\n").split(";")]
            assert all(each.records or each.summary.counters.contains_updates for each in answers)
        else:
            assert language == "console"
            run_console(text, latest_graph)


@pytest.mark.parametrize(
    "text", examples("yaml", "README.md", "docs/model.md", "docs/incremental-loads.md", "docs/deletes.md")
)
def test_a_model_loads_on_the_shops_data(latest_project, text):
    copy_example("shop", latest_project.path)
    outcomes = latest_project.write(text).load()
    assert all(outcome.counts["created"] or outcome.counts["updated"] for outcome in outcomes.values())


@pytest.mark.parametrize("text", PYTHON_EXAMPLES)
def test_python_runs(latest_project, text):
    copy_example("shop", latest_project.path)
    exec(text, names := {})
    assert names["defs"].resolve_job_def("load") if "defs" in names else latest_project.snapshot()


def table_rows(page, header):
    """The cells of each row in the page's tables whose header starts with this text."""
    tables = [block for block in PAGES[ROOT / page].split("\n\n") if block.startswith(f"| {header} |")]
    assert tables
    return [[cell.strip() for cell in line.split("|")[1:-1]] for table in tables for line in table.splitlines()[2:]]


@pytest.mark.parametrize("row", table_rows("docs/model.md", "On the source"), ids=lambda row: row[0] + row[1])
def test_the_row_that_wins_a_conflict(latest_project, row):
    on_source, on_mapping, email, phone, _ = (cell.strip("`") for cell in row)
    [rows] = [text for language, _, text in blocks("docs/model.md") if language == "csv"]
    model = f"""
        sources: {{people: {{csv: people.csv, columns: {{v: integer}}, {on_source}}}}}
        nodes: {{Person: {{source: people, key: id, properties: [email, phone], {on_mapping}}}}}
    """
    latest_project.write(model, people=rows)
    if email == "fails":
        with pytest.raises(GraphEtlError, match="share a key and disagree"):
            latest_project.load()
    else:
        latest_project.load()
        assert [(node.get("email", "none"), node["phone"]) for node in latest_project.nodes("Person")] == [
            (email, phone)
        ]


def source_strings():
    """Each string in the package's source. An f-string comes with its placeholders."""
    for path in (ROOT / "graph_etl").rglob("*.py"):
        tree = ast.parse(path.read_text())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                yield node.value


def test_every_message_under_troubleshooting_is_in_the_source():
    strings = "\n".join(source_strings())
    cells = " ".join(row[0] for row in table_rows("docs/troubleshooting.md", "Message"))
    messages = re.findall("`(.*?)`", cells)
    patterns = {
        message: ".*".join(re.escape(part.strip()) for part in message.strip("… ").split("…")) for message in messages
    }
    assert messages and [message for message in messages if not re.search(patterns[message], strings)] == []


def test_the_chart_shows_the_table():
    runpy.run_path(ROOT / "scripts/draw_performance.py")["draw"](Path("chart.svg"))
    drawn, shown = (
        re.findall(r">([^<]+)</text>", path.read_text())
        for path in (Path("chart.svg"), ROOT / "docs/images/performance.svg")
    )
    assert "graph-etl" in drawn
    assert drawn == shown, "Run scripts/draw_performance.py."


def commands(command=main, name="graph-etl"):
    yield name, command
    for each in command.list_commands(click.Context(command)) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(click.Context(command), each), f"{name} {each}")


def test_every_command_is_documented_and_each_option_on_one_of_its_pages():
    missing = []
    for name, command in commands():
        pages = "".join(text for text in PAGES.values() if name in text)
        options = [each.opts for each in command.params if isinstance(each, click.Option) and not each.hidden]
        missing += [name] * (not pages)
        missing += [f"{name} {each[0]}" for each in options if not re.search(rf"({'|'.join(each)})(?![\w-])", pages)]
    assert missing == []


def test_every_variable_is_documented():
    sources = [path.read_text() for path in (ROOT / "graph_etl").rglob("*.py")]
    names = {each for each in source_strings() if re.fullmatch(r"(GRAPH_ETL|NEO4J)_\w+", each)}
    names.update(re.findall(r'(?:environ\.get\(|environ\[|getenv\()"(\w+)"', "".join(sources)))
    assert {"GRAPH_ETL_WRITERS", "LOG_FILE"} <= names
    assert sorted(name for name in names - NO_SETTINGS if f"`{name}" not in MANUAL) == []


def test_every_key_is_documented():
    keys = set()
    json.loads(
        json_schema(), object_hook=lambda part: keys.update(part["properties"] if "title" in part else ()) or part
    )
    assert {"nodes", "to_table", "headers_env", "max_delete"} <= keys
    spans = " ".join(re.findall(r"`[^`\n]+`", MANUAL))
    assert [key for key in sorted(keys) if not re.search(rf"(`|\{{|, ){key}[`:,}}]", spans)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    others = [ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"]
    pages = PAGES | {page: page.read_text() for page in others}
    links = [
        (page.parent / path if path else page, anchor)
        for page, text in pages.items()
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text)
    ]
    assert links and [(to, at) for to, at in links if not to.exists() or (at and at not in anchors(to))] == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert [page.name for page in PAGES if page != readme and f"(docs/{page.name})" not in PAGES[readme]] == []
