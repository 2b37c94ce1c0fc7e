"""Reads Delta tables through deltalake's own engine, which applies deletion vectors and column mapping."""

import datetime as dt
from collections.abc import Generator, Sequence
from functools import partial

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError

from graph_etl.safe_names import sql_identifier
from graph_etl.sources.filters import Filter
from graph_etl.sources.lake.reader import LakeReader, Snapshot
from graph_etl.sources.reader import SourceNotFound

_SESSION: dict[str, str | int] = {
    "datafusion.execution.target_partitions": 1,  # So rows come in the same order each time, and no faster than needed.
    "datafusion.execution.parquet.coerce_int96": "us",  # In nanoseconds, Spark's year 9999 would wrap around.
}


class DeltaReader(LakeReader):
    """The `delta` source."""

    format = "Delta"

    def snapshot(self) -> Snapshot:
        try:
            table = DeltaTable(self.path)
        except TableNotFoundError:
            raise SourceNotFound(
                f"There is no Delta table at {self.address()}. Name the folder that holds _delta_log."
            ) from None
        schema = pa.schema(table.schema().to_arrow())
        return Snapshot(f"{table.metadata().id} {table.version()}", schema, partial(_scan, table, schema))


def _scan(table: DeltaTable, schema: pa.Schema, names: list[str], filters: Sequence[Filter]) -> Generator[pa.Table]:
    wanted = pa.schema([schema.field(name) for name in names])
    for batch in table.scan(names, " OR ".join(map(_condition, filters)) or None, _SESSION):
        yield pa.table(pa.record_batch(batch)).cast(wanted)  # The engine gives views and dictionaries.


def _condition(kept: Filter) -> str:
    name = sql_identifier(kept.column)
    if kept.values is not None:
        test = f"{name} IN ({', '.join(map(_literal, kept.values))})"
    else:
        test = f"{name} >= {_literal(kept.low)}" + ("" if kept.high is None else f" AND {name} < {_literal(kept.high)}")
    return f"NOT ({test})" if kept.is_inverted else f"({test}) OR {name} IS NULL"


def _literal(scalar: pa.Scalar) -> str:
    """Text takes the type of the column that it is compared with."""
    value = scalar.as_py()
    if isinstance(value, int):
        return str(value)
    return "'" + (value.isoformat() if isinstance(value, dt.date) else str(value)).replace("'", "''") + "'"
