"""SQLite, where a column may hold anything, and its declared type only says what is meant."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from graph_etl.sources.changes import unchanged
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
    """Reads with the standard library's driver."""

    def begin(self) -> None:
        self.driver.execute("BEGIN")

    def describe(self, statement: str) -> list[SqlColumn]:
        """Only a view shows the declared types of a query's columns. Nothing that writes can be one."""
        self.driver.execute(f"CREATE TEMP VIEW graph_etl_source AS {statement}")
        declared = self.driver.execute("SELECT name, type FROM pragma_table_info('graph_etl_source')").fetchall()
        self.driver.execute("DROP VIEW graph_etl_source")
        return [_column(name, sql_type.upper()) for name, sql_type in declared]

    @contextmanager
    def run(self, statement: str) -> Iterator[tuple[list[SqlColumn], Fetch]]:
        columns = self.describe(statement)
        self.driver.execute("PRAGMA query_only = ON")
        # Our lock keeps SQLite's writers out, but not a copy over the file. With a log, they may write beside us.
        path = Path(str(self.connection.engine.url.database))
        has_log = self.driver.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        watch = nullcontext() if has_log else unchanged(path, path.name)
        with closing(self.driver.execute(statement)) as cursor, watch:
            # A view renames the second of two columns with one name.
            named = zip(columns, cursor.description, strict=True)
            yield [column._replace(name=name) for column, (name, *_) in named], cursor.fetchmany
        self.driver.execute("PRAGMA query_only = OFF")  # The next statement needs its view.

    def unordered(self, column: str, type_name: str) -> str:
        """Times are text here, which sorts as time does only if it starts with an ISO date."""
        is_time = type_name in ("date", "datetime")
        return f"{column} NOT GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*'" if is_time else ""


def _column(name: str, sql_type: str) -> SqlColumn:
    ours = next((ours for pattern, ours in _TYPES.items() if re.match(pattern, sql_type)), None)
    is_padded = bool(re.match(r"N?CHAR(ACTER)? ?(\(|$)", sql_type))
    return SqlColumn(name, ours, is_loose=True, is_padded=is_padded, is_text=ours == "string" and not is_padded)
