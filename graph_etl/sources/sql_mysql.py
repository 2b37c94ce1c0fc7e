"""MySQL and MariaDB through PyMySQL. Values stay the server's text, which Arrow reads faster than Python."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa
import pymysql
from pymysql.constants import ER, FIELD_TYPE, FLAG
from pymysql.protocol import MysqlPacket

from graph_etl.sources.sql_mysql_rows import split_rows
from graph_etl.sources.sql_session import Fetch, Session, SqlColumn, decimal_type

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
_BINARY = 63


class MysqlSession(Session):
    """Reads rows as the server sends them."""

    def begin(self) -> None:
        for setting in _SETTINGS:
            self.execute(setting)

    def describe(self, statement: str) -> list[SqlColumn] | None:
        try:
            with self.run(f"SELECT * FROM ({statement}\n) AS q LIMIT 0") as (columns, fetch):
                fetch(1)
                return columns
        except pymysql.Error as error:
            if error.args[0] == ER.DUP_FIELDNAME:
                return None
            raise

    @contextmanager
    def run(self, statement: str) -> Iterator[tuple[list[SqlColumn], Fetch]]:
        cursor, decoders = self.driver.cursor(pymysql.cursors.SSCursor), self.driver.decoders
        self.driver.decoders = {}
        try:
            cursor.execute(statement)
        finally:
            self.driver.decoders = decoders
        result = cursor._result  # Only this has the flags that tell a SET from other text.
        result._read_row_from_packet = MysqlPacket.get_all_data  # The driver takes twice as long to split rows.
        self._encodings = [encoding for encoding, _ in result.converters]
        rows = iter(result._read_rowdata_packet_unbuffered, None)
        try:
            yield list(map(_column, result.fields)), lambda count: list(islice(rows, count))
        finally:
            if result.unbuffered_active:  # Closing the cursor would first read all the rows that are left.
                result.unbuffered_active = False
                self.connection.invalidate()
            else:
                cursor.close()

    def by_column(self, records: Sequence[Any], columns: list[SqlColumn]) -> list[Any]:
        if not records:
            return super().by_column(records, columns)
        return list(map(_decoded, split_rows(records, len(columns)), columns, self._encodings))


def _decoded(values: pa.Array, column: SqlColumn, encoding: str | None) -> Any:
    try:
        if not column.mend and encoding in ("ascii", "utf8") and values.null_count < len(values):
            return values.cast(pa.string())
        return [each.decode(encoding) if encoding and each is not None else each for each in values.to_pylist()]
    except ValueError:
        raise pymysql.DataError(f"{column.name} holds text that is not {encoding}. Select it as binary.") from None


def _column(field: Any) -> SqlColumn:
    name, code = field.name, field.type_code
    if code == FIELD_TYPE.BIT:
        return SqlColumn(name, "boolean" if field.length == 1 else None, field.length == 1, mend=int.from_bytes)
    if code == FIELD_TYPE.TINY and field.length == 1:  # How BOOLEAN is stored.
        return SqlColumn(name, "boolean", is_loose=True)
    if code == FIELD_TYPE.TIME:  # It also serves for durations.
        return SqlColumn(name, "time", is_loose=True)
    if code == FIELD_TYPE.TIMESTAMP:
        return SqlColumn(name, "datetime", mend=lambda text: text if text.startswith("0000") else text + "Z")
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        return SqlColumn(name, decimal_type(field.scale))
    if code in _TYPES:
        return SqlColumn(name, _TYPES[code])
    if field.flags & FLAG.SET:
        return SqlColumn(name, "list:string", mend=lambda text: text.split(",") if text else [])
    is_text = field.charsetnr != _BINARY
    return SqlColumn(name, "string" if is_text else None, is_text=is_text)
