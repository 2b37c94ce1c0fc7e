"""Lists and reads entities by id while others write. Both rely on `lock.stable_ids`."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Nodes
from graph_etl.graph.names import OURS
from graph_etl.graph.scan import Scan

_ID, _LABELS = f"{OURS}Id", f"{OURS}Labels"
_FIRST_LABEL = f"CASE labels(e) WHEN [] THEN '' ELSE [name IN labels(e) WHERE NOT name STARTS WITH '{OURS}'][0] END"
# NaN equals nothing, so two values that both hold one count as the same.
_SAME_PROPERTIES = (
    "(before = after OR (size(keys(before)) = size(keys(after)) AND all(name IN keys(before) WHERE "
    "before[name] = after[name] OR (before[name] <> before[name] AND after[name] <> after[name]))))"
)
LISTING = pa.schema([("id", pa.int64()), ("shape", pa.string())])


def listing(graph: Graph, selection: read.Selection) -> Iterator[pa.Table]:
    """Batches of `id` and `shape`. Nodes of one shape, which is their first label, tend to have the same properties."""
    yield LISTING.empty_table()
    shape = _FIRST_LABEL if isinstance(selection.entities, Nodes) else "''"
    for *_, ids, shapes in read.read_columns(graph, selection, ["id(e)", shape]):
        yield pa.table([ids, shapes], LISTING).drop_null()


def by_ids(entities: Entities, ids: Iterable[pa.Array]) -> read.Selection:
    """The entities that have these ids."""
    return read.Selection(entities, entities.by_id("IN $ids"), ids, _parameters)


class LiveScan(Scan):
    """A scan that leaves out each entity that changed or went while it was read. Batches always have `id`.

    Neo4j reads an entity's labels and properties piece by piece and without a lock, so one read may mix two versions.
    This scan reads a chunk twice in one statement, and keeps the entities on which the reads agree.
    """

    def __init__(self, graph: Graph, entities: Entities, ids: Iterable[pa.Array]) -> None:
        labels, ends = ("labels(e)", "") if isinstance(entities, Nodes) else ("null", "a, b, ")
        match = (
            f"{entities.by_id('IN $ids')} WITH collect([id(e), properties(e), {labels}]) AS reads UNWIND reads AS read "
            f"{entities.by_id('= read[0]')} WITH {ends}read, read[1] AS before, properties(e) AS after "
            f"WHERE coalesce(read[2] = {labels}, true) AND {_SAME_PROPERTIES} "
            f"WITH {ends}before {{.*, {_ID}: read[0]{f', {_LABELS}: read[2]' * (not ends)}}} AS e"
        )
        super().__init__(graph, read.Selection(entities, match, ids, _parameters))

    def _of_entity(self) -> list[str]:
        return [f"e.{_ID}", *[f"e.{_LABELS}"] * self._is_of_nodes]


def _parameters(ids: pa.Array) -> dict[str, Any]:
    return {"ids": ids.to_pylist()}
