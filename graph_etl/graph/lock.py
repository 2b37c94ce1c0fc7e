"""One writer at a time for each label and type, across processes and machines.

The lock is a node under a uniqueness constraint, made in a transaction that is never committed, so it dies
with its holder. But a dead holder's commits may still be landing, and a server can end the transaction
unnoticed. So every write also passes a fence: a committed node that the next holder deletes before it reads.

After a change of leader there can even be two holders, since the old leader keeps the transaction open. Each renews the
load state's revision before it writes. So a holder that has raised its fences deletes all others once more, and
writes only if the revision is still the one that it saw before it read.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

import neo4j
from neo4j import exceptions as driver_errors

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import CONNECT_SECONDS, Graph, ServerError
from graph_etl.graph.entities import Nodes
from graph_etl.graph.names import OURS
from graph_etl.graph.schema import ensure_unique
from graph_etl.settings import log, positive_number

LOCK, FENCE = "_GraphEtlLock", "_GraphEtlFence"
WAIT_SECONDS = 3600
HEARTBEAT_SECONDS = 1
POLL_SECONDS = 0.2
# The work that needs a database to itself, and sets a marker for as long as it is unfinished, with the way out.
EXCLUSIVE_WORK = {
    "restore": "run `graph-etl restore` again to finish it. "
    f"To give it up, run: MATCH (m:{OURS} {{asset: 'restore'}}) DELETE m",
    "migration": "finish it with `graph-etl migrate`, or the job `migrate` in Dagster.",
}
_REVISIONS = f"MATCH (s:{OURS}) WHERE s.asset IN $names WITH s ORDER BY s.asset RETURN collect(s.revision)"
_DELETE_OTHER_FENCES = f"""CALL () {{ {_REVISIONS} AS before }}
CALL (before) {{
  MATCH (f:{FENCE})
  WHERE f.token <> $token AND any(name IN coalesce(f.names, [f.name]) WHERE name IN $names)
    AND coalesce(before = $revisions, true)
  DELETE f
}}
CALL () {{ {_REVISIONS} AS after }}
RETURN before, after"""
_DRIVER_FAILURES = (driver_errors.Neo4jError, driver_errors.DriverError)


class LockLost(GraphEtlError):
    """A load lost its lock, so another load may have written since this one compared."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"The lock on {name} was lost, to another load or because the server ended its transaction. "
            "What was written so far is sound. Load again to finish."
        )


class Lock:
    """A held lock. Its fences are only made when there is something to write."""

    def __init__(self, graph: Graph, name: str, thread: _LockThread) -> None:
        self.graph = graph
        self.name = name
        self.names = thread.lock_names
        self.token = uuid.uuid4().hex
        self.has_fences = False
        self.fences: list[int] = []  # Each writer's, by id: a search would need an index that users may drop.
        self._thread = thread
        self._revisions: list[str] = []

    def take_over(self) -> None:
        """Delete the fences of earlier holders, and note the revisions that those left."""
        before, self._revisions = self._delete_other_fences(None)
        while before != self._revisions:  # Such a holder's last commit has just landed.
            before, self._revisions = self._delete_other_fences(None)
        if self.name in EXCLUSIVE_WORK:  # That work has no revision, so its fences have to stand from the start.
            self.raise_fences()

    def raise_fences(self) -> None:
        """Create one fence for each writer, and check that no other holder has written since `take_over`."""
        if self.fences:
            return
        self.has_fences = True
        found = self.graph.rows(
            "UNWIND range(0, $writers - 1) AS writer "
            f"MERGE (f:{FENCE} {{name: $name, writer: writer, token: $token}}) "
            "ON CREATE SET f.batch = -1, f.names = $names RETURN id(f)",
            name=self.name,
            names=self.names,
            token=self.token,
            writers=self.graph.writers,
        )
        if not self._thread.still_holds() or self._delete_other_fences(self._revisions)[1] != self._revisions:
            raise LockLost(self.name)
        self.fences = [fence for (fence,) in found]

    def _delete_other_fences(self, revisions: list[str] | None) -> list[list[str]]:
        """Delete them, unless the revisions differ from those given. Returns the revisions before and after."""
        return list(self.graph.rows(_DELETE_OTHER_FENCES, names=self.names, token=self.token, revisions=revisions)[0])


@contextmanager
def locked(graph: Graph, name: str, *, also: Collection[str] = (), despite: Collection[str] = ()) -> Iterator[Lock]:
    """Hold the lock of this name, and `also` others, once every earlier holder's writes have landed or failed.

    From the start of a restore or migration to its end, a lock is given only `despite` that work.
    """
    ensure_unique(graph, Nodes(LOCK), ["name"])
    thread = _LockThread(graph, name, also)
    lock = Lock(graph, name, thread)
    try:
        thread.acquire()
        lock.take_over()
        check_finished(graph, [work for work in EXCLUSIVE_WORK if work not in despite])
        yield lock
    finally:
        if lock.has_fences:  # If the server is gone, the next holder clears them.
            with suppress(*_DRIVER_FAILURES), graph.session() as session:
                cypher = f"{graph.language} MATCH (f:{FENCE} {{token: $token}}) DELETE f"
                session.run(cypher, token=lock.token).consume()
        thread.release()


