"""Streams the rows of SQL tables and queries."""

import re
import warnings
from collections.abc import Generator, Iterator, Sequence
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
from graph_etl.sources.headers import match_columns, split_needed
from graph_etl.sources.limits import MOST_LISTED_ROWS
from graph_etl.sources.reader import (
    Bounds,
    InvalidRow,
    Reader,
    ReadResult,
    Request,
    Rows,
    in_batches,
    no_partition_fault,
    numbered,
)
from graph_etl.sources.records import from_columns
from graph_etl.sources.sql.connection import column_name, column_types, connect, database_url
from graph_etl.sources.sql.pushdown import within
from graph_etl.sources.sql.session import Session, SqlColumn, reflected_column

# Imported by name, since each module imports its driver.
SESSIONS = {
    "graph_etl": "graph_etl.sources.sql.duckdb:DuckdbSession",
    "psycopg": "graph_etl.sources.sql.postgres:PostgresSession",
    "pymysql": "graph_etl.sources.sql.mysql:MysqlSession",
    "pysqlite": "graph_etl.sources.sql.sqlite:SqliteSession",
}


class SqlReader(Reader):
    """The `table` and `query` sources."""

    def header(self) -> list[str] | None:
        with read_only_session(self.request, str(self.source.database_name)) as session:
            statement, result = self._select(session)
            columns = session.describe(statement)
            return None if columns is None else [*(column.name for column in columns), *result.unread_columns]

    def read(self) -> Generator[Rows, None, ReadResult]:
        with read_only_session(self.request, str(self.source.database_name)) as session:
            whole, result = self._select(session)
            statement, outside = self._bounded(session, whole)
            invalid, unlisted = self._unpartitioned(session, outside) if outside else ([], 0)
            with session.run(statement) as (columns, fetch):
                batches = in_batches(fetch, partial(self._rows, session, columns))
                yield replace(next(batches), invalid=invalid)
                yield from batches
        return replace(result, unpartitioned=unlisted, is_bounded=statement != whole)

    def _select(self, session: Session) -> tuple[str, ReadResult]:
        """The statement that gives all the rows. For a table, it selects only the columns that are needed."""
        if not self.source.table:
            return one_statement(self.source.location), ReadResult()
        schema, _, name = self.source.location.partition(".")[2].rpartition(".")
        inspector, named = sa.inspect(session.connection), partial(column_name, session.connection)
        try:
            with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # About unknown types.
                reflected = column_types(inspector.dialect.name, inspector.get_columns(name, schema or None))
                types = {named(column): sql_type for column, sql_type in reflected.items()}
                key = inspector.get_pk_constraint(name, schema or None)["constrained_columns"]
        except sa.exc.NoSuchTableError:
            known = inspector.get_table_names(schema or None) + inspector.get_view_names(schema or None)
            cause = f"{self.source.database_name} has no table {name!r}. {nearest(name, known)}"
            raise self.request.error(self.request.place, cause) from None
        primary_key = () if self.source.transform else tuple(map(named, key))  # A transform may repeat rows.
        names, unread = split_needed(self.request, list(types))
        session.reflected = [reflected_column(column, types[column]) for column in names]
        table = ".".join(map(session.quoted, filter(None, (schema, name))))
        return f"SELECT {', '.join(map(session.quoted, names))} FROM {table}", ReadResult(primary_key, unread)

    def _bounded(self, session: Session, statement: str) -> tuple[str, str | None]:
        """Push the request's bounds down into a statement, if that is safe.

        Also gives the SQL after FROM for the rows that lie in no partition, if the statement now leaves those out.
        """
        bounds, everywhere = self.request.bounds, self.request.all_partitions
        columns = session.describe(statement) or []  # This also refuses what is no query.
        names = [column.name for column in columns]
        is_plain = len({name.partition(":")[0].casefold() for name in names}) == len(names)
        # A filter around a query could undo its order.
        must_keep_order = self.request.order_matters and re.search(r"(?i)\border\s+by\b", self.source.query or "")
        if not bounds or not is_plain or must_keep_order:
            return statement, None

        def condition(limits: Bounds) -> str | None:
            found = match_columns(names, [limits.column]).get(limits.column)
            column = next((column for column in columns if column.name == found), None)
            return column and within(session, self.source, column, limits)

        conditions, known = list(map(condition, bounds)), everywhere and condition(everywhere)
        if not all(conditions) or (everywhere and not known):
            return statement, None
        wanted, rows = " OR ".join(map(str, conditions)), f"({statement}\n) AS q"
        wanted, outside = (f"({wanted}) AND ({known})", f"{rows} WHERE NOT ({known})") if known else (wanted, None)
        return f"{statement} WHERE {wanted}" if self.source.table else f"SELECT * FROM {rows} WHERE {wanted}", outside

    def _unpartitioned(self, session: Session, outside: str) -> tuple[list[InvalidRow], int]:
        """Read the first rows that lie in no partition, for the rejects file, and count the rest."""
        [(total,)] = session.execute(f"SELECT count(*) FROM {outside}").all()
        if not total:
            return [], 0
        with session.run(session.first_rows(outside, min(total, MOST_LISTED_ROWS))) as (columns, fetch):
            records = fetch(MOST_LISTED_ROWS + 1)  # One more, to reach the result's end.
            table = self._rows(session, columns, records, numbered(1, len(records))).table
        fault = no_partition_fault(self.source.partition.column if self.source.partition else None)
        listed = [InvalidRow(line, [fault], fields) for line, fields in enumerate(table.to_pylist(), 1)]
        return listed, total - len(listed)

    def _rows(self, session: Session, columns: list[SqlColumn], records: Sequence[Any], lines: pa.Array) -> Rows:
        values = session.by_column(records, columns)
        for number, column in enumerate(columns):
            if column.convert:
                values[number] = [None if value is None else column.convert(value) for value in values[number]]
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
        defaults = {column.name.strip(): column.type for column in columns if column.type and column.is_loose}
        return replace(rows, table=pa.table(arrays, names), default_types=defaults)


@contextmanager
def read_only_session(owner: Model | Request, database: str) -> Iterator[Session]:
    """A read-only transaction in one of the model's databases."""
    with connect(database_url(owner, database), database, timeout=owner.databases[database].timeout) as connection:
        driver = connection.dialect.driver
        session: Session = (resolve_name(SESSIONS[driver]) if driver in SESSIONS else Session)(connection)
        connection.rollback()  # A transaction's mode is set before its first statement.
        session.begin()
        yield session


def one_statement(query: str) -> str:
    """Strip the semicolon at a query's end, so that the query can be a subquery."""
    return re.sub(r";(?:\s|--[^\n']*+)*+$", "", query.strip())
