"""Writing batches in parallel, each exactly once and each checked against the server's counters."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.graph.batches import Batches, Rows
from graph_etl.graph.connection import DATA_COUNTERS, ServerError
from graph_etl.graph.entities import guard
from graph_etl.graph.lock import FENCE, Lock, LockLost
from graph_etl.graph.read import as_parameters
from graph_etl.graph.statements import Statement

_FENCE_WRITES = 3

# The fence is locked before its token is read. It notes each batch, so one whose commit had an unknown
# outcome can be sent again. A shortfall divides by zero: Cypher has no other way to roll itself back.
_FENCED = f"""MATCH (f) WHERE id(f) = $fence {guard(("f", FENCE))}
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
"""
_ALL_OR_NOTHING = "RETURN landed, 1 / CASE WHEN landed OR done = $rows THEN 1 ELSE 0 END AS whole"
_WITH_RECEIPT = "FOREACH (_ IN CASE WHEN landed THEN [] ELSE [1] END | {}) RETURN landed"


def fenced(statement: Statement) -> str:
    """The whole query that is sent for a statement."""
    ending = _WITH_RECEIPT.format(statement.receipt) if statement.receipt else _ALL_OR_NOTHING
    return _FENCED.replace("STATEMENT", statement.cypher, 1) + ending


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
        batches: Batches,
        advance: Callable[[int], None],
        writers: int,
        parameters: Callable[[Rows], dict[str, Any]] = as_parameters,
    ) -> None:
        """Run a statement on each batch, so many at a time. `advance` hears how many rows are done."""
        self._lock.raise_fences()
        self.statements.append(statement.cypher)

        def work(writer: int) -> None:
            try:
                advance(0)  # The first batch's time starts here.
                for rows in batches.for_writer():
                    self._send(statement, rows, writer, parameters)
                    advance(len(rows))
            except BaseException:
                batches.abandon()
                raise

        with ThreadPoolExecutor(writers) as pool:
            try:
                list(pool.map(work, range(writers)))
            finally:
                batches.abandon()

    def write_one(self, statement: Statement, **values: Any) -> None:
        """Run a statement on one row of our own state, which no counter includes."""
        self._lock.raise_fences()
        self._run(statement, {"rows": 1, **values}, 0)

    def _send(
        self, statement: Statement, rows: Rows, writer: int, parameters: Callable[[Rows], dict[str, Any]]
    ) -> None:
        if len(rows) <= self._most_rows:
            try:
                self._count(statement, rows, self._run(statement, parameters(rows), writer))
                return
            except ServerError as error:
                if not error.is_out_of_memory or len(rows) == 1:
                    raise
                self._most_rows = min(self._most_rows, (len(rows) + 1) // 2)
        self._send(statement, rows[: len(rows) // 2], writer, parameters)
        self._send(statement, rows[len(rows) // 2 :], writer, parameters)

    def _run(self, statement: Statement, parameters: dict[str, Any], writer: int) -> Counter[str] | None:
        """The server's counters, or None if an earlier try turns out to have been committed."""
        parameters |= {"batch": next(self._numbers), "fence": self._lock.fences[writer], "token": self._lock.token}
        try:
            records, summary, _ = self.graph.run(fenced(statement), parameters, replan=statement.seeks)
        except ServerError as error:
            if error.code.endswith(("ArithmeticError", "EntityNotFound")):
                raise self._changed_meanwhile() from None
            if error.code.endswith("ConstraintValidationFailed") and statement.counter == "nodes_created":
                advice = "If another writer has just made that node, load again. What was written so far is sound."
                raise ServerError(f"{error} {advice}", error.code) from None
            raise
        if not records:
            raise LockLost(self._lock.name)
        if records[0]["landed"]:
            return None
        counted = Counter({name: getattr(summary.counters, name) for name in DATA_COUNTERS})
        return counted - Counter(properties_set=_FENCE_WRITES)

    def _count(self, statement: Statement, rows: Rows, counted: Counter[str] | None) -> None:
        sent = Counter({statement.counter: len(rows)} if statement.counter else {})
        if statement.also_deletes:
            sent["relationships_deleted"] = len(pc.list_flatten(rows[statement.also_deletes]))
        if (
            counted is not None
            and not statement.receipt
            and any(counted[name] != number for name, number in sent.items())
        ):
            raise self._changed_meanwhile(f" We sent {dict(sent)}, and Neo4j counted {dict(counted)}.")
        with self._counting:
            self.counters += sent if counted is None else counted

    def _changed_meanwhile(self, detail: str = "") -> GraphEtlError:
        return GraphEtlError(
            f"Someone else changed the graph while {self._lock.name} was being written.{detail} "
            "What was written so far is sound. Load again to finish."
        )
