"""The commands as the tests of migrations run them, and the parts of a graph that those compare."""

import json

from click.testing import CliRunner

from graph_etl.cli import main


def run(*arguments, status=0, input=None):
    done = CliRunner().invoke(main, list(arguments), input, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def migrate(*options):
    """Each step that was shown, with its count."""
    lines = run("migrate", "--yes", *options).stdout.splitlines()[1:]
    cells = [[cell.strip() for cell in line.split("  ") if cell.strip()] for line in lines]
    return {text: int(count[0].replace(",", "")) if count else None for text, *count in cells}


def refused(project, *options, status=1):
    """The message of a migration that changed nothing."""
    before = everything(project)
    message = run("migrate", "--yes", *options, status=status).stderr
    assert everything(project) == before
    return message


def planned():
    """What `plan --json` prints, whether or not a load would be refused."""
    return json.loads(CliRunner().invoke(main, ["plan", "--json"], catch_exceptions=False).stdout)


def model_changes():
    return {change["description"]: change["entities"] for change in planned()["model_changes"]}


def schema(project):
    """Each index as Label(properties), with ! after a constraint's."""
    rows = project.graph.rows("SHOW RANGE INDEXES YIELD labelsOrTypes, properties, owningConstraint")
    found = (f"{on}({', '.join(names)}){'!' * bool(owner)}" for (on,), names, owner in rows)
    return sorted(index for index in found if not index.startswith("_GraphEtl"))


def everything(project):
    ours = "MATCH (n) WHERE labels(n)[0] STARTS WITH '_GraphEtl' RETURN properties(n) ORDER BY n.asset"
    return project.snapshot(), schema(project), project.graph.rows(ours)


def is_settled(project):
    """Whether the model has no changes, and a load finds nothing to write or to warn of."""
    return not model_changes() and not any(one.counters or one.warnings for one in project.load().values())
