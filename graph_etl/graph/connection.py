"""The connection to one Neo4j database, with bounded retries and errors that name the fix."""

import logging
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

import neo4j
from neo4j import exceptions as driver_errors
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random_exponential

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph.explaining import OLDEST_SERVER, explain, read_only, too_old
from graph_etl.graph.oauth import token_manager
from graph_etl.settings import Neo4jSettings, log

CONNECT_SECONDS = 10
RETRY_SECONDS = 30
MAX_WRITERS = 8
DATA_COUNTERS = (
    "nodes_created",
    "nodes_deleted",
    "relationships_created",
    "relationships_deleted",
    "properties_set",
    "labels_added",
    "labels_removed",
)
COUNTERS = (*DATA_COUNTERS, "indexes_added", "indexes_removed", "constraints_added", "constraints_removed")
_NULL_HANDLER = logging.NullHandler()


class ServerError(GraphEtlError):
    """Neo4j refused a statement, or could not be reached."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_out_of_memory(self) -> bool:
        """Whether less work at a time may succeed."""
        return _is_memory_code(self.code)


class Graph(AbstractContextManager["Graph", None]):
    """An open connection pool to one Neo4j database. Threads may share it."""

    def __init__(self, settings: Neo4jSettings, *, read_only: bool = False) -> None:
        self.settings = settings
        self.database = settings.database
        # A load also reads from the leader, since a follower may lack another worker's writes.
        self._access = neo4j.READ_ACCESS if read_only else neo4j.WRITE_ACCESS
        self._leader_access = neo4j.WRITE_ACCESS if settings.is_routed else self._access
        self._bookmarks = neo4j.GraphDatabase.bookmark_manager()
        self._planned: set[str] = set()
        self.unique_keys: set[tuple[str, ...]] = set()  # A cache of constraints, each as (label, *properties).
        self._closed = threading.Event()
        self._is_read_only = False  # Known only of a database that a routing driver cannot write to.
        logging.getLogger("neo4j").addHandler(_NULL_HANDLER)  # `explained` reports the driver's errors.
        with self.explained():
            self.driver = open_driver(settings)
        try:
            self._check_server()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close every connection, and end any retries."""
        self._closed.set()
        self.driver.close()

    def session(self, *, on_leader: bool = False, **config: Any) -> neo4j.Session:
        """A driver session on this database that sees all earlier writes of this object."""
        config.setdefault("default_access_mode", self._leader_access if on_leader else self._access)
        return self.driver.session(database=self.database, bookmark_manager=self._bookmarks, **config)

    def run(
        self, cypher: str, parameters: Mapping[str, Any] | None = None, *, replan: bool = False, on_leader: bool = False
    ) -> neo4j.EagerResult:
        """Run a statement that is safe to repeat, in a transaction of its own.

        `replan` is for seeks: a plan cached while the graph was nearly empty scans instead.
        """

        def attempt() -> neo4j.EagerResult:
            option = "replan=force " if replan and cypher not in self._planned else ""
            self._planned.add(cypher)
            with self.session(on_leader=on_leader) as session:
                return session.run(f"{self.language} {option}{cypher}", dict(parameters or {})).to_eager_result()

        return self.retried(attempt)

    def rows(self, cypher: str, **parameters: Any) -> list[neo4j.Record]:
        """The records of a statement that is safe to repeat."""
        return self.run(cypher, parameters).records

    def execute(self, statements: Sequence[str], parameters: Mapping[str, Any]) -> dict[str, int]:
        """Commit users' statements in turn, and sum Neo4j's counters. None is retried, as it may not be idempotent."""
        counters = Counter[str]()
        for number, statement in enumerate(statements, 1):
            try:
                with self.explained(), self.session() as session:
                    counted = session.run(statement, dict(parameters)).consume().counters
            except ServerError as error:
                place = f"Statement {number} of {len(statements)} failed, and those before it are committed. "
                raise ServerError(f"{place}{error}" if number > 1 else str(error), error.code) from None
            counters += {name: getattr(counted, name) for name in COUNTERS}
        return dict(counters)

    def retried[T](self, attempt: Callable[[], T]) -> T:
        """Call `attempt`, and retry it with backoff and a deadline after a transient error, such as a deadlock."""
        failures = Retrying(
            retry=retry_if_exception(lambda error: self._is_transient(error) and not self._closed.is_set()),
            wait=wait_random_exponential(multiplier=0.02, max=2),
            stop=stop_after_delay(self.settings.driver.get("max_transaction_retry_time", RETRY_SECONDS)),
            reraise=True,
        )
        with self.explained():
            try:
                return attempt()
            except Exception as error:  # The clock starts here, as one attempt may outlast it.
                if not self._is_transient(error):
                    raise
            return failures(attempt)

    @property
    def language(self) -> str:
        """The prefix of our statements. They run in either version, and sharded databases and VECTOR need the newer."""
        return "CYPHER 25" if self.has_vectors else "CYPHER 5"

    @cached_property
    def writers(self) -> int:
        """How many transactions to run at once: one per core of the server."""
        pool: int | None = self.settings.driver.get("max_connection_pool_size")
        wanted = self.settings.writers or max(2, min(self._cores(), MAX_WRITERS))
        return min(wanted, pool - 1) if pool else wanted  # The lock keeps one connection.

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the driver's exceptions into `ServerError` or `UsageError`."""
        try:
            yield
        except driver_errors.ConfigurationError as error:
            # Before 5.7, a server is turned away for its protocol, before it has told its version.
            if isinstance(error, driver_errors.UnsupportedServerProduct) or "for the Bolt Protocol" in str(error):
                raise ServerError(too_old(self.settings, "an old version, or another product")) from None
            raise UsageError(f"NEO4J_URI {self.settings.uri} cannot be used: {error}") from None
        except (driver_errors.Neo4jError, driver_errors.DriverError) as error:
            code = getattr(error, "code", None) or ""
            if self._is_read_only and code.endswith("AccessMode"):
                raise ServerError(read_only(self.settings), code) from None
            raise ServerError(explain(error, self.settings), code) from None

    def _cores(self) -> int:
        try:
            (system,) = self.rows(
                "CALL dbms.queryJmx('java.lang:type=OperatingSystem') YIELD attributes "
                "RETURN attributes.AvailableProcessors.value"
            )
            return int(system[0])
        except ServerError, ValueError, TypeError:  # Hosted servers may not tell.
            return min(os.cpu_count() or 2, 4)

    def _is_transient(self, error: BaseException) -> bool:
        if isinstance(error, driver_errors.NotALeader | driver_errors.ForbiddenOnReadOnlyDatabase):
            return self.settings.is_routed  # Else the next try would meet the same server.
        if isinstance(error, driver_errors.Neo4jError):
            return error.is_retryable() and not _is_memory_code(error.code or "")
        if isinstance(error, driver_errors.ServiceUnavailable | driver_errors.ConnectionAcquisitionTimeoutError):
            return True
        return isinstance(error, driver_errors.DriverError) and error.is_retryable()

    def _check_server(self) -> None:
        """Check the server's version. The leader is asked first, since its bookmark makes followers catch up."""
        with self.explained():
            try:
                summary = self._ping(self._leader_access)
            except driver_errors.SessionExpired, driver_errors.NotALeader:
                summary = self._ping(neo4j.READ_ACCESS)  # A wrong address fails here, at once.
                self._wait_for_leader(summary.database)
        self.database = summary.database
        # Bolt 6 came together with Cypher 25's VECTOR.
        self.has_vectors = (summary.server.protocol_version or ()) >= (6, 0)
        agent = summary.server.agent or ""
        if tuple(map(int, re.findall(r"\d+", agent.partition("/")[2])[:2])) < OLDEST_SERVER:
            raise ServerError(too_old(self.settings, agent))

    def _wait_for_leader(self, database: str | None) -> None:
        """Wait out an election. Reading goes on without a leader if none comes, or if the database is read-only."""
        with self.session(default_access_mode=neo4j.READ_ACCESS) as session:
            shown = session.run("SHOW DATABASES YIELD name, access WHERE name = $name RETURN access", name=database)
            self._is_read_only = "read-only" in shown.value()
        if not self._is_read_only:
            try:
                self.retried(lambda: self._ping(self._leader_access))
                return
            except ServerError as error:
                if self._access == neo4j.WRITE_ACCESS:
                    raise
                log.warning(f"{error} Reading goes on from a server that may lack the latest writes.")
        self._access = self._leader_access = neo4j.READ_ACCESS

    def _ping(self, access: str) -> neo4j.ResultSummary:
        with self.session(default_access_mode=access) as session:
            try:
                return session.run("RETURN 1").consume()
            except ValueError as error:  # How the driver reports a host name that does not resolve.
                raise driver_errors.ServiceUnavailable(str(error)) from None


def open_driver(settings: Neo4jSettings) -> neo4j.Driver:
    """Open a driver that by default has no telemetry, no notifications and short connection timeouts."""
    options = {"telemetry_disabled": True, "connection_timeout": CONNECT_SECONDS / 2, **settings.driver}
    # The acquisition timeout also covers the handshake, and leaves time for a host's second address.
    options.setdefault("connection_acquisition_timeout", 2 * options["connection_timeout"])
    if not any("notification" in name for name in options):
        options["notifications_min_severity"] = "OFF"
    if categories := options.pop("notifications_disabled_categories", None):  # The driver's older name.
        options["notifications_disabled_classifications"] = [
            *options.get("notifications_disabled_classifications", ()),
            *categories,
        ]
    basic = (settings.username or "neo4j", settings.password) if settings.password else None
    auth = token_manager(settings) if settings.token_url else basic
    return neo4j.GraphDatabase.driver(settings.uri, auth=auth, **options)


def _is_memory_code(code: str) -> bool:
    return "OutOfMemory" in code or code.endswith("TransactionMemoryLimit")
