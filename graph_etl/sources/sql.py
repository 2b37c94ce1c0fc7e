"""SQL tables and queries, streamed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from graph_etl.errors import nearest
from graph_etl.sources.databases import connect, database_url
from graph_etl.sources.headers import matches
from graph_etl.sources.natural import from_python
from graph_etl.sources.reader import Reader, Rows, numbered

BATCH_ROWS = 20_000
_DECLARED_TYPES: list[tuple[Any, str]] = [
    (sa.Boolean, "boolean"),
    (sa.Integer, "integer"),
    (sa.Float, "float"),
    (sa.Numeric, "decimal"),
    (sa.DateTime, "datetime"),
    (sa.Date, "date"),
]


class SqlReader(Reader):
    """The `table` and `query` sources."""

    def header(self) -> list[str] | None:
        with self._connect() as connection:
            return list(self._reflect(connection)[1]) if self.source.table else None

    def read(self) -> Iterator[Rows]:
        with self._connect() as connection:
            streaming = connection.execution_options(stream_results=True, no_parameters=True)
            declared: dict[str, Any] = {}
            if self.source.table:
                table, declared = self._reflect(connection)
                found = set(matches(list(declared), self.request.columns).values())
                is_enough = not self.request.needs_all and len(found) == len(self.request.columns)
                columns: list[Any] = [sa.column(name) for name in declared if name in found or not is_enough]
                result = streaming.execute(sa.select(*columns).select_from(table))
            else:
                result = streaming.exec_driver_sql(self.source.location)
            names, first = list(result.keys()), 1
            while (records := result.fetchmany(BATCH_ROWS)) or first == 1:
                yield self._rows(names, list(zip(*records, strict=True)) or [()] * len(names), declared, first)
                first += len(records) or 1

    def _connect(self) -> AbstractContextManager[sa.Connection]:
        name = str(self.source.database_name)
        return connect(database_url(self.request.model, name), name)

    def _reflect(self, connection: sa.Connection) -> tuple[sa.TableClause, dict[str, Any]]:
        """The table, and each column's declared type."""
        schema, _, name = self.source.location.partition(".")[2].rpartition(".")
        inspector = sa.inspect(connection)
        try:
            columns = inspector.get_columns(name, schema or None)
        except sa.exc.NoSuchTableError:
            known = inspector.get_table_names(schema or None) + inspector.get_view_names(schema or None)
            cause = f"{self.source.database_name} has no table {name!r}. {nearest(name, known)}"
            raise self.request.model.error(self.request.place, cause) from None
        self.primary_key = tuple(inspector.get_pk_constraint(name, schema or None)["constrained_columns"])
        return sa.table(name, schema=schema or None), {each["name"]: each["type"] for each in columns}

    def _rows(self, names: list[str], columns: list[Any], declared: dict[str, Any], first: int) -> Rows:
        arrays, types = [], {}
        for name, values in zip(names, columns, strict=True):
            array, natural = from_python(values)
            sql_type = declared.get(name)
            types[name] = next((ours for theirs, ours in _DECLARED_TYPES if isinstance(sql_type, theirs)), natural)
            if types[name] == "decimal" and getattr(sql_type, "scale", None) == 0:
                types[name] = "integer"
            is_padded = isinstance(sql_type, sa.CHAR | sa.NCHAR) and natural == "string"
            arrays.append(pc.utf8_rtrim(array, " ") if is_padded else array)
        origin = self.source.table or self.request.name
        return Rows(origin, pa.table(arrays, names), numbered(first, len(columns[0])), types)
