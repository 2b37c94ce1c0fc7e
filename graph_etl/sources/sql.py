"""SQL tables and queries, streamed."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from graph_etl.errors import nearest
from graph_etl.model.model import Model
from graph_etl.sources.databases import column_name, connect, database_url
from graph_etl.sources.headers import matches, needed
from graph_etl.sources.limits import MOST_LISTED_ROWS
from graph_etl.sources.reader import Bounds, Reader, Refusal, Rows, in_batches, numbered, unplaced
from graph_etl.sources.records import from_columns
from graph_etl.sources.sql_bounds import within
from graph_etl.sources.sql_session import Session, SqlColumn, reflected_column

# By name, since each imports its driver.
SESSIONS = {
    "psycopg": "graph_etl.sources.sql_postgres:PostgresSession",
    "pymysql": "graph_etl.sources.sql_mysql:MysqlSession",
    "pysqlite": "graph_etl.sources.sql_sqlite:SqliteSession",
}


class SqlReader(Reader):
    """The `table` and `query` sources."""

    def header(self) -> list[str] | None:
        with self._session() as (session, statement):
            columns = session.describe(statement)
            return None if columns is None else [*(column.name for column in columns), *self.unread_columns]

    def read(self) -> Iterator[Rows]:
        with self._session() as (session, whole):
            statement, outside = self._bounded(session, whole)
            refused = self._unplaced(session, outside) if outside else []
            with session.run(statement) as (columns, fetch):
                self.default_types = {each.name.strip(): each.type for each in columns if each.type and each.is_loose}
                batches = in_batches(fetch, partial(self._rows, session, columns))
                yield replace(next(batches), refused=refused)
                yield from batches

    @contextmanager
    def _session(self) -> Iterator[tuple[Session, str]]:
        """A session, and the statement that gives all the rows."""
        with read_only_session(self.request.model, str(self.source.database_name)) as session:
            yield session, self._select(session) if self.source.table else one_statement(self.source.location)

    def _select(self, session: Session) -> str:
        """SQL for those columns of the table that the model needs."""
        schema, _, name = self.source.location.partition(".")[2].rpartition(".")
        inspector, named = sa.inspect(session.connection), partial(column_name, session.connection)
        try:
            with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # Of types that it does not know.
                types = {named(each["name"]): each["type"] for each in inspector.get_columns(name, schema or None)}
                key = inspector.get_pk_constraint(name, schema or None)["constrained_columns"]
                self.primary_key = tuple(map(named, key))
        except sa.exc.NoSuchTableError:
            known = inspector.get_table_names(schema or None) + inspector.get_view_names(schema or None)
            cause = f"{self.source.database_name} has no table {name!r}. {nearest(name, known)}"
            raise self.request.model.error(self.request.place, cause) from None
        if self.source.transform:  # It may make several rows of one.
            self.primary_key = ()
        names, self.unread_columns = needed(self.request, list(types))
        session.reflected = [reflected_column(each, types[each]) for each in names]
        table = ".".join(map(session.quoted, filter(None, (schema, name))))
        return f"SELECT {', '.join(map(session.quoted, names))} FROM {table}"

    def _bounded(self, session: Session, statement: str) -> tuple[str, str | None]:
        """The statement less the rows that are sure to lie outside the request's bounds.

        Beside it, what follows FROM to give those of them that lie in no partition.
        """
        bounds, everywhere = self.request.bounds, self.request.all_partitions
        columns = session.describe(statement) or []  # This also refuses what is no query.
        names = [column.name for column in columns]
        is_plain = len({name.partition(":")[0].casefold() for name in names}) == len(names)
        if not bounds or not is_plain or self._relies_on_order():
            return statement, None

        def condition(limits: Bounds) -> str | None:
            found = matches(names, [limits.column]).get(limits.column)
            column = next((each for each in columns if each.name == found), None)
            return column and within(session, self.source, column, limits)

        conditions, known = list(map(condition, bounds)), everywhere and condition(everywhere)
        if not all(conditions) or (everywhere and not known):
            return statement, None
        self.is_bounded = True
        wanted, rows = " OR ".join(map(str, conditions)), f"({statement}\n) AS q"
        wanted, outside = (f"({wanted}) AND ({known})", f"{rows} WHERE NOT ({known})") if known else (wanted, None)
        return f"{statement} WHERE {wanted}" if self.source.table else f"SELECT * FROM {rows} WHERE {wanted}", outside

    def _unplaced(self, session: Session, outside: str) -> list[Refusal]:
        """The first of the rows in no partition. The others are only counted."""
        [(total,)] = session.execute(f"SELECT count(*) FROM {outside}").all()
        if not total:
            return []
        with session.run(session.first_rows(outside, min(total, MOST_LISTED_ROWS))) as (columns, fetch):
            records = fetch(MOST_LISTED_ROWS + 1)  # One more, to reach the result's end.
            table = self._rows(session, columns, records, numbered(1, len(records))).table
        self.unpartitioned = total - len(table)
        reason = unplaced(self.source.partition.column if self.source.partition else None)
        return [Refusal(line, reason, fields) for line, fields in enumerate(table.to_pylist(), 1)]

    def _relies_on_order(self) -> bool:
        """A filter around a query could undo its order."""
        mappings = self.request.model.mappings_of(self.request.name)
        is_sorted = re.search(r"(?i)\border\s+by\b", self.source.query or "")
        return bool(is_sorted) and any(each.on_conflict.rule != "fail" for _, each in mappings)

    def _rows(self, session: Session, columns: list[SqlColumn], records: Sequence[Any], lines: pa.Array) -> Rows:
        values = session.by_column(records, columns)
        for number, column in enumerate(columns):
            if column.mend:
                values[number] = [None if each is None else column.mend(each) for each in values[number]]
        names = [column.name for column in columns]
        rows = from_columns(self.source, self.source.table or self.request.name, names, values, lines)
        arrays = rows.table.columns
        for number, column in enumerate(columns):
            is_text = pa.types.is_string(arrays[number].type)
            # An array of several dimensions has become JSON text.
            is_nested = rows.types[column.name] == "string" and str(column.type).startswith("list:")
            if column.type and not column.is_loose and not is_nested:
                rows.types[column.name] = column.type
            if column.is_padded and is_text:
                arrays[number] = pc.utf8_rtrim(arrays[number], " ")
        return replace(rows, table=pa.table(arrays, names))


@contextmanager
def read_only_session(model: Model, database: str) -> Iterator[Session]:
    """A read-only transaction in one of the model's databases."""
    with connect(database_url(model, database), database, timeout=model.file.databases[database].timeout) as connection:
        driver = connection.dialect.driver
        session: Session = (resolve_name(SESSIONS[driver]) if driver in SESSIONS else Session)(connection)
        connection.rollback()  # A transaction's mode is set before its first statement.
        session.begin()
        yield session


def one_statement(query: str) -> str:
    """A query without the semicolon at its end, so that it can stand within another."""
    return re.sub(r";(?:\s|--[^\n']*+)*+$", "", query.strip())
