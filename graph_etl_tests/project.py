"""A folder with a model and its files, and the graph that it loads into."""

import csv
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

from graph_etl.graph.names import quote
from graph_etl.model.lineage import in_order
from graph_etl.model.parse import load_model
from graph_etl.pipeline.runner import Runner
from graph_etl.staging.window import Window

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "graph_etl"]


def wipe(graph, schema=True):
    graph.unique_keys.clear()
    graph.rows("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS")
    for kind, which in (("CONSTRAINT", "CONSTRAINTS"), ("INDEX", "INDEXES")) if schema else ():
        for name, labels in graph.rows(f"SHOW {which} YIELD name, labelsOrTypes"):
            if labels and labels != ["_GraphEtlLock"]:
                graph.rows(f"DROP {kind} {quote(name)}")


def run_command(*arguments, **options):
    """The installed command, as a process of its own."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def moved(outcome):
    """The counts that are not zero."""
    return {name: number for name, number in outcome.counts.items() if number}


class Project:
    def __init__(self, folder, graph):
        self.folder, self.graph = folder, graph
        self.path = folder / "graph.yaml"

    def write(self, model=None, **tables):
        """Save the model, and each table as NAME.csv."""
        if model:
            self.path.write_text(dedent(model))
        for name, content in tables.items():
            (self.folder / f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def sqlite(self, script, name="db"):
        with closing(sqlite3.connect(self.folder / f"{name}.db")) as database:
            database.executescript(script)

    def load(self, *names, partitions=None, full=False, step="load"):
        """Each asset's outcome, under its label or type. A name is a label, a type or one asset, as `node/A/part`."""
        model, window = load_model(self.path), Window(partitions and tuple(partitions), full)
        with Runner(model, lambda: self.graph.settings) as runner:
            entries = [entry for entry in in_order(model) if entry in model.entries]
            entries = [entry for entry in entries if not names or {entry.name, str(entry)} & set(names)]
            outcomes = {"/".join(entry.path[1:]): getattr(runner, step)(entry, window) for entry in entries}
        for outcome in outcomes.values():
            assert not outcome.unaccounted, outcome.failures
        return outcomes

    def plan(self, *names, **options):
        return self.load(*names, **options, step="plan")

    def nodes(self, label, key="id"):
        rows = self.graph.rows(f"MATCH (n:{quote(label)}) RETURN properties(n) ORDER BY n.{quote(key)}")
        return [row[0] for row in rows]

    def edges(self, name, *properties, key="id"):
        values = "".join(f", r.{quote(each)}" for each in properties)
        query = f"MATCH (a)-[r:{quote(name)}]->(b) RETURN [a.{key}, b.{key}{values}] AS edge ORDER BY edge"
        return [tuple(row[0]) for row in self.graph.rows(query)]

    def snapshot(self):
        """The whole graph, less our own state, in a form that compares."""
        nodes = "MATCH (n) WHERE none(l IN labels(n) WHERE l STARTS WITH '_GraphEtl') RETURN n"

        def shown(entity):
            return repr((sorted(getattr(entity, "labels", ())), sorted(entity.items())))

        edges = self.graph.rows("MATCH (a)-[r]->(b) RETURN a, r, b")
        return sorted(
            [shown(row[0]) for row in self.graph.rows(nodes)]
            + [f"{shown(a)} {r.type} {shown(r)} {shown(b)}" for a, r, b in edges]
        )

    @staticmethod
    def rejects(outcome):
        with Path(outcome.rejects_file).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))
