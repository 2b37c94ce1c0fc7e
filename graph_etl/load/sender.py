"""Sends staged changes to Neo4j, in batches that parallel writers can take without getting in each other's way."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from graph_etl.graph import statements
from graph_etl.graph.batches import Batches, Rows, Stream, Tile, Tiles
from graph_etl.graph.read import as_parameters
from graph_etl.graph.statements import Statement
from graph_etl.graph.vectors import as_sent
from graph_etl.graph.write import Writer
from graph_etl.load.compare import with_old_values
from graph_etl.load.difference import Difference
from graph_etl.staging.deduplicate import may_repeat
from graph_etl.staging.fields import column_names
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import FLOAT
from graph_etl.values.vectors import PACKED

BATCH_ROWS = 10_000
BATCH_BYTES = 2**20
_SAMPLE_ROWS = 2000
_CUT_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Sender:
    """Writes the rows of staged queries. Their columns are the statement's parameters."""

    workspace: Workspace
    writer: Writer
    advance: Callable[[int], None] = lambda _: None

    def in_order(self, statement: Statement, rows: Relation, order: str | None, *, parallel: bool = True) -> None:
        """Write a table or view in consecutive batches, sorted if there is an `order`."""
        self._stream(
            statement, rows, order, self._batch_rows(statement, rows), self.writer.graph.writers if parallel else 1
        )

    def by_ends(self, statement: Statement, rows: Relation, pairs: Relation | None = None) -> None:
        """Write relationships, whose ends have the ids `a` and `b`. `pairs` may be a cheaper relation of those ids."""
        pairs, writers = pairs or rows, self.writer.graph.writers
        total, size = self.workspace.count(pairs), self._batch_rows(statement, rows)
        if total <= size:
            self._stream(statement, rows, "a, b", size, writers)
            return
        apart = self.workspace.value(f"SELECT max(a) < min(b) OR max(b) < min(a) FROM {pairs}")
        is_creating = statement.counter == "relationships_created"
        if apart and is_creating and (order := _shared_end_first(self.workspace, pairs)):
            self._stream(statement, rows, order, size, writers)
        else:
            self._in_tiles(statement, rows, self._cuts(pairs, total, size, are_apart=apart), size)

    def _in_tiles(self, statement: Statement, rows: Relation, cuts: list[int], size: int) -> None:
        """A tile is the relationships between two ranges of ids.

        So a transaction touches few pages, and tiles that share no range share no node.
        """
        with self.workspace.scope() as workspace:
            ranges = f"{_range_of('a', cuts)} AS range_a, {_range_of('b', cuts)} AS range_b"
            tile = f"least(range_a, range_b) * {len(cuts) + 1} + greatest(range_a, range_b)"
            table = workspace.table(
                "tiled",
                f"SELECT * EXCLUDE (range_a, range_b), {tile} AS tile FROM (SELECT *, {ranges} FROM {rows}) "
                "ORDER BY tile, a, b",
            )
            tiles, start = [], 0
            for number, length in self.workspace.rows(f"SELECT tile, count(*) FROM {table} GROUP BY 1 ORDER BY 1"):
                claims = frozenset(divmod(number, len(cuts) + 1))
                tiles += [Tile(part, claims) for part in _cut(range(start, start + length), size * 3 // 2)]
                start += length
            tiles.sort(key=_diagonal)
            if statement.counter == "relationships_deleted":  # A node's newest relationships are cheapest to unlink.
                tiles.reverse()
            batches = Tiles(tiles, partial(self._fetch, table))
            self._write(statement, batches, self.writer.graph.writers)

    def _stream(self, statement: Statement, rows: Relation, order: str | None, size: int, writers: int) -> None:
        query = f"FROM {rows} ORDER BY {order}" if order else f"FROM {rows}"
        with closing(self.workspace.batches(query, size, is_scan=not order)) as batches:
            if first := list(islice(batches, 1)):  # The query runs here, where Ctrl-C reaches it.
                self._write(statement, Stream(chain(first, batches)), writers)

    def _write(self, statement: Statement, batches: Batches, writers: int) -> None:
        graph, store = self.writer.graph, self.workspace.database.vectors
        constants = dict(vector.type_parameter(graph) for vector in statement.vectors)

        def parameters(rows: Rows) -> dict[str, Any]:
            values = as_parameters(rows)
            for column in (vector.field.column for vector in statement.vectors):
                values[column][:] = as_sent(graph, store.packed(rows[column]))
            return values | constants

        self.writer.write(statement, batches, self.advance, writers, parameters)

    def _cuts(self, rows: Relation, total: int, size: int, *, are_apart: bool) -> list[int]:
        """The first id of each range but the first. The ranges have equal numbers of ends."""
        # Of all pairs of ranges, half are tiles; a quarter if starts and ends lie apart.
        ranges = max(math.ceil(math.sqrt((4 if are_apart else 2) * total / size)), 2 * self.writer.graph.writers)
        shares = [n / ranges for n in range(1, ranges)]
        sample = f"SELECT unnest([a, b]) AS id FROM {rows} WHERE hash(a, b) % {math.ceil(total / _CUT_SAMPLE_ROWS)} = 0"
        return sorted(set(self.workspace.value(f"SELECT quantile_disc(id, {shares}) FROM ({sample})") or ()))

    def _batch_rows(self, statement: Statement, rows: Relation) -> int:
        if self.writer.graph.settings.batch_size:
            return self.writer.graph.settings.batch_size
        sample = self.workspace.arrow(rows.limit(_SAMPLE_ROWS))
        vector_bytes = sum(vector.field.kind.dimensions for vector in statement.vectors) * PACKED.itemsize
        size = int(sample.nbytes) + vector_bytes * len(sample)
        return max(1, min(BATCH_ROWS, BATCH_BYTES * len(sample) // max(1, size)))

    def _fetch(self, table: Relation, rows: range) -> pa.Table:
        return self.workspace.arrow(
            f"SELECT * EXCLUDE (tile) FROM {table} WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
        )


def _shared_end_first(workspace: Workspace, pairs: Relation) -> str | None:
    """Where only one end's nodes are shared, their order writes each once and not once for each tile."""
    for shared, other in ("ba", "ab"):
        if not may_repeat(workspace, pairs, [other]):
            return f"{shared}, {other}"
    return None


def _cut(rows: range, size: int) -> list[range]:
    """Even parts of at most `size` rows."""
    even = math.ceil(len(rows) / math.ceil(len(rows) / size))
    return [rows[start : start + even] for start in range(0, len(rows), even)]


def _range_of(column: str, cuts: list[int], first: int = 0) -> str:
    """SQL that finds an id's range by halving."""
    if not cuts:
        return str(first)
    middle = len(cuts) // 2
    below, above = (
        _range_of(column, cuts[:middle], first),
        _range_of(column, cuts[middle + 1 :], first + middle + 1),
    )
    return f"CASE WHEN {column} < {cuts[middle]} THEN {below} ELSE {above} END"


def _diagonal(tile: Tile) -> tuple[int, int]:
    """An order in which neighbours share no range, so that no range is left over to be written alone."""
    return max(tile.claims) - min(tile.claims), min(tile.claims)


def write_updates(sender: Sender, difference: Difference) -> None:
    """Send only the values that differ: some in every row, and the others with a flag for each row."""
    values, rows, total = difference.fields.values, difference.updated, difference.sizes["updated"]
    if not total:
        return
    (counts,) = sender.workspace.rows(
        rows.select(**{f"n_{name}": f"count_if(set_{name})" for name in column_names(values)})
    )
    always = [value for value, count in zip(values, counts, strict=True) if count == total]
    sometimes = [value for value, count in zip(values, counts, strict=True) if 0 < count < total]
    is_signed_zero = "set_{0} AND w.{0} = c.{0}"  # A float that is set although it is equal.
    zeros = [
        value
        for value in always + sometimes
        if value.kind == FLOAT
        and sender.workspace.count(with_old_values(difference).where(is_signed_zero.format(value.column)))
    ]
    sent = rows.select(
        "id",
        *difference.wanted.identity,
        *column_names(always),
        *(f"set_{name}" for name in column_names(sometimes)),
        **{name: f"CASE WHEN set_{name} THEN {name} END" for name in column_names(sometimes)},
    )
    statement = statements.update(difference.wanted.entities, difference.fields.key, always, sometimes, zeros)
    sender.in_order(statement, sent, "id")
