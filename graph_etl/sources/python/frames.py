"""Reads DataFrames and Arrow tables, from the user's function or from an upstream asset."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.model.sources import Source
from graph_etl.sources.limits import check_columns
from graph_etl.sources.python.user_code import UserFunction
from graph_etl.sources.reader import Reader, Request, Rows, numbered
from graph_etl.sources.records import from_columns

SLICE_ROWS = 100_000
_END = object()


class AssetReader(Reader):
    """The `asset` source."""

    def read(self) -> Generator[Rows]:
        if self.request.name not in self.request.upstream:
            raise GraphEtlError(
                f"{self.request.name} reads the Dagster asset {self.source.asset}, which only Dagster can hand over. "
                "Run it from the definitions that hold that asset."
            )
        value = self.request.upstream[self.request.name]
        # For several partitions, Dagster gives a value for each.
        tables = value.values() if isinstance(value, Mapping) and value else _tables(value)
        yield from _numbered_rows(self.request, self.source.location, tables)


class FunctionReader(Reader):
    """The `python` source."""

    def header(self) -> None:
        UserFunction(self.request, "python", self.source.location)

    def read(self) -> Generator[Rows]:
        function = UserFunction(self.request, "python", self.source.location)
        tables = iter(_tables(function()))

        def advance() -> Iterator[Any]:
            while True:
                with function.running():  # A generator's code runs only now.
                    table = next(tables, _END)
                if table is _END:
                    return
                yield table

        yield from _numbered_rows(self.request, function.origin, advance())


def frame_rows(
    source: Source, origin: str, frame: pd.DataFrame, lines: pa.Array, *, keeps_nested: bool = False
) -> Rows:
    """A batch of a DataFrame's named index levels and its columns. NaN and NaT become null."""
    levels = [n for n, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    columns = [(frame.index.names[n], frame.index.get_level_values(n).to_series()) for n in levels]
    check_columns(frame.shape[1], origin)
    names, arrays = [], []
    types: dict[str, str] = {}
    nested: dict[str, Sequence[Any]] = {}
    for label, series in (*columns, *frame.items()):
        name = "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        if (array := _arrow(series)) is not None:
            values = _without_nan(array)
        else:
            values = [None if gone else value for value, gone in zip(series.tolist(), series.isna(), strict=True)]
        rows = from_columns(source, origin, [name], [values], lines, keeps_nested=keeps_nested)
        nested |= rows.nested
        names.append(name)
        arrays.append(rows.table[0])
        types.setdefault(name, rows.types[name])
    return Rows(origin, pa.table(arrays, names), lines, types, nested=nested)


def _arrow(series: pd.Series) -> pa.Array | None:
    """A series as Arrow, or None where Arrow would guess (objects) or give an inner number (periods)."""
    if series.dtype == object:
        return None
    try:
        array = pa.array(series, from_pandas=True)
    except pa.ArrowException, TypeError:
        return None
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return None if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType) else array


def _without_nan(array: pa.Array) -> pa.Array:
    is_float = array.type in (pa.float32(), pa.float64())
    return pc.if_else(pc.is_nan(array), None, array) if is_float else array


def _is_table(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") and not isinstance(value, pd.Series | pa.ChunkedArray)


def _tables(value: Any) -> Iterable[Any]:
    return value if isinstance(value, Iterator | list | tuple) and not _is_table(value) else [value]


def _numbered_rows(request: Request, origin: str, tables: Iterable[Any]) -> Iterator[Rows]:
    first = 1
    for table in tables:
        if not _is_table(table):
            raise GraphEtlError(
                f"{origin} gave {type(table).__name__}. Give a DataFrame, an Arrow table, or an iterator of them."
            )
        for part in _slices(table):
            lines = numbered(first, len(part))
            first += len(part)
            if isinstance(part, pd.DataFrame):
                yield frame_rows(request.source, origin, part, lines, keeps_nested=request.keeps_nested)
            else:
                yield Rows(origin, pa.table(list(map(_without_nan, part.columns)), part.schema.names), lines)
    yield Rows(origin, pa.table({}), numbered(first, 0))


def _slices(table: Any) -> Iterator[Any]:
    if isinstance(table, pd.DataFrame):
        yield from (table.iloc[start : start + SLICE_ROWS] for start in range(0, len(table) or 1, SLICE_ROWS))
        return
    batches = pa.RecordBatchReader.from_stream(table)
    yield batches.schema.empty_table()
    for batch in batches:
        yield from (batch.slice(start, SLICE_ROWS) for start in range(0, len(batch), SLICE_ROWS))
