"""What a first load would create, gathered from the runner's own plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from graph_etl.archive.manifest import Entity
from graph_etl.errors import GraphEtlError
from graph_etl.graph.entities import Field
from graph_etl.load.nodes import NodeChanges
from graph_etl.load.relationships import RelationshipChanges
from graph_etl.load.target import Changes, GraphSession, PlanTarget, open_plan
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext
from graph_etl.staging.fields import column_names
from graph_etl.staging.outcome import Written
from graph_etl.staging.relation import Relation, union


@dataclass
class BulkRows:
    """The rows of one file: `fields`, with `id` for nodes or `a` and `b` for relationships. `identity` is unique."""

    kind: Entity
    name: str
    rows: Relation
    identity: list[str]
    fields: list[Field]
    key: list[Field]

    def merged(self, later: BulkRows, join: str) -> BulkRows:
        """These rows joined with a later asset's rows for the same entities. The later values win, as in a load."""
        values = {(field.name, field.is_label): (field, f"old.{field.column}") for field in self.fields}
        for field in later.fields:
            known, value = values.get((field.name, field.is_label), (field, "NULL"))
            if known.kind != field.kind:
                raise GraphEtlError(
                    f"{self.name}.{field.name} is a {known.kind} in one mapping and a {field.kind} in another, and "
                    "neo4j-admin takes one type for a column. Give both the same type under `columns`."
                )
            values[field.name, field.is_label] = field, f"coalesce(new.{field.column}, {value})"
        fields = [field._replace(column=f"m{n}") for n, (field, _) in enumerate(values.values())]
        columns = [*self.identity, *(f"{value} AS m{n}" for n, (_, value) in enumerate(values.values()))]
        joined = f"{self.rows} old {join} JOIN {later.rows} new USING ({sql.listed(self.identity)})"
        rows = Relation(f"(SELECT {sql.listed(columns)} FROM {joined})", (*self.identity, *column_names(fields)))
        return BulkRows(self.kind, self.name, rows, self.identity, fields, self.key)


@dataclass(frozen=True)
class BulkTarget(PlanTarget):
    """Plans an asset for an empty graph, and hands its entities to a collector."""

    collector: BulkCollector

    def write(self, context: AssetContext, changes: Changes) -> Written:
        written = super().write(context, changes)
        for change in changes:
            if isinstance(change, RelationshipChanges):
                self.collector.add_relationships(change)
            else:
                self.collector.add_nodes(change)
        return written


class BulkCollector:
    """Keeps the rows of all the assets that were planned through it."""

    def __init__(self, session: GraphSession) -> None:
        self._session, self._workspace = session, session.planned.workspace
        self._nodes: list[BulkRows] = []
        self._relationships: dict[object, BulkRows] = {}

    @property
    def parts(self) -> list[BulkRows]:
        """The rows of each file that is not empty. Each entity is in exactly one."""
        return [part for part in (*self._nodes, *self._relationships.values()) if self._workspace.count(part.rows)]

    @contextmanager
    def open_target(self, context: AssetContext) -> Iterator[BulkTarget]:
        """The target that the runner takes an asset to."""
        with open_plan(self._session, context) as plan:
            yield BulkTarget(plan.current, plan.recalled, self)

    def add_nodes(self, changes: NodeChanges) -> None:
        """Keep the nodes that have just been planned."""
        planned, difference = self._session.planned.assets[-1], changes.difference
        if difference.sizes["updated"]:
            updated = self._store(difference.updated, ["id"], planned.values)
            later = BulkRows("node", str(planned.entities), updated, ["id"], planned.values, [])
            self._nodes = [
                part.merged(later, "LEFT") if self._workspace.count(part.rows.semi_join(later.rows, ["id"])) else part
                for part in self._nodes
            ]
        self._nodes.append(
            BulkRows("node", str(planned.entities), planned.created, ["id"], planned.key + planned.values, [])
        )

    def add_relationships(self, changes: RelationshipChanges) -> None:
        """Keep the relationships that have just been planned."""
        fields, difference = changes.pair.fields, changes.difference
        identity = ["a", "b", *(field.column for field in fields.key)]
        rows = self._store(union([difference.created, difference.updated]), identity, fields.values)
        part = BulkRows("relationship", changes.pair.relationships.type, rows, identity, fields.values, fields.key)
        same = changes.pair.relationships, tuple(fields.key)
        earlier = self._relationships.get(same)
        self._relationships[same] = earlier.merged(part, "FULL") if earlier else part

    def _store(self, rows: Relation, identity: list[str], fields: list[Field]) -> Relation:
        return self._workspace.table("part", rows.select(*identity, *column_names(fields)))
