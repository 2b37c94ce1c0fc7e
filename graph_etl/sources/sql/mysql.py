"""Reads MySQL and MariaDB through PyMySQL. Values stay the server's text, which Arrow parses faster than Python."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from typing import Any

import pymysql
from pymysql.constants import ER, FIELD_TYPE
from sqlalchemy.dialects import mysql

from graph_etl.sources.sql.session import Fetch, Session, SqlColumn, decimal_type

_TYPES = {
    **dict.fromkeys(
        (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG, FIELD_TYPE.YEAR),
        "integer",
    ),
    **dict.fromkeys((FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE), "float"),
    **dict.fromkeys((FIELD_TYPE.DATE, FIELD_TYPE.NEWDATE), "date"),
    FIELD_TYPE.DATETIME: "datetime",
}
_SETTINGS = (
    "SET time_zone = '+00:00'",
    "SET net_write_timeout = 3600",  # A transform may take its time between two batches.
    "SET SESSION TRANSACTION READ ONLY",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT",
)
_STRINGS = (FIELD_TYPE.STRING, FIELD_TYPE.VAR_STRING, FIELD_TYPE.BLOB)  # Of text or of bytes.


class MysqlSession(Session):
    """Streams rows through an unbuffered cursor."""

    def begin(self) -> None:
        self._text_columns: set[str] = set()
        for setting in _SETTINGS:
            self.execute(setting)

    def describe(self, statement: str) -> list[SqlColumn] | None:
        no_rows = f"SELECT * FROM ({statement}\n) AS q LIMIT 0"
        with self.driver.cursor() as cursor:
            try:
                cursor.execute(no_rows)
            except pymysql.Error as error:
                if error.args[0] == ER.DUP_FIELDNAME:
                    return None
                raise
            description = cursor.description
            if names := [name for name, code, *_ in description if code in _STRINGS]:
                tests = ", ".join(f"CHARSET(q.{self.quoted(name)}) <> 'binary'" for name in names)
                cursor.execute(f"SELECT {tests} FROM (SELECT 1) AS one LEFT JOIN ({no_rows}) AS q ON TRUE")
                self._text_columns = set(compress(names, cursor.fetchone()))
        return list(map(self._column, description))

    @contextmanager
    def run(self, statement: str) -> Iterator[tuple[list[SqlColumn], Fetch]]:
        cursor, decoders = self.driver.cursor(pymysql.cursors.SSCursor), self.driver.decoders
        self.driver.decoders = {}
        try:
            cursor.execute(statement)
        finally:
            self.driver.decoders = decoders
        is_finished = False

        def fetch(count: int) -> Any:
            nonlocal is_finished
            try:
                rows = cursor.fetchmany(count)
            except UnicodeDecodeError as error:
                raise pymysql.DataError(
                    f"A column holds text that is not {error.encoding}. Select it as binary."
                ) from None
            is_finished = len(rows) < count
            return rows

        try:
            yield list(map(self._column, cursor.description)), fetch
        finally:
            if is_finished:
                cursor.close()
            else:  # Closing the cursor would first read all the rows that are left.
                self.connection.invalidate()
                if getattr(sys.unraisablehook, "func", None) is not _ignore_unread_rows:
                    sys.unraisablehook = partial(_ignore_unread_rows, sys.unraisablehook)

    def _column(self, described: tuple[Any, ...]) -> SqlColumn:
        """A column from its DB-API description, which does not tell text from bytes or from a SET."""
        name, code, _, length, _, scale, _ = described
        if code == FIELD_TYPE.BIT:
            return SqlColumn(name, "boolean" if length == 1 else None, length == 1, convert=int.from_bytes)
        if code == FIELD_TYPE.TINY and length == 1:  # How BOOLEAN is stored.
            return SqlColumn(name, "boolean", is_loose=True)
        if code == FIELD_TYPE.TIME:  # It also serves for durations.
            return SqlColumn(name, "time", is_loose=True)
        if code == FIELD_TYPE.TIMESTAMP:
            return SqlColumn(name, "datetime", convert=lambda text: text if text.startswith("0000") else text + "Z")
        if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
            return SqlColumn(name, decimal_type(scale))
        if any(column.name == name and isinstance(column.sql_type, mysql.SET) for column in self.reflected or ()):
            return SqlColumn(name, "list:string", convert=lambda text: text.split(",") if text else [])
        is_text = code in _STRINGS and name in self._text_columns
        return SqlColumn(name, "string" if is_text else _TYPES.get(code), is_text=is_text)


def _ignore_unread_rows(report: Any, unraisable: Any) -> None:
    """An unraisable hook that silences PyMySQL's finalizers, which try to read on from the closed socket."""
    trace = unraisable.exc_traceback
    if not trace or trace.tb_frame.f_globals.get("__package__") != "pymysql":
        report(unraisable)
