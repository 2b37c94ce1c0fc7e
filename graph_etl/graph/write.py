"""Writing batches in parallel, each exactly once and each checked against the server's counters."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import ServerError
from graph_etl.graph.lock import FENCE, Lock, LockLost
from graph_etl.graph.read import as_parameters
from graph_etl.graph.statements import Statement

DATA_COUNTERS = (
    "nodes_created",
    "nodes_deleted",
    "relationships_created",
    "relationships_deleted",
    "properties_set",
    "labels_added",
    "labels_removed",
)
_FENCE_WRITES = 3

# The fence is locked before its token is read. It notes each batch, so one whose commit had an unknown
# outcome can be sent again. A shortfall divides by zero: Cypher has no other way to roll itself back.
_FENCED = f"""MATCH (f:{FENCE} {{name: $name, writer: $writer}})
SET f.busy = true REMOVE f.busy
WITH f WHERE f.token = $token
WITH f, f.batch = $batch AS landed
SET f.batch = $batch
WITH landed
CALL (landed) {{
  UNWIND range(0, CASE WHEN landed THEN -1 ELSE $rows - 1 END) AS i
  STATEMENT
  RETURN count(*) AS done
}}
RETURN landed, 1 / CASE WHEN landed OR done = $rows THEN 1 ELSE 0 END AS whole"""


class Batch(NamedTuple):
    """Rows to write together, and the ranges of nodes that no other writer may touch meanwhile."""

    rows: range
    claims: frozenset[int] = frozenset()


def fenced(statement: Statement) -> str:
    """The whole query that is sent for a statement."""
    return _FENCED.replace("STATEMENT", statement.cypher, 1)


class Writer:
    """Writes under one lock, and sums the server's counters."""

    def __init__(self, lock: Lock) -> None:
        self.graph = lock.graph
        self.counters: Counter[str] = Counter()
        self.statements: list[str] = []
        self._lock = lock
        self._numbers = itertools.count()
        self._counting = threading.Lock()
        self._most_rows = 2**62

    def write(
        self,
        statement: Statement,
        batches: Sequence[Batch],
        fetch: Callable[[range], pa.Table],
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Run a statement on each batch. `fetch` gives a batch's rows; `advance` hears how many are done."""
        if not batches:
            return
        self._lock.raise_fences()
        self.statements.append(statement.cypher)
        queue = _Queue(batches)

        def work(writer: int) -> None:
            try:
                while batch := queue.take():
                    advance(0)  # A batch's time starts here.
                    self._send(statement, fetch(batch.rows), writer)
                    queue.finish(batch)
                    advance(len(batch.rows))
            except BaseException:
                queue.abandon()
                raise

        with ThreadPoolExecutor(self.graph.writers) as pool:
            try:
                list(pool.map(work, range(min(self.graph.writers, len(batches)))))
            finally:
                queue.abandon()

    def write_one(self, statement: Statement, **values: Any) -> None:
        """Run a statement on one row of our own state, which no counter includes."""
        self._lock.raise_fences()
        self._run(statement, {"rows": 1, **values}, 0)

    def _send(self, statement: Statement, rows: pa.Table, writer: int) -> None:
        if len(rows) <= self._most_rows:
            try:
                self._count(statement, rows, self._run(statement, as_parameters(rows), writer))
                return
            except ServerError as error:
                if not error.is_out_of_memory or len(rows) == 1:
                    raise
                self._most_rows = min(self._most_rows, (len(rows) + 1) // 2)
        self._send(statement, rows[: len(rows) // 2], writer)
        self._send(statement, rows[len(rows) // 2 :], writer)

    def _run(self, statement: Statement, parameters: dict[str, Any], writer: int) -> Counter[str] | None:
        """The server's counters, or None if an earlier try turns out to have been committed."""
        fence = {"name": self._lock.name, "token": self._lock.token, "writer": writer}
        parameters |= {"batch": next(self._numbers), **fence}
        try:
            records, counters = self.graph.run(fenced(statement), parameters, replan=statement.seeks)
        except ServerError as error:
            if error.code.endswith(("ArithmeticError", "EntityNotFound")):
                raise self._changed_meanwhile() from None
            raise
        if not records:
            raise LockLost(self._lock.name)
        if records[0]["landed"]:
            return None
        counted = Counter({name: getattr(counters, name) for name in DATA_COUNTERS})
        return counted - Counter(properties_set=_FENCE_WRITES)

    def _count(self, statement: Statement, rows: pa.Table, counted: Counter[str] | None) -> None:
        sent = Counter({statement.counter: len(rows)} if statement.counter else {})
        if "stale" in rows.column_names:
            sent["relationships_deleted"] = len(rows["stale"].combine_chunks().flatten())
        if counted is not None and any(counted[name] != number for name, number in sent.items()):
            raise self._changed_meanwhile(f" We sent {dict(sent)}, and Neo4j counted {dict(counted)}.")
        with self._counting:
            self.counters += sent if counted is None else counted

    def _changed_meanwhile(self, detail: str = "") -> GraphEtlError:
        return GraphEtlError(
            f"Someone else changed the graph while {self._lock.name} was being written.{detail} "
            "What was written so far is sound. Load again to finish."
        )


class _Queue:
    """Hands out batches so that those under way claim no range twice."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._waiting = list(batches)
        self._claimed: set[int] = set()
        self._changed = threading.Condition()

    def take(self) -> Batch | None:
        with self._changed:
            while self._waiting:
                for position, batch in enumerate(self._waiting):
                    if self._claimed.isdisjoint(batch.claims):
                        self._claimed |= batch.claims
                        return self._waiting.pop(position)
                self._changed.wait()
            return None

    def finish(self, batch: Batch) -> None:
        with self._changed:
            self._claimed -= batch.claims
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._changed.notify_all()
