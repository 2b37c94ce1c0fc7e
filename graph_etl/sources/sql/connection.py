"""Connects to SQL databases, with timeouts and with errors that hold no password."""

import os
import re
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.sources.reader import Request
from graph_etl.sources.urls import redact_secrets

CONNECT_SECONDS = 10
MARKS_TABLE = "_graph_etl_marks"  # Where outputs keep their state.
_DEFAULT_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "mssql": "mssql+pymssql",
    "duckdb": "duckdb+graph_etl",
}
FILE_BACKENDS = ("sqlite", "duckdb")
_EXTRAS = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql", "mssql": "mssql"}
_DIALECTS = {"snowflake": "snowflake-sqlalchemy", "bigquery": "sqlalchemy-bigquery"}
# TCP keepalives find a host that has vanished within a minute.
_LIBPQ = {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_OPTIONS: dict[str, Mapping[str, object]] = {
    # A SQL_ASCII database would give bytes, and a prepared statement would stay in a pooler's shared session.
    "psycopg": _LIBPQ | {"client_encoding": "utf8", "prepare_threshold": None},
    "psycopg2": _LIBPQ,
    "pymysql": {"connect_timeout": CONNECT_SECONDS},
    "pymssql": {"login_timeout": CONNECT_SECONDS},
}
_TIMEOUT_OPTIONS = {"pymysql": ("read_timeout", "write_timeout"), "pymssql": ("timeout",)}
_SECRET_KEY = re.compile("pass|pwd|secret|token|key|credentials|odbc_connect", re.IGNORECASE)


def database_url(owner: Model | Request, name: str) -> sa.URL:
    """The URL of an entry of `databases`, with its password and with a file's path made absolute."""
    database = owner.databases[name]

    def variable(key: str) -> str:
        if not (value := os.environ.get(getattr(database, key))):
            raise GraphEtlError(f"The database {name} needs {getattr(database, key)}. Set it, or put it in .env.")
        return value

    try:
        url = sa.make_url(database.url or variable("url_env"))
    except sa.exc.ArgumentError, ValueError:
        raise owner.error(("databases", name), "the URL must look like postgresql://user@host/database.") from None
    # An @ in a password ends it early, and the rest would show up in errors as a host or a database.
    if url.password is not None and "@" in f"{url.host}{url.database or url.query}":
        raise owner.error(("databases", name), "write an @ in the password as %40, or use `password_env`.")
    url = url.set(drivername=_DEFAULT_DRIVERS.get(url.drivername, url.drivername))
    if url.get_backend_name() in FILE_BACKENDS and url.database:
        if owner.data_url and not Path(url.database).is_absolute():
            cause = "a database's file cannot be opened at the URL of --data. Give its absolute path, or `url_env`."
            raise owner.error(("databases", name), cause)
        return url.set(database=str(owner.folder / url.database))
    return url.set(password=variable("password_env")) if database.password_env else url


@contextmanager
def connect(url: sa.URL, name: str, *, may_create: bool = False, timeout: int | None = None) -> Iterator[sa.Connection]:
    """Open a connection. Its errors, also while it is used, name the database and hide the password.

    `timeout` is the seconds to wait for any one answer.
    """
    backend = url.get_backend_name()
    if backend in FILE_BACKENDS and not may_create and not Path(url.database or "").is_file():
        raise GraphEtlError(f"The database {name} is not at {url.database}.")
    driver_errors: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError,)
    connection, timer = None, AnswerTimer(timeout)
    try:
        engine = _engine(url, name, timeout)
        driver_errors += (engine.dialect.loaded_dbapi.Error,)
        with _connected(engine, name) as connection:
            try:
                timer.watch(connection)
                if connection.dialect.name == "postgresql":  # Else timestamps would follow the server's zone.
                    connection.exec_driver_sql("SET TIME ZONE 'UTC'")
                    connection.commit()
                yield connection
            except driver_errors:
                connection.invalidate()  # If it is lost, the rollback on closing would fail too.
                raise
    except driver_errors as error:
        message = "it timed out" if timer.has_expired else _redacted(getattr(error, "orig", None) or error, url)
        if connection is not None and timeout and re.search("timed out|wait timeout", message):
            message += ". If it is only slow, raise its `timeout`."
        if "Could not set lock on file" in message:
            message = "another process has it open for writing, and DuckDB then allows no reader. Let that one end."
        raise GraphEtlError(f"The database {name} failed: {message}") from None
    finally:
        timer.stop()


def column_name(connection: sa.Connection, reflected: str) -> str:
    """A reflected column's true name. SQLAlchemy leaves MySQL's backticks doubled."""
    return reflected.replace("``", "`") if connection.dialect.name in ("mysql", "mariadb") else reflected


def column_types(dialect: str, reflected: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The type of each reflected column. BigQuery's dialect also lists a struct's fields, which are no columns."""
    return {
        column["name"]: column["type"] for column in reflected if dialect != "bigquery" or "." not in column["name"]
    }


def _engine(url: sa.URL, name: str, timeout: int | None) -> sa.Engine:
    backend = url.get_backend_name()
    sa.dialects.registry.register("duckdb.graph_etl", f"{__package__}.duckdb_dialect", "DuckdbDialect")
    try:
        driver = url.get_driver_name()
        options = {
            **_OPTIONS.get(driver, {}),
            **dict.fromkeys(_TIMEOUT_OPTIONS.get(driver, ()) if timeout else (), timeout),
        }
        options = {key: value for key, value in options.items() if key not in url.query}
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)
    except ImportError as error:
        fix = f"graph-etl with its [{_EXTRAS[backend]}] extra" if backend in _EXTRAS else "it"
        raise GraphEtlError(f"The database {name} needs the driver {error.name}. Install {fix}.") from None
    except sa.exc.NoSuchModuleError:
        fix = f"Install {_DIALECTS[backend]}" if backend in _DIALECTS else "Check the URL, or install its dialect"
        raise GraphEtlError(f"The database {name} is {url.drivername}, which SQLAlchemy lacks. {fix}.") from None
    except (ValueError, TypeError) as error:
        raise GraphEtlError(f"The URL of the database {name} has a bad option: {_redacted(error, url)}") from None


def _connected(engine: sa.Engine, name: str) -> sa.Connection:
    try:
        if engine.driver == "pymysql":  # Its `read_timeout` would apply to the login too.
            given = (engine.url.normalized_query.get(key, ()) for key in ("connect_timeout", "read_timeout"))
            return connect_within(engine, max(map(int, chain(*given)), default=CONNECT_SECONDS))
        return engine.connect()
    except TimeoutError:
        raise GraphEtlError(f"The database {name} failed: the login timed out. Check its host and port.") from None
    except (ValueError, TypeError) as error:  # How drivers refuse an option, or a password that they cannot encode.
        raise GraphEtlError(f"The database {name} cannot be opened: {_redacted(error, engine.url)}") from None


def _redacted(error: object, url: sa.URL) -> str:
    given = [value for key, values in url.normalized_query.items() if _SECRET_KEY.search(key) for value in values]
    return redact_secrets(str(error), [url.password or "", *given])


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
        """Stop timing, such as while a statement runs that nobody waits for yet."""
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
