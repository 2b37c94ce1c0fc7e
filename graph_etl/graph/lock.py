"""One writer at a time for each label and type, across processes and machines.

The lock is a node under a uniqueness constraint, made in a transaction that is never committed, so it dies
with its holder. But a dead holder's commits may still be landing, and a server can end the transaction
unnoticed. So every write also passes a fence: a committed node that the next holder deletes before it reads.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import neo4j
from neo4j import exceptions as driver_errors

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import Nodes
from graph_etl.graph.schema import ensure_unique
from graph_etl.settings import log, positive_number

LOCK, FENCE = "_GraphEtlLock", "_GraphEtlFence"
WAIT_SECONDS = 3600
_DRIVER_FAILURES = (driver_errors.Neo4jError, driver_errors.DriverError)


class LockLost(GraphEtlError):
    """Another load may have written since this one compared."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The lock on {name} was lost, to another load or because the server ended its transaction. "
            "What was written so far is sound. Load again to finish."
        )


class Lock:
    """A held lock. Its fences are only made when there is something to write."""

    def __init__(self, graph: Graph, name: str, transaction: neo4j.Transaction) -> None:
        self.graph = graph
        self.name = name
        self.token = uuid.uuid4().hex
        self.has_fences = False
        self._transaction = transaction

    def raise_fences(self) -> None:
        """Make one fence for each writer, and be sure that nobody else has held the lock meanwhile."""
        if self.has_fences:
            return
        self.has_fences = True
        self.graph.rows(
            "UNWIND range(0, $writers - 1) AS writer "
            f"MERGE (f:{FENCE} {{name: $name, writer: writer, token: $token}}) ON CREATE SET f.batch = -1",
            name=self.name,
            token=self.token,
            writers=self.graph.writers,
        )
        try:
            self._transaction.run("RETURN 1").consume()
        except _DRIVER_FAILURES:
            raise LockLost(self.name) from None


@contextmanager
def locked(graph: Graph, name: str) -> Iterator[Lock]:
    """Hold the lock of this name, once every earlier holder's writes have landed or failed."""
    ensure_unique(graph, Nodes(LOCK), ["name"])
    session, transaction = _Waiter(graph, name).wait()
    lock = Lock(graph, name, transaction)
    try:
        graph.rows(f"MATCH (f:{FENCE} {{name: $name}}) DELETE f", name=name)
        yield lock
    finally:
        # If the server is gone, the next holder clears the fences.
        with suppress(*_DRIVER_FAILURES), graph.session() as other:
            if lock.has_fences:
                other.run(f"MATCH (f:{FENCE} {{token: $token}}) DELETE f", token=lock.token).consume()
        with suppress(*_DRIVER_FAILURES):
            session.close()


def holders(graph: Graph) -> dict[str, str]:
    """Who holds each lock now, as far as this user may see."""
    found = graph.rows(
        "SHOW TRANSACTIONS YIELD database, metaData, status, startTime "
        "WHERE database = $database AND metaData.graphEtlLock IS NOT NULL AND NOT status STARTS WITH 'Blocked' "
        "RETURN metaData.graphEtlLock, metaData.holder + ' since ' + startTime",
        database=graph.database,
    )
    return dict(map(tuple, found))


def wait_seconds() -> int:
    """How long to wait for another load."""
    return positive_number("GRAPH_ETL_LOCK_SECONDS") or WAIT_SECONDS


class _Waiter(threading.Thread):
    """Waits in a thread of its own, because the server puts no limit on the wait."""

    def __init__(self, graph: Graph, name: str) -> None:
        super().__init__(daemon=True)
        self.graph = graph
        self.lock_name = name
        self._outcome: tuple[neo4j.Session, neo4j.Transaction] | Exception | None = None
        self._is_wanted = True
        self._handover = threading.Lock()

    def run(self) -> None:
        try:
            outcome: tuple[neo4j.Session, neo4j.Transaction] | Exception = self.graph.retried(self._take)
        except Exception as error:
            outcome = error
        with self._handover:
            self._outcome = outcome
            self._let_go_if_unwanted()

    def wait(self) -> tuple[neo4j.Session, neo4j.Transaction]:
        deadline = time.monotonic() + wait_seconds()
        self.start()
        try:
            self.join(1)
            if self.is_alive():
                log.info(f"Waiting for {self.lock_name}, which {self._holder()} is loading.")
                self.join(deadline - time.monotonic())
            if isinstance(outcome := self._outcome, tuple):
                return outcome
            raise outcome or GraphEtlError(
                f"{self.lock_name} is still being loaded by {self._holder()}. "
                f"Let that load end, or wait longer than {wait_seconds()} s with GRAPH_ETL_LOCK_SECONDS."
            )
        except BaseException:
            with self._handover:
                self._is_wanted = False
                self._let_go_if_unwanted()
            raise

    def _let_go_if_unwanted(self) -> None:
        if not self._is_wanted and isinstance(self._outcome, tuple):
            with suppress(*_DRIVER_FAILURES):
                self._outcome[0].close()

    def _take(self) -> tuple[neo4j.Session, neo4j.Transaction]:
        session = self.graph.session()
        try:
            holder = {
                "graphEtlLock": self.lock_name,
                "holder": f"process {os.getpid()} on {socket.gethostname()}",
            }
            transaction = session.begin_transaction(metadata=holder, timeout=0)
            transaction.run(f"CREATE (:{LOCK} {{name: $name}})", name=self.lock_name).consume()
        except BaseException:
            session.close()
            raise
        return session, transaction

    def _holder(self) -> str:
        try:
            return holders(self.graph).get(self.lock_name, "another load")
        except ServerError:
            return "another load"
