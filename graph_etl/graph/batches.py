"""Hands batches of rows to parallel writers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

type Rows = pa.RecordBatch | pa.Table


class Stream:
    """Batches in their order, to whichever writer is free."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._batches = batches
        self._lock = threading.Lock()

    def for_writer(self) -> Iterator[Rows]:
        while (rows := self._take()) is not None:
            yield rows

    def abandon(self) -> None:
        self._batches = iter(())

    def _take(self) -> Rows | None:
        with self._lock:
            return next(self._batches, None)


class Tile(NamedTuple):
    """Rows to write together, and the ranges of nodes that no other writer may touch meanwhile."""

    rows: range
    claims: frozenset[int]


class Tiles:
    """Hands out tiles so that no two in progress claim the same range of nodes. `fetch` returns a tile's rows."""

    def __init__(self, tiles: Sequence[Tile], fetch: Callable[[range], pa.Table]) -> None:
        self._waiting, self._fetch = list(tiles), fetch
        self._claimed: set[int] = set()
        self._changed = threading.Condition()

    def for_writer(self) -> Iterator[Rows]:
        while tile := self._take():
            yield self._fetch(tile.rows)
            with self._changed:
                self._claimed -= tile.claims
                self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._changed.notify_all()

    def _take(self) -> Tile | None:
        with self._changed:
            while self._waiting:
                for position, tile in enumerate(self._waiting):
                    if self._claimed.isdisjoint(tile.claims):
                        self._claimed |= tile.claims
                        return self._waiting.pop(position)
                self._changed.wait()
            return None


# A thread-safe supply of batches, each of which goes to one writer. A writer asks `for_writer` for the next batch
# only when it has written the last. After `abandon`, no more are handed out.
Batches = Stream | Tiles
