"""Reads PostgreSQL through psycopg. All but plain numbers, booleans and bytes stay the server's exact text."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from decimal import Decimal
from typing import Any

import psycopg
import pyarrow as pa
from psycopg.pq import Format
from psycopg.types import TypeInfo

from graph_etl.sources.sql.connection import AnswerTimer
from graph_etl.sources.sql.session import Fetch, Session, SqlColumn, decimal_type
from graph_etl.values.types import ValueType

_LOADED = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), "integer"),
    **dict.fromkeys(("float4", "float8"), "float"),
    "bool": "boolean",
    "bytea": "bytes",
}
_SPELLED = {
    **dict.fromkeys(("numeric", "money"), "decimal"),
    **dict.fromkeys(("time", "timetz"), "time"),
    **dict.fromkeys(("timestamp", "timestamptz"), "datetime"),
    "date": "date",
    "interval": "duration",
}
_CURSOR = "graph_etl"
_SETTINGS = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "SET LOCAL DateStyle = ISO",
    "SET LOCAL IntervalStyle = iso_8601",
    "SET LOCAL extra_float_digits = 3",
    "SET LOCAL cursor_tuple_fraction = 1",  # Plan for all rows, and not for the first few.
)
_TYPE = (
    "SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname::text ELSE '' END, typbasetype::int8, "
    "CASE WHEN typinput = 'array_in'::regproc THEN typelem::int8 END, typdelim::text FROM pg_type WHERE oid = {}"
)


class PostgresSession(Session):
    """Streams rows through a server-side cursor."""

    def begin(self) -> None:
        self._timer = AnswerTimer.of(self.connection)
        for setting in _SETTINGS:
            self.execute(setting)

    def describe(self, statement: str) -> list[SqlColumn]:
        with self._declared(statement) as columns:
            return columns

    @contextmanager
    def run(self, statement: str) -> Iterator[tuple[list[SqlColumn], Fetch]]:
        """Prefetch each batch while the one before is converted. So a fetch's `count` takes effect one batch late."""
        asked: deque[psycopg.Cursor[Any]] = deque()

        def ask(count: int) -> None:
            asked.append(self.driver.execute(f"FETCH {count} FROM {_CURSOR}", prepare=False))

        def fetch(count: int) -> list[Any]:
            self._timer.restart()
            if not asked:
                ask(count)
            pipeline.sync()
            ask(count)
            rows = asked.popleft().fetchall()
            self._timer.stop()  # The next batch is under way, but the caller may take its time.
            return rows

        with self._declared(statement) as columns, ExitStack() as leaving:
            pipeline = leaving.enter_context(self.driver.pipeline())
            try:
                yield columns, fetch
                self._timer.restart()
            except BaseException:
                self.connection.invalidate()  # Leaving the pipeline would first wait for the batch under way.
                with suppress(psycopg.Error):
                    leaving.close()
                raise

    def by_column(self, records: Sequence[Any], columns: list[SqlColumn]) -> list[Any]:
        if any(column.arrow is None or column.convert for column in columns):
            return super().by_column(records, columns)
        return list(pa.array(records, pa.struct((str(n), column.arrow) for n, column in enumerate(columns))).flatten())

    @contextmanager
    def _declared(self, statement: str) -> Iterator[list[SqlColumn]]:
        """Declare a cursor, and give its columns. The statement does not run before the first fetch."""
        with self.driver.cursor(_CURSOR) as cursor:
            self._timer.restart()
            cursor.execute(statement)
            yield list(map(self._column, cursor.description or ()))

    def _column(self, described: psycopg.Column) -> SqlColumn:
        name, is_array = self._register(described.type_code)
        ours = _LOADED.get(name) or _SPELLED.get(name, "string")
        ours = decimal_type(described.scale) if name == "numeric" else ours
        convert = {"money": self._money, "bpchar": _unpadded if is_array else None}.get(name)
        if is_array:
            return SqlColumn(described.name, None if ours == "bytes" else f"list:{ours}", convert=convert)
        is_text = name in ("text", "varchar", "bpchar")
        arrow = ValueType(_LOADED.get(name, "string")).arrow
        return SqlColumn(
            described.name, ours, is_padded=name == "bpchar", is_text=is_text, convert=convert, arrow=arrow
        )

    def _register(self, oid: int) -> tuple[str, bool]:
        """Register a type's loader. Gives the built-in type beneath any domain, and whether the type is an array."""
        name, base, item, delimiter = self.driver.execute(_TYPE.format(oid)).fetchone()
        is_array = False
        if item or base:
            name, is_array = self._register(item or base)
        adapters = self.driver.adapters
        if not item:
            like = base or psycopg.postgres.types[name if name in _LOADED else "text"].oid
            adapters.register_loader(oid, adapters.get_loader(like, Format.TEXT))
        elif not adapters.types.get(oid):
            TypeInfo("item", item, oid, delimiter=delimiter).register(self.driver)
        return name, is_array or bool(item)

    def _money(self, text: Any) -> Any:
        """Convert money from the server's locale to a plain decimal. The locale sets the number of decimals."""
        if not isinstance(text, str):
            return text and list(map(self._money, text))
        if "money" not in self.connection.info:
            self._timer.restart()
            self.connection.info["money"] = self.driver.execute("SELECT scale(1::money::numeric)").fetchone()[0]
            self._timer.stop()
        digits = Decimal("-" * bool(re.search("[-(]", text)) + re.sub("[^0-9]", "", text))
        return format(digits.scaleb(-self.connection.info["money"]), "f")


def _unpadded(value: Any) -> Any:
    return list(map(_unpadded, value)) if isinstance(value, list) else value and value.rstrip(" ")
