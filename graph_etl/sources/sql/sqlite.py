"""Reads SQLite, where a column may hold any value, so its declared type is only a default."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from graph_etl.sources.changes import fail_if_changed
from graph_etl.sources.sql.session import Fetch, Session, SqlColumn

_TYPES = {
    r"BOOL": "boolean",
    r"(SMALL)?DATETIME|TIMESTAMP": "datetime",
    r"DATE\b": "date",
    r"TIME\b": "time",
    r"(UNSIGNED )?(TINY|SMALL|MEDIUM|BIG ?)?INT(EGER|\d+)?\b|(DECIMAL|NUMERIC) ?\( ?\d+ ?(, ?0 ?)?\)": "integer",
    r"REAL|FLOAT|DOUBLE": "float",
    r"DECIMAL|NUMERIC": "decimal",
    r".*(CHAR|CLOB|TEXT)|JSON\b|UUID": "string",
}


class SqliteSession(Session):
    """Reads through the standard library's driver."""

    def begin(self) -> None:
        self.driver.execute("BEGIN")

    def describe(self, statement: str) -> list[SqlColumn]:
        """Describe a query through a temporary view, which shows its declared types and rejects any write."""
        self.driver.execute(f"CREATE TEMP VIEW graph_etl_source AS {statement}")
        declared = self.driver.execute("SELECT name, type FROM pragma_table_info('graph_etl_source')").fetchall()
        self.driver.execute("DROP VIEW graph_etl_source")
        return [_column(name, sql_type.upper()) for name, sql_type in declared]

    @contextmanager
    def run(self, statement: str) -> Iterator[tuple[list[SqlColumn], Fetch]]:
        columns = self.describe(statement)
        self.driver.execute("PRAGMA query_only = ON")
        # A read lock keeps writers out, but not a copy over the file. In WAL mode, the file may rightly change.
        path = Path(str(self.connection.engine.url.database))
        has_log = self.driver.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        watch = nullcontext() if has_log else fail_if_changed(path, path.name)
        with closing(self.driver.execute(statement)) as cursor, watch:
            # A view renames the second of two columns with one name.
            named = zip(columns, cursor.description, strict=True)
            yield [column._replace(name=name) for column, (name, *_) in named], cursor.fetchmany
        self.driver.execute("PRAGMA query_only = OFF")  # The next statement needs its view.

    def unordered(self, column: str, type_name: str) -> str:
        """SQLite stores times as text, which sorts by time only if it starts with an ISO date."""
        is_time = type_name in ("date", "datetime")
        return f"{column} NOT GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*'" if is_time else ""


def _column(name: str, sql_type: str) -> SqlColumn:
    ours = next((ours for pattern, ours in _TYPES.items() if re.match(pattern, sql_type)), None)
    is_padded = bool(re.match(r"N?CHAR(ACTER)? ?(\(|$)", sql_type))
    return SqlColumn(name, ours, is_loose=True, is_padded=is_padded, is_text=ours == "string" and not is_padded)
