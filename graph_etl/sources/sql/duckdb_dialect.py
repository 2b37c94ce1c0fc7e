"""As much of a SQLAlchemy dialect as it takes to read a DuckDB file and its catalog."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import IdentifierPreparer

from graph_etl.settings import positive_number

MEMORY_MIB = 256  # DuckDB caches what it has scanned, up to this.
_TYPES: dict[str, Any] = {
    r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER": sa.Integer,
    r"FLOAT|DOUBLE": sa.Float,
    r"BOOLEAN": sa.Boolean,
    r"VARCHAR|ENUM\(.*\)": sa.String,
    r"UUID": sa.Uuid,
    r"BLOB": sa.LargeBinary,
    r"DATE": sa.Date,
    r"TIMESTAMP[\w ]*": sa.DateTime,
    r"TIME[\w ]*": sa.Time,
}
# DuckDB's names ignore case.
_IN_SCHEMA = "database_name = current_database() AND lower(schema_name) = lower(coalesce(?, 'main'))"
_OF_TABLE = f"{_IN_SCHEMA} AND lower(table_name) = lower(?)"


class _Preparer(IdentifierPreparer):
    def __init__(self, dialect: sa.Dialect) -> None:
        super().__init__(dialect)
        with duckdb.connect() as empty:
            words = empty.execute("SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'")
            self.reserved_words = {word for (word,) in words.fetchall()}


class DuckdbDialect(DefaultDialect):
    """Opens a file read-only. DuckDB's lock then keeps writers out, so no transaction is needed."""

    name = "duckdb"
    driver = "graph_etl"
    preparer: Any = _Preparer
    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return duckdb

    def create_connect_args(self, url: sa.URL) -> Any:
        config = {
            "memory_limit": f"{positive_number('GRAPH_ETL_MEMORY_MIB') or MEMORY_MIB}MiB",
            "threads": min(4, pa.cpu_count()),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        return [url.database], {"read_only": True, "config": config | dict(url.query)}

    def do_rollback(self, dbapi_connection: Any) -> None:
        pass

    def _get_default_schema_name(self, connection: sa.Connection) -> str:
        return "main"

    def get_schema_names(self, connection: sa.Connection, **_: Any) -> list[str]:
        return _names(connection, "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()")

    def get_table_names(self, connection: sa.Connection, schema: str | None = None, **_: Any) -> list[str]:
        return _names(connection, f"SELECT table_name FROM duckdb_tables() WHERE {_IN_SCHEMA}", schema)

    def get_view_names(self, connection: sa.Connection, schema: str | None = None, **_: Any) -> list[str]:
        return _names(connection, f"SELECT view_name FROM duckdb_views() WHERE NOT internal AND {_IN_SCHEMA}", schema)

    def get_columns(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> Any:
        query = f"SELECT column_name, data_type FROM duckdb_columns() WHERE {_OF_TABLE} ORDER BY column_index"
        if not (found := connection.exec_driver_sql(query, (schema, table_name)).all()):
            raise sa.exc.NoSuchTableError(table_name)
        return [{"name": name, "type": _sql_type(kind), "nullable": True, "default": None} for name, kind in found]

    def get_pk_constraint(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> Any:
        found = _constraints(connection, schema, table_name, "PRIMARY KEY")
        return {"name": None, "constrained_columns": found[0][0] if found else []}

    def get_foreign_keys(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> Any:
        """DuckDB's foreign keys stay within one schema."""
        return [
            {"constrained_columns": own, "referred_schema": schema, "referred_table": table, "referred_columns": theirs}
            for own, table, theirs in _constraints(connection, schema, table_name, "FOREIGN KEY")
        ]

    def get_indexes(self, connection: sa.Connection, table_name: str, schema: str | None = None, **_: Any) -> Any:
        found = _constraints(connection, schema, table_name, "UNIQUE")
        return [{"name": None, "unique": True, "column_names": columns} for columns, *_ in found]


def _names(connection: sa.Connection, query: str, *parameters: str | None) -> list[str]:
    return sorted(connection.exec_driver_sql(query, parameters).scalars())


def _constraints(connection: sa.Connection, schema: str | None, table: str, kind: str) -> Sequence[Any]:
    query = (
        "SELECT constraint_column_names, referenced_table, referenced_column_names FROM duckdb_constraints() "
        f"WHERE {_OF_TABLE} AND constraint_type = ? ORDER BY constraint_index"
    )
    return connection.exec_driver_sql(query, (schema, table, kind)).all()


def _sql_type(name: str) -> Any:
    if decimal := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", name):
        return sa.Numeric(int(decimal[1]), int(decimal[2]))
    return next((ours for pattern, ours in _TYPES.items() if re.fullmatch(pattern, name)), sa.types.NullType)()
