"""graph-etl as the test sees it: loads, migrations, crashes, exports, restores and snapshots."""

import re
import sqlite3
import threading
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import neo4j
import pytest
from click.testing import CliRunner

from graph_etl.cli import main
from graph_etl_tests.export.outputs import write_outputs
from graph_etl_tests.laws import search
from graph_etl_tests.laws.models import Node, Relationship, TableRow
from graph_etl_tests.laws.naming import Naming
from graph_etl_tests.laws.oracle import copies
from graph_etl_tests.project import Project, wipe

WRITING = re.compile(r"\b(CREATE|MERGE|SET|REMOVE|DELETE|DROP)\b")
USERS_NODES = "MATCH (n) WHERE none(label IN labels(n) WHERE label STARTS WITH '_GraphEtl')"


class Load(NamedTuple):
    """The options of `graph-etl load`. The asset `output` stands for all outputs."""

    asset: str | None = None
    partitions: tuple | None = None
    full: bool = False

    def __str__(self):
        chosen = "...".join(dict.fromkeys([self.partitions[0], self.partitions[-1]])) if self.partitions else None
        options = {f"--select {self.asset}": self.asset, f"--partition {chosen}": chosen, "--full": self.full}
        return " ".join(["load", *(option for option, is_given in options.items() if is_given)])


class Crash(BaseException):
    """Nothing in the product handles this."""


class Product:
    def __init__(self, folder, graph, model):
        self.project, self.model, self.naming = Project(folder, graph), model, Naming()
        self.write_model()
        self.project.sqlite("", "out")
        wipe(graph)

    def write_model(self):
        self.project.write(self.model.as_yaml(self.naming))

    def migrate(self, dropped):
        drop = ["--drop", self.naming.now(dropped)] if dropped else []
        self.command("migrate", self.project.path, "--yes", *drop)

    def command(self, *arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    def run(self, load, step="load"):
        """The counts of each asset. `Project.load` and `write_outputs` check that every row is accounted for."""
        options, outcomes = {"partitions": load.partitions, "full": load.full, "step": step}, {}
        if load.asset != "output":
            outcomes |= self.project.load(*map(self.naming.asset, filter(None, [load.asset])), **options)
        if load.asset in (None, "output") and self.model.outputs:
            outcomes |= write_outputs(self.project, **options)
        assert not [failure for outcome in outcomes.values() for failure in outcome.failures]
        return {name: outcome.counts for name, outcome in outcomes.items()}

    def restore(self, folder, keep_state):
        """Empty the graph, with or without its load state, and restore an export."""
        if keep_state:
            self.cypher(f"{USERS_NODES} DETACH DELETE n")
        else:
            wipe(self.project.graph)
        self.command("restore", folder)

    def cypher(self, statement):
        return self.project.graph.rows(statement)

    def snapshot(self):
        """The fields of each node, relationship and row of an output."""
        found = [*self._graph_entities(), *(each for output in self.model.outputs for each in self._table(output))]
        assert len(dict(found)) == len(found), f"An entity is there twice: {found}"
        return dict(found)

    def _graph_entities(self):
        naming = self.naming

        def fields_of(entity):
            labels = {f":{naming.first(label)}": True for label in sorted(getattr(entity, "labels", ()))}
            return {naming.first(name): search.as_known(name, value) for name, value in entity.items()} | labels

        def identity(node):
            fields = fields_of(node)
            return Node("Team" if ":Team" in fields else "Person", naming.first_id(fields["id"]))

        for (node,) in self.cypher(f"{USERS_NODES} RETURN n"):
            yield identity(node), {name: value for name, value in fields_of(node).items() if name != "id"}
        for start, link, end in self.cypher("MATCH (a)-[r]->(b) RETURN a, r, b"):
            fields = {name: value for name, value in fields_of(link).items() if name != "slot"}
            name = naming.first(link.type)
            ends = map(identity, (end, start) if name in naming.turned else (start, end))
            yield Relationship(name, *ends, link.get("slot")), fields

    def _table(self, output):
        with closing(sqlite3.connect(self.project.folder / "out.db")) as database:
            database.row_factory = sqlite3.Row
            exists = database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [output.entry]).fetchall()
            rows = database.execute(f'SELECT * FROM "{output.entry}"').fetchall() if exists else []
        if not output.upserts:
            return [(entity, {}) for entity in copies(output, rows)]
        return [(TableRow(output.entry, row["id"]), {name: row[name] for name in output.properties}) for row in rows]


@contextmanager
def crashing(writes):
    """Let so many statements write. As after a kill, no later statement reaches Neo4j, not even one that cleans up."""
    real, counting, left = neo4j.Session.run, threading.Lock(), writes

    def run(session, query, *arguments, **options):
        nonlocal left
        with counting:
            left -= bool(WRITING.search(str(query)))
            if left < 0:
                raise Crash
        return real(session, query, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch, suppress(Crash):
        patch.setattr(neo4j.Session, "run", run)
        # Small batches, one at a time: a crash can fall inside an asset's rows, and at the same place each time.
        patch.setenv("GRAPH_ETL_BATCH_SIZE", "2")
        patch.setenv("GRAPH_ETL_WRITERS", "1")
        yield
