"""What differs between PostgreSQL, MySQL and SQLite as the target of an output."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql
from sqlalchemy.engine.interfaces import ReflectedColumn

from graph_etl.archive import cells
from graph_etl.errors import GraphEtlError
from graph_etl.graph.lock import still_busy, wait_seconds
from graph_etl.safe_names import digest
from graph_etl.sources.sql.connection import AnswerTimer, column_name
from graph_etl.staging import sql
from graph_etl.values.types import FLOAT, STRING, ValueType

Type = sa.types.TypeEngine[Any]
Columns = dict[str, ReflectedColumn]
# The shortest text of each kind that has seven decimals.
_FINE_LENGTHS = {"local_datetime": 27, "zoned_datetime": 28, "local_time": 16, "zoned_time": 17, "duration": 12}


class Dialect(ABC):
    """One kind of database. `types` has a column type for each value type that is stored as neither text nor JSON."""

    has_transactional_ddl = True
    longest_name: int | None = None
    holds_nan = False
    table_options: dict[str, Any] = {}
    temporary_options = ""
    null_codes: tuple[object, ...]  # The driver's error codes for a NOT NULL column that got no value.
    denial_codes: tuple[object, ...]  # The driver's error codes for a missing permission.
    json: Type = sa.Text()
    types: dict[str, Type] = {
        "integer": sa.BigInteger(),
        "float": sa.Double(),
        "boolean": sa.Boolean(),
        "bytes": sa.LargeBinary(),
        "date": sa.Date(),
        "local_time": sa.Time(),
        "local_datetime": sa.DateTime(),
        "zoned_datetime": sa.DateTime(timezone=True),
    }

    def column_type(self, kind: ValueType, key_size: int) -> Type:
        """The column type for a value type. `key_size` is the number of key columns, or 0 outside the key."""
        return self.json if kind.is_list or kind.scalar == "point" else self.types.get(kind.scalar, sa.Text())

    def sent(self, value: str, kind: ValueType) -> str:
        """DuckDB's SQL for a staged value in the form that the database is given. Zoned times are in UTC."""
        if kind.is_list or kind.scalar == "point":
            return cells.text(value, kind)
        if kind.scalar.endswith("_datetime"):
            return f"{sql.ordered(value, kind)}::VARCHAR"
        return f"{value}::TIME::VARCHAR" if kind.scalar == "local_time" else value

    def limits(self, value: str, kind: ValueType) -> Iterator[tuple[str, str]]:
        """Conditions under which the database cannot hold a value, and why."""
        if kind.scalar in sql.MOMENTS and not kind.is_list:
            yield f"NOT regexp_matches({value}, '^[0-9]{{4}}-')", "lies outside the years that SQL can hold."
        if kind == FLOAT and not self.holds_nan:
            yield f"NOT isfinite({value})", "is NaN or infinite, which this database cannot hold."

    def precision_limits(self, value: str, kind: ValueType) -> Iterator[tuple[str, str]]:
        """Conditions under which a time would lose its nanoseconds, and why. A time stored as text keeps them."""
        if not kind.is_list and kind.scalar in self.types and (length := _FINE_LENGTHS.get(kind.scalar)):
            yield (
                rf"strlen({value}) >= {length} AND regexp_matches({value}, '\.\d{{6}}0*[1-9]')",
                "has nanoseconds, which a table cannot hold. "
                "Set `cut_nanoseconds: true` on the output, or give the column the type `string`.",
            )

    @abstractmethod
    def prepare(self, connection: sa.Connection) -> None:
        """Set up a new session, with a timeout for locks."""

    def lock(self, connection: sa.Connection, table: str) -> None:
        """Start a transaction, once no other run of graph-etl is writing the table."""
        try:
            if self._locked(connection, table):
                return
        except sa.exc.OperationalError as error:
            if not re.search("lock timeout|is locked", str(error.orig)):
                raise
        raise still_busy(f"Another run is still writing {table}")

    @abstractmethod
    def _locked(self, connection: sa.Connection, table: str) -> bool:
        """Wait for the lock on a table, and say whether it was granted."""

    def columns(self, connection: sa.Connection, schema: str | None, table: str) -> Columns:
        """The columns of an existing table. Fails if the table cannot be written in a transaction."""
        found = sa.inspect(connection).get_columns(table, schema)
        return {column_name(connection, column["name"]): column for column in found}

    def permits(self, connection: sa.Connection, attempt: Callable[[], object]) -> bool:
        """Whether the user has the rights for some statements. The transaction goes on either way."""
        try:
            with connection.begin_nested():
                attempt()
        except sa.exc.DBAPIError as error:
            if not has_code(error, self.denial_codes):
                raise
            return False
        return True

    def differs(self, old: sa.ColumnElement[Any], new: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        """Whether two values are not exactly the same."""
        return old.is_distinct_from(new)

    def insert(self, connection: sa.Connection, table: sa.Table, batches: Iterable[pa.RecordBatch]) -> None:
        """Add rows, whose columns are in the order of the table's."""
        mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
        names = connection.dialect.identifier_preparer
        statement = (
            f"INSERT INTO {names.format_table(table)} ({sql.listed(map(names.format_column, table.c))}) "
            f"VALUES ({sql.listed([mark] * len(table.c))})"
        )
        for batch in batches:
            connection.exec_driver_sql(
                statement, list(zip(*(column.to_pylist() for column in batch.columns), strict=True))
            )


class Sqlite(Dialect):
    """SQLite stores times as text."""

    null_codes = ("SQLITE_CONSTRAINT_NOTNULL",)

    def sent(self, value: str, kind: ValueType) -> str:
        return super().sent(value, kind) + (" || '+00:00'" if kind == ValueType("zoned_datetime") else "")

    def prepare(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {_wait_millis()}")

    def _locked(self, connection: sa.Connection, table: str) -> bool:
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver would begin only after the DDL.
        return True

    def columns(self, connection: sa.Connection, schema: str | None, table: str) -> Columns:
        found = super().columns(connection, schema, table)
        key = [column for column in found.values() if column.get("primary_key")]
        if [str(column["type"]) for column in key] == ["INTEGER"]:  # That is the row id, which SQLite fills.
            key[0]["autoincrement"] = True
        return found

    def permits(self, connection: sa.Connection, attempt: Callable[[], object]) -> bool:
        return True  # SQLite has no users.


class _ExactText(sa.TypeDecorator[str]):
    """Text in which case, accents and trailing spaces count. MySQL and MariaDB have different names for that."""

    impl = sa.String
    cache_ok = True

    def load_dialect_impl(self, dialect: Any) -> Type:
        collation = "utf8mb4_nopad_bin" if dialect.is_mariadb else "utf8mb4_0900_bin"
        return sa.String(self.length, collation) if self.length else mysql.LONGTEXT(collation=collation)


class Mysql(Dialect):
    """MySQL and MariaDB commit on DDL, limit the length of keys, and ignore letter case by default."""

    has_transactional_ddl = False
    null_codes = (1048, 1364)  # A NULL was given; no value was.
    denial_codes = (1044, 1142, 1143)  # For the database, the table, a column.
    table_options = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4"}
    json = sa.JSON()
    types = Dialect.types | {
        "bytes": mysql.LONGBLOB(),
        "local_time": mysql.TIME(fsp=6),
        "local_datetime": mysql.DATETIME(fsp=6),
        "zoned_datetime": mysql.DATETIME(fsp=6),
    }
    _KEY_CHARACTERS = 760  # InnoDB indexes 3,072 bytes.

    def column_type(self, kind: ValueType, key_size: int) -> Type:
        found = super().column_type(kind, key_size)
        if isinstance(found, mysql.LONGBLOB) and key_size:
            return sa.VARBINARY(self._KEY_CHARACTERS // key_size)
        if isinstance(found, sa.Text):
            return _ExactText(self._KEY_CHARACTERS // key_size if key_size else None)
        return found

    def prepare(self, connection: sa.Connection) -> None:
        # Else a value that does not fit would be cut, and a TIMESTAMP would follow the server's zone.
        connection.exec_driver_sql("SET time_zone = '+00:00', sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')")
        connection.exec_driver_sql(f"SET lock_wait_timeout = {wait_seconds()}")

    def _locked(self, connection: sa.Connection, table: str) -> bool:
        connection.rollback()  # Else later reads would see the table as it was before the wait.
        name = f"graph-etl {digest(f'{connection.engine.url.database} {table}', 16)}"
        return bool(connection.scalar(sa.select(sa.func.get_lock(name, wait_seconds()))))

    def columns(self, connection: sa.Connection, schema: str | None, table: str) -> Columns:
        engine = sa.inspect(connection).get_table_options(table, schema).get("mysql_engine")
        if engine in ("MyISAM", "MEMORY", "CSV", "ARCHIVE", "Aria"):
            raise GraphEtlError(f"The table {table} uses {engine}, which has no transactions. Change it to InnoDB.")
        return super().columns(connection, schema, table)

    def differs(self, old: sa.ColumnElement[Any], new: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return sa.cast(old, sa.BINARY).is_distinct_from(sa.cast(new, sa.BINARY))


class Postgres(Dialect):
    """PostgreSQL takes rows through COPY. Nothing outlives a transaction, since a pooler may share the session."""

    temporary_options = "ON COMMIT DROP"
    longest_name = 63  # PostgreSQL truncates longer names without an error.
    holds_nan = True
    null_codes, denial_codes = ("23502",), ("42501",)
    json = postgresql.JSONB()
    types = Dialect.types | {"duration": postgresql.INTERVAL(), "zoned_time": sa.Time(timezone=True)}

    def sent(self, value: str, kind: ValueType) -> str:
        return rf"'\x' || hex({value})" if kind == ValueType("bytes") else super().sent(value, kind)

    def limits(self, value: str, kind: ValueType) -> Iterator[tuple[str, str]]:
        yield from super().limits(value, kind)
        if kind == STRING:
            yield f"contains({value}, chr(0))", "has a NUL character, which PostgreSQL cannot hold."

    def prepare(self, connection: sa.Connection) -> None:
        setting = f"SET LOCAL lock_timeout = {_wait_millis()}"
        sa.event.listen(connection, "begin", lambda begun: begun.exec_driver_sql(setting))

    def _locked(self, connection: sa.Connection, table: str) -> bool:
        # Two runs that both deleted and then inserted would leave each row twice.
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({int(digest(table, 15), 16)})")
        return True

    def differs(self, old: sa.ColumnElement[Any], new: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return sa.cast(old, sa.Text).is_distinct_from(sa.cast(new, sa.Text))  # Some types, such as json, have no `=`.

    def insert(self, connection: sa.Connection, table: sa.Table, batches: Iterable[pa.RecordBatch]) -> None:
        import pyarrow.csv

        if connection.dialect.driver != "psycopg":
            return super().insert(connection, table, batches)
        # COPY has no parameters, so the percent signs that were doubled for them are single again.
        names = connection.dialect.identifier_preparer
        target = f"{names.format_table(table)} ({sql.listed(map(names.format_column, table.c))})" % ()
        (timer := AnswerTimer.of(connection)).restart()
        try:
            with connection.connection.cursor().copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
                for batch in batches:
                    pyarrow.csv.write_csv(batch, text := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False))
                    timer.restart()
                    copy.write(text.getbuffer())
        except connection.dialect.loaded_dbapi.Error as error:
            raise sa.exc.DBAPIError(None, None, error) from None


def has_code(error: sa.exc.DBAPIError, codes: tuple[object, ...]) -> bool:
    """Whether a driver's error has one of these codes. MySQL's drivers give the code as the first argument."""
    named = (getattr(error.orig, name, None) for name in ("sqlite_errorname", "sqlstate", "pgcode"))
    return any(code in codes for code in (*named, *getattr(error.orig, "args", ())[:1]))


def _wait_millis() -> int:
    return min(wait_seconds() * 1000, 2**31 - 1)


DIALECTS: dict[str, Dialect] = {"postgresql": Postgres(), "mysql": Mysql(), "sqlite": Sqlite()}
