"""What the parts of planning a migration share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa

from graph_etl.changes.claims import Claims
from graph_etl.changes.comparison import Comparison
from graph_etl.changes.groups import Stored
from graph_etl.graph import read
from graph_etl.graph.conditions import Condition, read_where
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Nodes
from graph_etl.staging.progress import Progress
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace


@dataclass(frozen=True)
class MigrationContext:
    """The graph, the model beside the applied one, and what planning finds. Any of `problems` stops the migration."""

    graph: Graph
    workspace: Workspace
    progress: Progress
    comparison: Comparison
    claims: Claims
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    key_types: dict[Stored, dict[str, str]] = field(default_factory=dict)  # Of the keys that get new values.

    def flagged(self, entities: Entities, conditions: Sequence[Condition]) -> Relation:
        """A table of the ids of some entities, with whether each meets the conditions as `is0`, `is1`..."""
        flags = {f"is{number}": pa.bool_() for number in range(len(conditions))}
        schema = pa.schema(dict.fromkeys(id_columns(entities), pa.int64()) | flags)
        chunks = read_where(self.graph, read.everything(self.graph, entities), conditions)
        batches = (pa.record_batch(chunk, schema=schema) for chunk in chunks)
        return self.workspace.store("flagged", chain([schema.empty_table()], batches))


def id_columns(entities: Entities) -> list[str]:
    """The columns by which a statement finds a node, or a relationship between its ends."""
    return ["id"] if isinstance(entities, Nodes) else ["a", "b", "id"]