def check_finished(graph: Graph, works: list[str]) -> None:
    """Fail during any of these kinds of exclusive work, and after a crash of it."""
    for (work,) in graph.rows(f"MATCH (m:{OURS}) WHERE m.asset IN $works RETURN m.asset", works=works) if works else ():
        raise GraphEtlError(
            f"The database {graph.database!r} holds an unfinished {work}. Let it end, or {EXCLUSIVE_WORK[work]}"
        )


@contextmanager
def stable_ids(graph: Graph) -> Iterator[None]:
    """Keep Neo4j from reusing ids, by holding a transaction open: an id is reused only once older ones have ended."""
    thread = _StableIdThread(graph, "the database")
    try:
        thread.acquire()
        yield
        if not thread.still_holds():
            raise GraphEtlError(
                "The server ended the transaction that keeps ids from being reused during an export. Export again."
            )
    finally:
        thread.release()


def holders(graph: Graph) -> dict[str, str]:
    """Who holds each lock now, as far as this user may see."""
    found = graph.run(
        "SHOW TRANSACTIONS YIELD database, metaData, status, startTime "
        "WHERE database = $database AND metaData.graphEtlLock IS NOT NULL AND NOT status STARTS WITH 'Blocked' "
        "RETURN metaData.graphEtlLock, metaData.holder + ' since ' + toString(startTime)",
        {"database": graph.database},
        on_leader=True,  # A server lists only its own transactions.
    )
    return dict(map(tuple, found.records))


def wait_while(busy: Callable[[], str | None]) -> None:
    """Poll `busy` until it returns None. On timeout, fail with the cause that it returns."""
    deadline = time.monotonic() + wait_seconds()
    while cause := busy():
        if time.monotonic() > deadline:
            raise still_busy(cause)
        time.sleep(POLL_SECONDS)


def wait_seconds() -> int:
    """How many seconds to wait for another load's lock."""
    return positive_number("GRAPH_ETL_LOCK_SECONDS") or WAIT_SECONDS


def still_busy(cause: str) -> GraphEtlError:
    """The error for a wait that has timed out."""
    return GraphEtlError(f"{cause}. Let it end, or wait longer than {wait_seconds()} s with GRAPH_ETL_LOCK_SECONDS.")


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


class _LockThread(threading.Thread):
    """Takes and holds the lock in a thread of its own.

    By default the server puts no limit on the wait for a lock. It cannot shut down while a transaction lies idle.
    """

    def __init__(self, graph: Graph, name: str, also: Collection[str] = ()) -> None:
        super().__init__(daemon=True)
        self.graph = graph
        self.lock_name = name
        self.lock_names = sorted({name, *also})  # One order for all prevents deadlocks.
        self._transaction: Future[neo4j.Transaction] = Future()
        self._released = threading.Event()
        self._in_use = threading.Lock()

    def run(self) -> None:
        try:
            session, transaction = self.graph.retried(self._take)
        except Exception as error:
            self._transaction.set_exception(error)
            return
        self._transaction.set_result(transaction)
        while not self._released.wait(HEARTBEAT_SECONDS) and self.still_holds():
            pass
        with self._in_use, suppress(*_DRIVER_FAILURES):
            session.close()

    def acquire(self) -> None:
        seconds = wait_seconds()
        self.start()
        if not wait([self._transaction], 1).done:
            name, holder = self._holder(unknown="")  # A slow server may show none, or our own transaction.
            if holder and not holder.startswith(f"{_this_process()} "):
                log.info(f"Waiting for {name}. It is being loaded by {holder}.")
        if not wait([self._transaction], seconds).done:
            raise still_busy(" is still being loaded by ".join(self._holder()))
        self._transaction.result()

    def still_holds(self) -> bool:
        with self._in_use, suppress(*_DRIVER_FAILURES):
            self._transaction.result().run("RETURN 1").consume()
            return True
        return False

    def release(self) -> None:
        """Release the lock. A thread that is still waiting releases it as soon as it has acquired it."""
        self._released.set()
        if self._transaction.done():
            self.join(CONNECT_SECONDS)

    def _take(self) -> tuple[neo4j.Session, neo4j.Transaction]:
        while True:
            session = self.graph.session(on_leader=True)
            try:
                return session, self._begin(session)
            except BaseException as error:
                session.close()
                # The server's limit on a wait, db.lock.acquisition.timeout, is not the user's limit on this one.
                if self._released.is_set() or not str(getattr(error, "code", "")).endswith("LockAcquisitionTimeout"):
                    raise

    def _begin(self, session: neo4j.Session) -> neo4j.Transaction:
        holder = {"graphEtlLock": self.lock_name, "holder": _this_process()}
        transaction = session.begin_transaction(metadata=holder, timeout=0)
        transaction.run(
            f"{self.graph.language} UNWIND $names AS name CREATE (:{LOCK} {{name: name}})", names=self.lock_names
        ).consume()
        return transaction

    def _holder(self, unknown: str = "another load") -> tuple[str, str]:
        """Which of the locks someone holds, and who."""
        try:
            held = holders(self.graph)
        except ServerError:
            held = {}
        return next(((name, held[name]) for name in self.lock_names if name in held), (self.lock_name, unknown))


class _StableIdThread(_LockThread):
    """Holds open a transaction that locks nothing."""

    def _begin(self, session: neo4j.Session) -> neo4j.Transaction:
        transaction = session.begin_transaction(timeout=0)
        transaction.run(f"{self.graph.language} MATCH (e) RETURN id(e) LIMIT 1").consume()
        return transaction
