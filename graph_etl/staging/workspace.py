"""Staged tables, and the queries on them. Every table belongs to the workspace that made it."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from graph_etl.staging.database import StagingDatabase, open_database
from graph_etl.staging.relation import Relation
from graph_etl.threads import map_ahead

INSERT_BYTES = 16 * 2**20
Query = Relation | str  # All rows of a relation, or a whole SQL statement.


@dataclass(frozen=True)
class Workspace:
    """Makes tables under names of its own, with columns named by position. Any thread may use it."""

    database: StagingDatabase
    _numbers: Iterator[int] = field(default_factory=itertools.count)
    _owned: list[tuple[str, str]] = field(default_factory=list)

    @contextmanager
    def scope(self) -> Iterator[Workspace]:
        """A workspace that sees all tables, and whose own tables are dropped at the end. Scopes may overlap."""
        owned: list[tuple[str, str]] = []
        try:
            yield Workspace(self.database, self._numbers, owned)
        finally:
            if owned:
                self.rows("; ".join(f"DROP {kind} IF EXISTS {name}" for kind, name in reversed(owned)))

    def table(self, hint: str, query: Query) -> Relation:
        """Store a query's rows, in its order. `hint` starts the table's name."""
        name = self._new_name("TABLE", hint)
        self.rows(f"CREATE TABLE {name} AS {_statement(query)}")
        columns = query.columns if isinstance(query, Relation) else (row[0] for row in self.rows(f"DESCRIBE {name}"))
        return Relation(name, tuple(columns))

    def view(self, hint: str, rows: Relation) -> Relation:
        """Give a relation a short name."""
        name = self._new_name("VIEW", hint)
        self.rows(f"CREATE VIEW {name} AS FROM {rows}")
        return Relation(name, rows.columns)

    def store(self, hint: str, batches: Iterable[pa.RecordBatch | pa.Table]) -> Relation:
        """Store at least one batch of Arrow data as a table."""
        coalesced = _coalesced(batches)
        first = next(coalesced)
        table = Relation(self._new_name("TABLE", hint), tuple(first.column_names))
        self._take_in(f"CREATE TABLE {table} AS", first)
        for _ in map_ahead(partial(self.append, table), coalesced, 1):  # The next rows are made meanwhile.
            pass
        return table

    def append(self, table: Relation, rows: pa.Table) -> None:
        """Add Arrow data to a table."""
        self._take_in(f"INSERT INTO {table}", rows)

    def drop(self, table: Relation) -> None:
        """Free a table before its workspace ends."""
        self.rows(f"DROP TABLE IF EXISTS {table}")

    def rows(self, query: Query, *parameters: Any) -> list[tuple[Any, ...]]:
        """Run a statement, and give all rows of its small result."""
        with self.database.cursor() as cursor:
            return self.database.retry_on_oom(lambda: cursor.execute(_statement(query), parameters).fetchall())

    def value(self, query: Query, *parameters: Any) -> Any:
        """The first value of a result's first row."""
        return self.rows(query, *parameters)[0][0]

    def count(self, rows: Relation) -> int:
        """The number of a relation's rows."""
        return int(self.value(f"SELECT count(*) FROM {rows}"))

    def arrow(self, query: Query) -> pa.Table:
        """A result as Arrow."""
        with self.database.cursor() as cursor:
            return self.database.retry_on_oom(lambda: cursor.sql(_statement(query)).to_arrow_table())

    def batches(self, query: Query, rows: int = 100_000, *, is_scan: bool = False) -> Generator[pa.RecordBatch]:
        """A result as a stream. Other queries may run meanwhile.

        A stream cannot start over with more memory, so the result is stored first, unless the query only scans.
        """
        with self.database.cursor() as cursor:
            if not is_scan:
                self.database.retry_on_oom(lambda: cursor.execute(f"CREATE TEMP TABLE result AS {_statement(query)}"))

            def start() -> Iterator[pa.RecordBatch]:
                reader = iter(cursor.sql(_statement(query) if is_scan else "FROM result").to_arrow_reader(rows))
                return itertools.chain(list(itertools.islice(reader, 1)), reader)

            yield from self.database.retry_on_oom(start)

    def _take_in(self, statement: str, rows: pa.Table) -> None:
        with self.database.cursor() as cursor:
            self.database.retry_on_oom(lambda: cursor.register("incoming", rows).execute(f"{statement} FROM incoming"))

    def _new_name(self, kind: str, hint: str) -> str:
        name = f"{hint}_{next(self._numbers)}"
        self._owned.append((kind, name))
        return name


@contextmanager
def open_workspace() -> Iterator[Workspace]:
    """A workspace in a new database."""
    with open_database() as database:
        yield Workspace(database)


def _statement(query: Query) -> str:
    return f"FROM {query}" if isinstance(query, Relation) else query


def _coalesced(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[pa.Table]:
    """Fewer and larger tables, since each insert has a fixed cost."""
    held: list[pa.Table] = []
    size = 0
    for batch in batches:
        held.append(pa.table(batch))
        size += batch.nbytes
        if size >= INSERT_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
