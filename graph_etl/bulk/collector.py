"""What a first load would create, gathered from the runner's own plan."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from graph_etl.archive.manifest import Entity
from graph_etl.errors import GraphEtlError
from graph_etl.graph.entities import TYPE_COLUMN, Field
from graph_etl.graph.names import OURS
from graph_etl.graph.state_format import FORMAT
from graph_etl.load.nodes import NodeChanges
from graph_etl.load.relationships import RelationshipChanges
from graph_etl.load.target import Changes, GraphSession, PlanTarget, open_plan
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext
from graph_etl.staging.fields import column_names
from graph_etl.staging.outcome import Written
from graph_etl.staging.relation import Relation, union
from graph_etl.values.types import INTEGER, STRING


@dataclass
class BulkRows:
    """The rows of one file: `fields`, with `id` for nodes or `a` and `b` for relationships. `identity` is unique."""

    kind: Entity
    name: str
    rows: Relation
    identity: list[str]
    fields: list[Field]
    key: list[Field]

    @property
    def name_sql(self) -> str:
        """SQL for a row's label or type."""
        return TYPE_COLUMN if TYPE_COLUMN in self.identity else sql.constant(self.name)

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
        identity = difference.wanted.identity
        rows = self._store(union([difference.created, difference.updated]), identity, fields.values)
        part = BulkRows("relationship", changes.pair.relationships.type, rows, identity, fields.values, fields.key)
        same = changes.pair.relationships, tuple(fields.key)
        earlier = self._relationships.get(same)
        self._relationships[same] = earlier.merged(part, "FULL") if earlier else part

    def add_claims(self) -> None:
        """Keep the load state of open sets, which a load could otherwise not tell from other writers' types."""
        states = {
            name: json.dumps(state.updated(assets=[asset.updated(marks={}) for asset in state.assets]).stored())
            for name, state in self._session.planned.states.items()
            if any(asset.open_set for asset in state.assets)
        }
        if states:
            fields = [Field("v0", "asset", STRING), Field("v1", "format", INTEGER), Field("v2", "state", STRING)]
            ids = [-(2**55) - number for number in range(len(states))]  # Beyond planned ids; neo4j-admin takes 56 bits.
            rows = pa.table({"id": ids, "v0": list(states), "v1": [FORMAT] * len(ids), "v2": list(states.values())})
            self._nodes.append(BulkRows("node", OURS, self._workspace.store("claims", [rows]), ["id"], fields, []))

    def _store(self, rows: Relation, identity: list[str], fields: list[Field]) -> Relation:
        return self._workspace.table("part", rows.select(*identity, *column_names(fields)))
