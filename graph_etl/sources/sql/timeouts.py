"""The two timeouts that drivers lack: psycopg's for an answer, and PyMySQL's for a login."""

import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self

import sqlalchemy as sa


class AnswerTimer:
    """Shuts down a psycopg connection's socket when the server has not answered in time.

    Each statement that SQLAlchemy sends restarts the timer. Code that calls psycopg itself calls `restart` first.
    """

    def __init__(self, seconds: int | None) -> None:
        self.has_expired = False
        self._seconds = seconds
        self._timer: threading.Timer | None = None

    @classmethod
    def of(cls, connection: sa.Connection) -> Self:
        """The timer that watches a psycopg connection."""
        timer: Self = connection.info[cls]
        return timer

    def watch(self, connection: sa.Connection) -> None:
        """Time the connection's statements, if its driver is psycopg."""
        if connection.dialect.driver == "psycopg":
            self._driver: Any = connection.connection.driver_connection
            connection.info[type(self)] = self
            for event in ("before_cursor_execute", "commit", "rollback"):
                sa.event.listen(connection, event, lambda *_: self.restart())

    def restart(self) -> None:
        """Give the server the whole timeout, from now."""
        self.stop()
        if self._seconds:
            self._timer = threading.Timer(self._seconds, self._expire)
            self._timer.daemon = True
            self._timer.start()

    def stop(self) -> None:
        """Stop timing, as while nobody waits for a statement that is under way."""
        if self._timer:
            self._timer.cancel()

    def _expire(self) -> None:
        if self._driver.info.transaction_status.name == "ACTIVE":  # Else the answer has come.
            self.has_expired = True
            with suppress(OSError), socket.fromfd(self._driver.fileno(), socket.AF_INET, socket.SOCK_STREAM) as copy:
                copy.shutdown(socket.SHUT_RDWR)


def connect_within(engine: sa.Engine, seconds: int) -> sa.Connection:
    """A new connection, or TimeoutError. A login that hangs is left to a daemon thread."""
    login: Future[sa.Connection] = Future()

    def log_in() -> None:
        try:
            login.set_result(engine.connect())
        except Exception as error:
            login.set_exception(error)

    threading.Thread(target=log_in, name="graph-etl-login", daemon=True).start()
    return login.result(seconds)
