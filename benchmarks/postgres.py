"""A throwaway PostgreSQL that holds each dataset in a schema of its own."""

from collections.abc import Sequence
from contextlib import ExitStack

import psycopg

from benchmarks.dataset import Dataset
from benchmarks.shapes import Table
from graph_etl_tests.servers import postgres_server

DATABASE_URL = "BENCH_DATABASE_URL"
DATABASES = {"bench": {"url_env": DATABASE_URL}}
_TYPES = {"id": "text", "string": "text", "integer": "bigint", "float": "double precision"}


def column_definitions(table: Table) -> str:
    """For CREATE TABLE. MySQL and SQLite understand them too."""
    return ", ".join(f"{column} {_TYPES.get(kind, kind)}" for column, kind in table.columns.items())


def connect(url: str) -> psycopg.Connection:
    """A connection that commits each statement."""
    return psycopg.connect(url.replace("+psycopg", ""), autocommit=True)


class Postgres:
    """Started on first use, and stopped when the stack unwinds."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._url = ""
        self._loaded: set[tuple[Dataset, str]] = set()

    def url(self, dataset: Dataset, tables: Sequence[Table] | None = None) -> str:
        """The database's URL, once it holds these of the dataset's tables, by default all."""
        self._url = self._url or self._stack.enter_context(postgres_server())("bench")
        for table in dataset.shape.tables if tables is None else tables:
            if (dataset, table.name) not in self._loaded:
                self._load(dataset, table)
                self._loaded.add((dataset, table.name))
        return self._url

    def _load(self, dataset: Dataset, table: Table) -> None:
        name = f"{dataset.directory.name}.{table.name}"
        with connect(self._url) as connection, connection.transaction():
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {dataset.directory.name}")
            connection.execute(f"CREATE TABLE {name} ({column_definitions(table)})")
            # FREEZE and ANALYZE now, or the first contestant to read would pay for them.
            with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER, FREEZE)") as copy:
                copy.write((dataset.directory / f"{table.name}.csv").read_bytes())
            connection.execute(f"ANALYZE {name}")
