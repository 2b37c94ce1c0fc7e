"""What a first load would create, gathered from the loader's own plan."""

import time
from dataclasses import dataclass, field

from graph_etl.errors import GraphEtlError
from graph_etl.export.manifest import Entity
from graph_etl.graph.entities import Field
from graph_etl.load import sql
from graph_etl.load.job import Changes
from graph_etl.load.loader import Loader
from graph_etl.load.outcome import Outcome
from graph_etl.load.relationships import RelationshipChanges
from graph_etl.load.window import Window
from graph_etl.model.model import Entry


@dataclass
class Part:
    """A relation of `fields`, with `id` for nodes or `a` and `b` for relationships. `identity` tells rows apart."""

    kind: Entity
    name: str
    rows: str
    identity: list[str]
    fields: list[Field]
    key: list[Field] = field(default_factory=list)

    def merged(self, later: "Part", join: str) -> "Part":
        """With what another asset gives to the same entities. Its values win, as they would in a load."""
        values = {(each.name, each.is_label): (each, f"old.{each.column}") for each in self.fields}
        for each in later.fields:
            known, value = values.get((each.name, each.is_label), (each, "NULL"))
            if known.kind != each.kind:
                raise GraphEtlError(
                    f"{self.name}.{each.name} is a {known.kind} in one mapping and a {each.kind} in another, and "
                    "neo4j-admin takes one type for a column. Give both the same type under `columns`."
                )
            values[each.name, each.is_label] = each, f"coalesce(new.{each.column}, {value})"
        fields = [each._replace(column=f"m{n}") for n, (each, _) in enumerate(values.values())]
        columns = [*self.identity, *(f"{value} AS m{n}" for n, (_, value) in enumerate(values.values()))]
        joined = f"{self.rows} old {join} JOIN {later.rows} new USING ({sql.listed(self.identity)})"
        rows = f"(SELECT {sql.listed(columns)} FROM {joined})"
        return Part(self.kind, self.name, rows, self.identity, fields, self.key)


class Gathering:
    """Plans entries against an empty graph, and keeps their rows."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._workspace = loader, loader.workspace
        self._nodes: list[Part] = []
        self._relationships: dict[object, Part] = {}

    @property
    def parts(self) -> list[Part]:
        """Each entity is in exactly one."""
        return [each for each in (*self._nodes, *self._relationships.values()) if self._workspace.count(each.rows)]

    def add(self, entry: Entry) -> Outcome:
        """Read, check and stage one entry."""
        started = time.perf_counter()
        with self._workspace.scratch():
            job, changes = self._loader.compare(entry, Window(), self._loader.read_state(entry.state_name))
            if failures := job.ledger.outcome.failures:
                raise GraphEtlError("\n".join(failures))
            self._loader.pretend(job, changes)
            for each in changes:
                if isinstance(each, RelationshipChanges):
                    self._add_relationships(each)
                else:
                    self._add_nodes(each)
        job.ledger.outcome.seconds = time.perf_counter() - started
        return job.ledger.outcome

    def _add_nodes(self, changes: Changes) -> None:
        planned, difference = self._loader.holdings.planned[-1], changes.difference
        if difference.sizes["updated"]:
            later = Part(
                "node",
                str(planned.entities),
                self._kept(difference.updated, ["id"], planned.values),
                ["id"],
                planned.values,
            )
            self._nodes = [
                each.merged(later, "LEFT")
                if self._workspace.count(f"{each.rows} SEMI JOIN {later.rows} USING (id)")
                else each
                for each in self._nodes
            ]
        self._nodes.append(Part("node", str(planned.entities), planned.table, ["id"], planned.key + planned.values))

    def _add_relationships(self, changes: RelationshipChanges) -> None:
        layout, difference = changes.pair.layout, changes.difference
        identity = ["a", "b", *(each.column for each in layout.key)]
        rows = self._kept(
            f"(FROM {difference.created} UNION ALL BY NAME FROM {difference.updated})", identity, layout.values
        )
        part = Part("relationship", changes.pair.relationships.type, rows, identity, layout.values, layout.key)
        same = changes.pair.relationships, tuple(layout.key)
        earlier = self._relationships.get(same)
        self._relationships[same] = earlier.merged(part, "FULL") if earlier else part

    def _kept(self, rows: str, identity: list[str], fields: list[Field]) -> str:
        columns = sql.listed([*identity, *(each.column for each in fields)])
        return self._workspace.keep(self._workspace.table("part", f"SELECT {columns} FROM {rows}"))
