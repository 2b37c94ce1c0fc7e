"""Cuts staged changes into batches that parallel writers can take without getting in each other's way."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from graph_etl.graph.statements import Statement
from graph_etl.graph.write import Batch, Writer
from graph_etl.load.workspace import Workspace

BATCH_ROWS = 10_000
BATCH_BYTES = 2 * 2**20
_SAMPLE_ROWS = 2000
_CUT_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Sender:
    """Writes the rows of staged queries. Their columns are the statement's parameters."""

    workspace: Workspace
    writer: Writer
    advance: Callable[[int], None] = lambda _: None

    def in_order(self, statement: Statement, rows: str, order: str, *, parallel: bool = True) -> None:
        """Write a table or view in consecutive batches."""
        with self.workspace.scratch():
            table = self.workspace.table("ordered", f"FROM {rows} ORDER BY {order}")
            total, size = self.workspace.count(table), self._batch_rows(table)
            claims = frozenset(() if parallel else (0,))
            self._write(statement, table, "*", [Batch(part, claims) for part in _cut(range(total), size)])

    def in_tiles(self, statement: Statement, rows: str, pairs: str | None = None) -> None:
        """Write relationships, whose ends have the ids `a` and `b`. `pairs` may have those at less cost.

        The ids are cut into ranges with equal numbers of ends. A tile is the relationships between two
        ranges, so that a transaction touches few pages, and tiles that share no range share no node.
        """
        total, size = self.workspace.count(pairs or rows), self._batch_rows(rows)
        if total <= size:
            self.in_order(statement, rows, "a, b")
            return
        with self.workspace.scratch():
            cuts = self._cuts(pairs or rows, total, size)
            ranges = f"{_range_of('a', cuts)} AS range_a, {_range_of('b', cuts)} AS range_b"
            tile = f"least(range_a, range_b) * {len(cuts) + 1} + greatest(range_a, range_b)"
            table = self.workspace.table(
                "tiled",
                f"SELECT * EXCLUDE (range_a, range_b), {tile} AS tile FROM (SELECT *, {ranges} FROM {rows}) "
                "ORDER BY tile, a, b",
            )
            batches, start = [], 0
            for number, length in self.workspace.rows(f"SELECT tile, count(*) FROM {table} GROUP BY 1 ORDER BY 1"):
                claims = frozenset(divmod(number, len(cuts) + 1))
                batches += [Batch(part, claims) for part in _cut(range(start, start + length), size * 3 // 2)]
                start += length
            batches.sort(key=_diagonal)
            if statement.counter == "relationships_deleted":  # A node's newest relationships are cheapest to unlink.
                batches.reverse()
            self._write(statement, table, "* EXCLUDE (tile)", batches)

    def _cuts(self, rows: str, total: int, size: int) -> list[int]:
        """The first id of each range but the first."""
        apart = self.workspace.value(f"SELECT max(a) < min(b) OR max(b) < min(a) FROM {rows}")
        # Of all pairs of ranges, half are tiles; a quarter if starts and ends lie apart.
        ranges = max(math.ceil(math.sqrt((4 if apart else 2) * total / size)), 2 * self.writer.graph.writers)
        shares = [n / ranges for n in range(1, ranges)]
        sample = f"SELECT unnest([a, b]) AS id FROM {rows} WHERE hash(a, b) % {math.ceil(total / _CUT_SAMPLE_ROWS)} = 0"
        return sorted(set(self.workspace.value(f"SELECT quantile_disc(id, {shares}) FROM ({sample})") or ()))

    def _batch_rows(self, rows: str) -> int:
        if self.writer.graph.settings.batch_size:
            return self.writer.graph.settings.batch_size
        sample = self.workspace.arrow(f"FROM {rows} LIMIT {_SAMPLE_ROWS}")
        return max(1, min(BATCH_ROWS, BATCH_BYTES * len(sample) // max(1, int(sample.nbytes))))

    def _write(self, statement: Statement, table: str, columns: str, batches: list[Batch]) -> None:
        def fetch(rows: range) -> pa.Table:
            return self.workspace.arrow(
                f"SELECT {columns} FROM {table} WHERE rowid >= {rows.start} AND rowid < {rows.stop}"
            )

        self.writer.write(statement, batches, fetch, self.advance)


def _cut(rows: range, size: int) -> list[range]:
    """Even parts of at most `size` rows."""
    even = math.ceil(len(rows) / math.ceil(len(rows) / size)) if rows else 1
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


def _diagonal(batch: Batch) -> tuple[int, int]:
    """An order in which neighbours share no range, so that no range is left over to be written alone."""
    return max(batch.claims) - min(batch.claims), min(batch.claims)
