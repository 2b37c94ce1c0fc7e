"""A migration's journal in the graph, from which any process can finish the migration after a crash.

A marker node keeps loads out. Before the first change, the ids of all entities to edit are stored beside it, and then
the journal on it. Each batch of edits stores a receipt of its ids in the same transaction, so that an edit which must
not be made twice, such as a swap, is made exactly once. A marker with no journal has nothing left to change.
"""

from collections.abc import Iterator
from typing import Any, Literal

import pyarrow as pa

from graph_etl.graph.catalog import Definition
from graph_etl.graph.connection import Graph
from graph_etl.graph.edits import Edit
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.names import OURS, WORK
from graph_etl.graph.state_format import FORMAT, Stored, check_format
from graph_etl.graph.statements import Statement
from graph_etl.graph.write import Writer

_MARKER = f"(m:{OURS} {{asset: 'migration'}})"
_SAVE = Statement(f"MERGE {_MARKER} SET m.format = $format, m.journal = $journal", seeks=False)
_UNMARK = Statement(f"OPTIONAL MATCH {_MARKER} DELETE m", seeks=False)
_STORE_ROWS = Statement(f"CREATE (:{WORK} {{step: $step, rows: $content}})", seeks=False)
_DELETE_WORK = Statement(f"CALL () {{ MATCH (w:{WORK}) WITH w LIMIT $most DELETE w }}", seeks=False)
_DELETED_AT_ONCE = 20


class Step(Stored):
    """One edit, and how many entities get it. `name` is a label or type that they all have before the edit."""

    kind: Literal["node", "relationship"]
    name: str
    edit: Edit
    size: int

    @property
    def entities(self) -> Entities:
        """What the step's ids must still be the ids of."""
        return Nodes(self.name) if self.kind == "node" else Relationships(self.name)


class Line(Stored):
    """One thing that a migration does as users are shown it, with the number of entities if it touches any."""

    text: str
    entities: int | None = None


class Journal(Stored):
    """All that a migration does, in the order of these fields. `states` has each load state that changes."""

    lines: list[Line] = []
    dropped: list[Definition] = []
    steps: list[Step] = []
    made: list[Definition] = []
    states: dict[str, dict[str, Any]] = {}


def read_journal(graph: Graph) -> Journal | None:
    """The journal of an unfinished migration, if there is one. It is empty if only the marker is left."""
    for version, stored in graph.rows(f"MATCH {_MARKER} RETURN m.format, m.journal"):
        check_format(version, "this graph")
        return Journal.model_validate_json(stored) if stored else Journal()
    return None


def save_journal(writer: Writer, journal: Journal) -> None:
    """Set the marker if it is not there, and replace its journal."""
    writer.write_one(_SAVE, format=FORMAT, journal=journal.model_dump_json(exclude_defaults=True))


def clear(writer: Writer) -> None:
    """Empty the journal, and only then delete the rows and receipts that it went by. The marker stays."""
    save_journal(writer, Journal())
    while writer.graph.rows(f"MATCH (w:{WORK}) RETURN 1 LIMIT 1"):
        writer.write_one(_DELETE_WORK, most=_DELETED_AT_ONCE)


def unmark(writer: Writer) -> None:
    """Let loads run again."""
    writer.write_one(_UNMARK)


def store_rows(writer: Writer, step: int, rows: pa.RecordBatch) -> None:
    """Store some of a step's rows."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write(rows)
    writer.write_one(_STORE_ROWS, step=step, content=sink.getvalue().to_pybytes())


def stored_rows(graph: Graph, step: int) -> Iterator[pa.Table]:
    """All rows of a step, whether done or not."""
    return (pa.ipc.open_stream(content).read_all() for content in _values(graph, step, "rows"))


def receipt(step: int) -> str:
    """The clause that notes a batch's ids as done."""
    return f"CREATE (:{WORK} {{step: {step}, done: $id}})"


def done_ids(graph: Graph, step: int) -> Iterator[list[int]]:
    """The ids of each batch of a step that was committed."""
    return _values(graph, step, "done")


def _values(graph: Graph, step: int, name: str) -> Iterator[Any]:
    """One at a time, so that memory stays flat."""
    found = graph.rows(f"MATCH (w:{WORK} {{step: $step}}) WHERE w.{name} IS NOT NULL RETURN id(w)", step=step)
    for (node,) in found:
        yield graph.run(f"MATCH (w) WHERE id(w) = $id RETURN w.{name}", {"id": node}, replan=True).records[0][0]
