"""Connections to the model's SQL databases, with errors that hold no password."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model

CONNECT_SECONDS = 10
_DEFAULT_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
}
_EXTRAS = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql", "mssql": "mssql"}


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
    url = url.set(drivername=_DEFAULT_DRIVERS.get(url.drivername, url.drivername))
    if url.get_backend_name() == "sqlite" and url.database:
        return url.set(database=str(model.folder / url.database))
    return url.set(password=variable("password_env")) if database.password_env else url


@contextmanager
def connect(url: sa.URL, name: str, *, may_create: bool = False) -> Iterator[sa.Connection]:
    """A connection whose failures, also while it is used, name the database and hide its password."""
    backend = url.get_backend_name()
    if backend == "sqlite" and not may_create and not Path(url.database or "").is_file():
        raise GraphEtlError(f"The database {name} is not at {url.database}.")
    timeout = {"connect_timeout": CONNECT_SECONDS} if backend in ("postgresql", "mysql") else {}
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=timeout, hide_parameters=True)
        with engine.connect() as connection:
            if backend == "postgresql":  # Else the offsets of timestamps would follow the server's zone.
                connection.exec_driver_sql("SET TIME ZONE 'UTC'")
            yield connection
    except ModuleNotFoundError as error:
        fix = f"graph-etl with its [{_EXTRAS[backend]}] extra" if backend in _EXTRAS else "it"
        raise GraphEtlError(f"The database {name} needs the driver {error.name}. Install {fix}.") from None
    except sa.exc.SQLAlchemyError as error:
        said = " ".join(str(getattr(error, "orig", None) or error).split())
        raise GraphEtlError(f"The database {name} failed: {said.replace(url.password or chr(0), '***')}") from None
