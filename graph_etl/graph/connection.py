"""One database, with retries that end and errors that say what to do."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import neo4j
from neo4j import exceptions as driver_errors
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random_exponential

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.settings import Neo4jSettings

OLDEST_SERVER = (5, 26)
CONNECT_SECONDS = 10
RETRY_SECONDS = 30
MOST_WRITERS = 8
T = TypeVar("T")

logging.getLogger("neo4j").addHandler(logging.NullHandler())  # We report its failures ourselves.


class Answer(NamedTuple):
    """The records of a statement, and what the server says that it changed."""

    records: list[neo4j.Record]
    counters: neo4j.SummaryCounters


class ServerError(GraphEtlError):
    """Neo4j refused a statement, or could not be reached."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_out_of_memory(self) -> bool:
        """Whether less work at a time may succeed."""
        return _is_memory_code(self.code)


class Graph:
    """An open connection pool to one Neo4j database. Threads may share it."""

    def __init__(self, settings: Neo4jSettings, *, read_only: bool = False) -> None:
        self.settings = settings
        self.database = settings.database
        # A load also reads from the leader, since a follower may lack another worker's writes.
        self._access = neo4j.READ_ACCESS if read_only else neo4j.WRITE_ACCESS
        self._bookmarks = neo4j.GraphDatabase.bookmark_manager()
        self._planned: set[str] = set()
        self.unique_keys: set[tuple[str, ...]] = set()  # Each a label and properties, as last seen.
        self._closed = threading.Event()
        with self.explained():
            self.driver = open_driver(settings)
        try:
            self._check_server()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close every connection, and end any retries."""
        self._closed.set()
        self.driver.close()

    def session(self, **config: Any) -> neo4j.Session:
        """A driver session on this database that sees all earlier writes of this object."""
        config.setdefault("default_access_mode", self._access)
        return self.driver.session(database=self.database, bookmark_manager=self._bookmarks, **config)

    def run(self, cypher: str, parameters: Mapping[str, Any] | None = None, *, replan: bool = False) -> Answer:
        """Run a statement that is safe to repeat, in a transaction of its own.

        `replan` is for seeks: a plan cached while the graph was nearly empty scans instead.
        """

        def attempt() -> Answer:
            option = "replan=force " if replan and cypher not in self._planned else ""
            self._planned.add(cypher)
            with self.session() as session:
                result = session.run(f"CYPHER 5 {option}{cypher}", dict(parameters or {}))
                return Answer(list(result), result.consume().counters)

        return self.retried(attempt)

    def rows(self, cypher: str, **parameters: Any) -> list[neo4j.Record]:
        """The records of a statement that is safe to repeat."""
        return self.run(cypher, parameters).records

    def retried(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` again after a deadlock or a lost connection, at once at first, and not for ever."""
        failures = Retrying(
            retry=retry_if_exception(lambda error: _may_pass(error) and not self._closed.is_set()),
            wait=wait_random_exponential(multiplier=0.02, max=2),
            stop=stop_after_delay(RETRY_SECONDS),
            reraise=True,
        )
        with self.explained():
            try:
                return attempt()
            except Exception as error:  # The clock starts here, as one attempt may outlast it.
                if not _may_pass(error):
                    raise
            return failures(attempt)

    @cached_property
    def writers(self) -> int:
        """How many transactions to run at once: one per core of the server."""
        if self.settings.writers:
            return self.settings.writers
        try:
            (system,) = self.rows(
                "CALL dbms.queryJmx('java.lang:type=OperatingSystem') YIELD attributes "
                "RETURN attributes.AvailableProcessors.value"
            )
            cores = int(system[0])
        except (ServerError, ValueError, TypeError):  # Hosted servers may not tell.
            cores = min(os.cpu_count() or 2, 4)
        return max(2, min(cores, MOST_WRITERS))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the driver's exceptions into ours."""
        try:
            yield
        except driver_errors.ConfigurationError as error:
            raise UsageError(f"NEO4J_URI {self.settings.uri} cannot be used: {error}") from None
        except (driver_errors.Neo4jError, driver_errors.DriverError) as error:
            raise ServerError(self._explain(error), getattr(error, "code", None) or "") from None

    def _explain(self, error: Exception) -> str:
        where, code = f"Neo4j at {self.settings.uri}", getattr(error, "code", None) or ""
        said = str(getattr(error, "message", None) or error).strip()
        if isinstance(error, driver_errors.AuthError) and not self.settings.password:
            return f"{where} wants a password, and NEO4J_PASSWORD is not set."
        if isinstance(error, driver_errors.AuthError) or code.endswith("AuthenticationRateLimit"):
            return f"{where} refused the user or password. Check NEO4J_USERNAME and NEO4J_PASSWORD."
        if code.endswith("DatabaseNotFound"):
            return f"{where} has no database {self.database!r}. Check NEO4J_DATABASE."
        if code.endswith("AccessMode"):
            return "This query may only read. To write with Cypher of your own, use Neo4jResource.get_driver()."
        if re.search("ReadOnly|Forbidden", code):
            return f"{where} does not allow this: {said} Use a database and a user with the rights for it."
        if code:
            return f"{where} answered: {said} ({code})"
        if re.search("certificate", _causes(error), re.IGNORECASE):
            return (
                f"The certificate of {where} is not trusted. Name its authority in SSL_CERT_FILE, "
                "or use neo4j+ssc:// for a self-signed one."
            )
        secure = " If it does not use TLS, leave out the +s." if "+s" in self.settings.uri.partition(":")[0] else ""
        said = said.splitlines()[0].rstrip(".")
        return f"{where} cannot be reached: {said}. Check NEO4J_URI and that the server runs.{secure}"

    def _check_server(self) -> None:
        with self.explained(), self.session() as session:
            try:
                summary = session.run("RETURN 1").consume()
            except ValueError as error:  # How the driver reports a host name that does not resolve.
                raise driver_errors.ServiceUnavailable(str(error)) from None
        self.database = summary.database
        agent = summary.server.agent or ""
        if tuple(map(int, re.findall(r"\d+", agent.partition("/")[2])[:2])) < OLDEST_SERVER:
            raise ServerError(f"{self.settings.uri} runs {agent}. graph-etl needs Neo4j 5.26 or later.")


def open_driver(settings: Neo4jSettings) -> neo4j.Driver:
    """A driver that reports nothing home and waits for no connection for long."""
    return neo4j.GraphDatabase.driver(
        settings.uri,
        auth=(settings.username or "neo4j", settings.password) if settings.password else None,
        telemetry_disabled=True,
        notifications_min_severity="OFF",
        connection_timeout=CONNECT_SECONDS,
        connection_acquisition_timeout=2 * CONNECT_SECONDS,
    )


def _is_memory_code(code: str) -> bool:
    return "OutOfMemory" in code or code.endswith("TransactionMemoryLimit")


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, driver_errors.Neo4jError):
        return error.is_retryable() and not _is_memory_code(error.code or "")
    return isinstance(error, driver_errors.ServiceUnavailable | driver_errors.SessionExpired)


def _causes(error: BaseException | None) -> str:
    if error is None:
        return ""
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return " ".join([str(error), *map(_causes, members), _causes(error.__cause__ or error.__context__)])
