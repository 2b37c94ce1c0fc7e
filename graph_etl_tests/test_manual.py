"""The manual's examples run, and it names every command, option, variable and key of the model."""

import ast
import doctest
import json
import re
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from graph_etl.cli import main
from graph_etl.examples import copy_example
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


def run_console(text, graph):
    """Run each `$` line. It must print what follows it, and fail only if that says so."""
    for line, wanted in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
        program, *arguments = shlex.split(line)
        if program.startswith("NEO4J_URI="):  # Our own server, emptied, stands for the other one.
            wipe(graph)
            program, *arguments = arguments
        if program == "cat":
            printed = Path(*arguments).read_text()
        else:
            done = CliRunner().invoke(main, arguments, catch_exceptions=False)
            printed = done.output
            assert (program, done.exit_code) == ("graph-etl", int("failed" in wanted)), printed
        is_alike = doctest.OutputChecker().check_output(
            wanted, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        )
        assert is_alike, f"$ {line}\n{printed}"


@pytest.mark.parametrize("page", ["tutorial", "how-to", "migrating", "outputs"])
def test_a_page_can_be_followed_from_top_to_bottom(latest_graph, latest_neo4j_server, page):
    if page == "outputs":
        copy_example("shop", Path("graph.yaml"))
    for language, file, text in blocks(f"docs/{page}.md"):
        if file:
            for folder in (Path(), latest_neo4j_server.home / "import"):  # The second is for LOAD CSV.
                (folder / file).write_text(text)
        elif language == "cypher":
            answers = [latest_graph.run(statement) for statement in text.strip(";\n").split(";")]
            assert all(each.records or each.counters.contains_updates for each in answers)
        else:
            assert language == "console"
            run_console(text, latest_graph)


@pytest.mark.parametrize("text", examples("yaml", "README.md", "docs/model.md", "docs/incremental.md"))
def test_a_model_loads_on_the_shops_data(latest_project, text):
    copy_example("shop", latest_project.path)
    outcomes = latest_project.write(text).load()
    assert all(outcome.counts["created"] or outcome.counts["updated"] for outcome in outcomes.values())


@pytest.mark.parametrize("text", examples("python", "docs/dagster.md"))
def test_python_runs(latest_project, text):
    copy_example("shop", latest_project.path)
    exec(text, names := {})
    assert names["defs"].resolve_job_def("load") if "defs" in names else latest_project.snapshot()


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
    texts = (node.value for each in sources for node in ast.walk(ast.parse(each)) if isinstance(node, ast.Constant))
    names = {each for each in map(str, texts) if re.fullmatch(r"(GRAPH_ETL|NEO4J)_\w+", each)}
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
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    pages = PAGES | {ROOT / "CONTRIBUTING.md": (ROOT / "CONTRIBUTING.md").read_text()}
    links = [
        (page.parent / path if path else page, anchor)
        for page, text in pages.items()
        for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text)
    ]
    assert links and [(to, at) for to, at in links if not to.exists() or (at and at not in anchors(to))] == []
