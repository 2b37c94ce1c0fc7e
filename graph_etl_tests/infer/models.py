"""Runs `init` in the working folder, and counts what its model would load."""

import os
from collections import Counter
from pathlib import Path

from click.testing import CliRunner

from graph_etl.cli.init import init
from graph_etl.model.parse import load_model
from graph_etl.pipeline.runner import Runner

MODEL = Path("graph.yaml")
SEEDS = range(int(os.environ.get("GRAPH_ETL_TEST_SEEDS", "5")))


def run_init(*arguments):
    """What the command printed."""
    return CliRunner().invoke(init, list(map(str, arguments)), catch_exceptions=False).output


def write(**files):
    """Save each text as NAME.csv, and give the names."""
    for name, text in files.items():
        Path(f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [f"{name}.csv" for name in files]


def outcomes(path=MODEL):
    model = load_model(path)
    with Runner(model, None) as runner:
        return {entry.name: runner.plan(entry) for entry in model.loaded_entries}


def created(path=MODEL):
    """The entities of each label and type in an empty graph."""
    return {name: outcome.counts["created"] for name, outcome in outcomes(path).items()}


def kinds(label):
    return {each.name: str(each.kind) for each in outcomes()[label].properties}


def settings(key):
    return {name: getattr(source, key) for name, source in load_model(MODEL).sources.items()}


def comments(path=MODEL):
    """All comments as one line."""
    return " ".join(line.partition("#")[2].strip() for line in path.read_text().splitlines() if "#" in line)


def shape(graph):
    """How many nodes each label has, and how many relationships each type has between two labels."""
    nodes = graph.rows("MATCH (n) WHERE NOT labels(n)[0] STARTS WITH '_GraphEtl' RETURN labels(n)[0], count(*)")
    edges = graph.rows("MATCH (a)-[r]->(b) RETURN labels(a)[0], type(r), labels(b)[0], count(*)")
    return Counter(dict(map(tuple, nodes))), Counter({tuple(row[:3]): row[3] for row in edges})
