"""Connections to the model's SQL databases, with errors that hold no password."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.sources.urls import without

CONNECT_SECONDS = 10
MARKS_TABLE = "_graph_etl_marks"  # Where outputs keep their state.
_DEFAULT_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
    "mssql": "mssql+pymssql",
}
_EXTRAS = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql", "mssql": "mssql"}
# Probes find a host that has vanished within a minute.
_LIBPQ = {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_OPTIONS: dict[str, Mapping[str, object]] = {
    "psycopg": _LIBPQ | {"client_encoding": "utf8"},  # Else a SQL_ASCII database would give bytes.
    "psycopg2": _LIBPQ,
    "pymysql": {"connect_timeout": CONNECT_SECONDS, "read_timeout": CONNECT_SECONDS},  # The login is a read.
    "pymssql": {"login_timeout": CONNECT_SECONDS},
}
_SECRET_KEY = re.compile("pass|pwd|secret|token|key|odbc_connect", re.IGNORECASE)


def database_url(model: Model, name: str) -> sa.URL:
    """The URL of an entry of `databases`, with its password and with a SQLite path made absolute."""
    database = model.file.databases[name]

    def variable(key: str) -> str:
        if not (value := os.environ.get(getattr(database, key))):
            raise GraphEtlError(f"The database {name} needs {getattr(database, key)}. Set it, or put it in .env.")
        return value

    try:
        url = sa.make_url(database.url or variable("url_env"))
    except (sa.exc.ArgumentError, ValueError):
        raise model.error(("databases", name), "the URL must look like postgresql://user@host/database.") from None
    # An @ in a password ends it early, and the rest would show up in errors as a host or a database.
    if url.password is not None and "@" in f"{url.host}{url.database or url.query}":
        raise model.error(("databases", name), "write an @ in the password as %40, or use `password_env`.")
    url = url.set(drivername=_DEFAULT_DRIVERS.get(url.drivername, url.drivername))
    if url.get_backend_name() == "sqlite" and url.database:
        return url.set(database=str(model.folder / url.database))
    return url.set(password=variable("password_env")) if database.password_env else url


@contextmanager
def connect(url: sa.URL, name: str, *, may_create: bool = False, timeout: int | None = None) -> Iterator[sa.Connection]:
    """A connection whose failures, also while it is used, name the database and hide its password.

    `timeout` is the seconds to wait for any one answer.
    """
    backend = url.get_backend_name()
    if backend == "sqlite" and not may_create and not Path(url.database or "").is_file():
        raise GraphEtlError(f"The database {name} is not at {url.database}.")
    failures: tuple[type[Exception], ...] = (sa.exc.SQLAlchemyError,)
    connection = None
    try:
        engine = _engine(url, name, timeout)
        failures += (engine.dialect.loaded_dbapi.Error,)
        with _connected(engine, name) as connection:
            try:
                _prepare(connection, timeout)
                yield connection
            except failures:
                connection.invalidate()  # If it is lost, the rollback on closing would fail too.
                raise
    except failures as error:
        said = _hidden(getattr(error, "orig", None) or error, url)
        if connection is not None and timeout and re.search("timed out|wait timeout", said):
            said += ". If it is only slow, raise its `timeout`."
        raise GraphEtlError(f"The database {name} failed: {said}") from None


def _prepare(connection: sa.Connection, timeout: int | None) -> None:
    driver: Any = connection.connection.driver_connection
    if connection.dialect.driver == "psycopg" and timeout:  # Every wait for the server goes through this.
        driver.wait = partial(driver.wait, timeout=timeout)
    if connection.dialect.driver == "pymysql" and "read_timeout" not in connection.engine.url.query:
        driver._read_timeout = timeout
    if connection.dialect.driver == "pymysql" and "write_timeout" not in connection.engine.url.query:
        driver._write_timeout = timeout
    if connection.dialect.name == "postgresql":  # Else the offsets of timestamps would follow the server's zone.
        connection.exec_driver_sql("SET TIME ZONE 'UTC'")
        connection.commit()


def column_name(connection: sa.Connection, reflected: str) -> str:
    """A reflected column's true name. SQLAlchemy leaves MySQL's backticks doubled."""
    return reflected.replace("``", "`") if connection.dialect.name in ("mysql", "mariadb") else reflected


def _engine(url: sa.URL, name: str, timeout: int | None) -> sa.Engine:
    backend = url.get_backend_name()
    try:
        driver = url.get_driver_name()
        options = {**_OPTIONS.get(driver, {}), **({"timeout": timeout} if timeout and driver == "pymssql" else {})}
        options = {key: value for key, value in options.items() if key not in url.query}
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=options, hide_parameters=True)
    except ImportError as error:
        fix = f"graph-etl with its [{_EXTRAS[backend]}] extra" if backend in _EXTRAS else "it"
        raise GraphEtlError(f"The database {name} needs the driver {error.name}. Install {fix}.") from None
    except (ValueError, TypeError) as error:
        raise GraphEtlError(f"The URL of the database {name} has a bad option: {_hidden(error, url)}") from None


def _connected(engine: sa.Engine, name: str) -> sa.Connection:
    try:
        return engine.connect()
    except (ValueError, TypeError) as error:  # How drivers refuse an option, or a password that they cannot encode.
        raise GraphEtlError(f"The database {name} cannot be opened: {_hidden(error, engine.url)}") from None


def _hidden(error: object, url: sa.URL) -> str:
    given = [value for key, values in url.normalized_query.items() if _SECRET_KEY.search(key) for value in values]
    return without(str(error), [url.password or "", *given])
