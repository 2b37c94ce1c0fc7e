"""Reads DuckDB files as Arrow."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from graph_etl.sources.changes import fail_if_changed
from graph_etl.sources.limits import BATCH_ROWS
from graph_etl.sources.sql.session import Fetch, Session, SqlColumn, decimal_type

_LONGEST_LIST = 100
# The types that Arrow carries exactly. Others are read as DuckDB's text, which keeps offsets and `infinity`.
_AS_ARROW = re.compile(
    r"u?(tiny|small|big)int|u?integer|float|double|boolean|varchar|blob|interval|struct|map|list|array"
)
_SOURCE_TYPES = {r"u?(tiny|small|big|huge)int|u?integer|bignum": "integer", "float|double": "float", "date": "date"}
_SOURCE_TYPES |= {r"timestamp.*": "datetime", r"time.*": "time"}


class DuckdbSession(Session):
    """Reads through DuckDB's own driver."""

    def begin(self) -> None:
        self._path = Path(str(self.connection.engine.url.database))
        self.driver.execute("SET GLOBAL TimeZone = 'UTC'")
        self.driver.execute("SET GLOBAL file_search_path = ?", [str(self._path.parent)])  # For views of files.

    def describe(self, statement: str) -> list[SqlColumn]:
        relation = self._relation(statement)
        return list(map(_column, relation.columns, relation.types, strict=True))

    @contextmanager
    def run(self, statement: str) -> Iterator[tuple[list[SqlColumn], Fetch]]:
        relation = self._relation(statement)
        values = relation.project(", ".join(f"#{n}{_cast(kind)}" for n, kind in enumerate(relation.types, 1)))
        # The lock keeps writers out, but not a copy over the file.
        with fail_if_changed(self._path, self._path.name), closing(values.to_arrow_reader(BATCH_ROWS)) as batches:
            rest = batches.schema.empty_table()

            def fetch(count: int) -> Any:
                nonlocal rest
                try:
                    while len(rest) < count and (batch := next(batches, None)) is not None:
                        rest = pa.concat_tables([rest, pa.table(batch)])
                except OSError as error:  # How Arrow passes on an error in a later row.
                    raise duckdb.Error(str(error)) from None
                taken, rest = rest.slice(0, count), rest.slice(min(count, len(rest)))
                return taken

            yield list(map(_column, relation.columns, relation.types, strict=True)), fetch

    def by_column(self, records: Sequence[Any], columns: list[SqlColumn]) -> list[Any]:
        table: Any = records
        return [values.combine_chunks() for values in table.columns]

    def among(self, column: str, literals: Sequence[str]) -> str:
        """The time that DuckDB takes to plan a list beside an OR grows with the square of its length."""
        is_long = len(literals) > _LONGEST_LIST
        return f"{column} IN (SELECT unnest([{', '.join(literals)}]))" if is_long else super().among(column, literals)

    def unordered(self, column: str, type_name: str) -> str:
        return ""

    def _relation(self, statement: str) -> duckdb.DuckDBPyRelation:
        """A read-only database would still run COPY, which writes files."""
        if [part.type for part in self.driver.extract_statements(statement)] != [duckdb.StatementType.SELECT]:
            raise duckdb.Error("a query is one SELECT statement. A PIVOT needs its IN list.")
        relation: duckdb.DuckDBPyRelation = self.driver.sql(statement)
        return relation


def _item(kind: DuckDBPyType) -> DuckDBPyType | None:
    """The type of a list's items."""
    item: Any = dict(kind.children)["child"] if kind.id in ("list", "array") else None
    return item  # type: ignore[no-any-return]


def _cast(kind: DuckDBPyType) -> str:
    item = _item(kind)
    if kind.id == "variant":
        return "::JSON"
    return "" if _AS_ARROW.fullmatch((item or kind).id) else "::VARCHAR" + "[]" * (item is not None)


def _source_type(kind: DuckDBPyType) -> str | None:
    if kind.id == "decimal":
        return decimal_type(int(str(dict(kind.children)["scale"])))
    return next((ours for pattern, ours in _SOURCE_TYPES.items() if re.fullmatch(pattern, kind.id)), None)


def _column(name: str, kind: DuckDBPyType) -> SqlColumn:
    if (item := _item(kind)) is not None:  # Where Arrow carries the items, it shows their type.
        ours = _source_type(item) if _cast(kind) else None
        return SqlColumn(name, ours and f"list:{ours}")
    is_text = str(kind) == "VARCHAR"
    return SqlColumn(name, "string" if is_text else _source_type(kind), is_text=is_text)
