"""A throwaway PostgreSQL that holds each dataset in a schema of its own."""

from contextlib import ExitStack

import psycopg

from benchmarks.dataset import Dataset
from graph_etl_tests.servers import postgres_server

_TYPES = {"integer": "bigint", "float": "double precision", "string": "text", "date": "date"}


class Postgres:
    """Started on first use, and stopped when the stack unwinds."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._url = ""
        self._loaded: set[Dataset] = set()

    def url(self, dataset: Dataset) -> str:
        """The database's URL, once it holds the dataset."""
        self._url = self._url or self._stack.enter_context(postgres_server())("bench")
        if dataset not in self._loaded:
            self._load(dataset)
            self._loaded.add(dataset)
        return self._url

    def _load(self, dataset: Dataset) -> None:
        schema = dataset.directory.name
        with psycopg.connect(self._url.replace("+psycopg", "")) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
            for table in dataset.shape.tables:
                name = f"{schema}.{table.name}"
                columns = ", ".join(f"{column} {_TYPES[kind]}" for column, kind in table.columns.items())
                connection.execute(f"CREATE TABLE {name} ({columns})")
                # FREEZE and ANALYZE now, or the first contestant to read would pay for them.
                with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER, FREEZE)") as copy:
                    copy.write((dataset.directory / f"{table.name}.csv").read_bytes())
                connection.execute(f"ANALYZE {name}")
