"""Reads from any database that SQLAlchemy knows. Subclasses use their own driver, to be exact and faster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from graph_etl.sources.records import transposed

Fetch = Callable[[int], Sequence[Any]]
_TYPES: list[tuple[Any, str]] = [
    (sa.Boolean, "boolean"),
    (sa.Float, "float"),
    (sa.Numeric, "decimal"),  # Before Integer, since Oracle's NUMBER is both.
    (sa.Integer, "integer"),
    (sa.DateTime, "datetime"),
    (sa.Date, "date"),
    (sa.Time, "time"),
]


class SqlColumn(NamedTuple):
    """A column of a result. If `type` is None, the type is inferred from the values."""

    name: str
    type: str | None = None
    is_loose: bool = False  # Whether values may not fit the type, which is then only the default for `columns`.
    is_padded: bool = False
    is_text: bool = False  # Whether SQL may compare the column with any text, and finds at least equal values.
    convert: Callable[[Any], Any] | None = None  # Applied to each value that is not null.
    arrow: pa.DataType | None = None  # The values' Arrow type, if the driver gives only one class of value.
    sql_type: Any = None  # SQLAlchemy's type, if the column was reflected from a table.


def decimal_type(scale: int | None) -> str:
    """The source type of a decimal column with this scale."""
    return "integer" if scale is not None and scale <= 0 else "decimal"


def source_type(sql_type: Any) -> str | None:
    """The source type for a type of any SQLAlchemy dialect, or None if only the values show it."""
    ours = next((ours for theirs, ours in _TYPES if isinstance(sql_type, theirs)), None)
    if ours != "decimal":
        return ours
    # A bare NUMBER is as usual for an id as for an amount.
    return None if sql_type.scale is None and isinstance(sql_type, sa.Integer) else decimal_type(sql_type.scale)


def reflected_column(name: str, sql_type: Any) -> SqlColumn:
    """A column as SQLAlchemy describes it."""
    is_padded = isinstance(sql_type, sa.CHAR | sa.NCHAR)
    return SqlColumn(name, source_type(sql_type), is_padded=is_padded, sql_type=sql_type)


class Session:
    """One read-only transaction, which is never committed."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.driver: Any = connection.connection.driver_connection
        self.reflected: list[SqlColumn] | None = None  # The selected columns, if they are a table's.

    def begin(self) -> None:
        """Make the transaction read-only, and the text of values independent of the server's settings."""

    def describe(self, statement: str) -> list[SqlColumn] | None:
        """A statement's columns, if they can be had without running it."""
        return self.reflected

    @contextmanager
    def run(self, statement: str) -> Iterator[tuple[list[SqlColumn], Fetch]]:
        """Run a statement. Gives its columns, and a function that fetches up to a number of rows."""
        result = self.execute(statement, stream=True)
        yield self.reflected or [SqlColumn(name) for name in tuple(result.keys())], result.fetchmany

    def by_column(self, records: Sequence[Any], columns: list[SqlColumn]) -> list[Any]:
        """Transpose fetched rows: a list of values for each column, or an Arrow array if no column has `convert`."""
        return transposed(records, len(columns))

    def execute(self, statement: str, *, stream: bool = False) -> sa.CursorResult[Any]:
        """Run SQL in which % and : mean nothing special."""
        options = {"no_parameters": True, "stream_results": stream}
        return self.connection.exec_driver_sql(statement, execution_options=options)

    def first_rows(self, rows: str, count: int) -> str:
        """SQL for the first `count` rows. `rows` is the SQL that follows FROM."""
        is_mssql = self.connection.dialect.name == "mssql"
        return f"SELECT TOP {count} * FROM {rows}" if is_mssql else f"SELECT * FROM {rows} LIMIT {count}"

    def quoted(self, name: str) -> str:
        """Quote an identifier."""
        dialect = self.connection.dialect
        text = dialect.identifier_preparer.quote(name)
        return text.replace("%%", "%") if text.count("%") > name.count("%") else text

    def among(self, column: str, literals: Sequence[str]) -> str:
        """A condition for the rows that have one of some values."""
        return f"{column} IN ({', '.join(literals)})"

    def unordered(self, column: str, type_name: str) -> str | None:
        """A condition for the values that the database sorts unlike a load: '' if none does, None if any may."""
        return "" if self.connection.dialect.name in ("postgresql", "mysql", "mariadb", "mssql") else None
