"""Applies the user's pandas function to a source, between reading and typing."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.sources.python.frames import SLICE_ROWS, frame_rows
from graph_etl.sources.python.user_code import UserFunction
from graph_etl.sources.reader import Reader, Rows, numbered
from graph_etl.values.convert import Converter
from graph_etl.values.source_types import as_text, common_type
from graph_etl.values.vectors import FLOATS

# The name of the input's index. A result without this index no longer shows where its rows came from.
ROW = "_row"
MOST_RUNS_PER_FILE = 20
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
_MOMENTS = {"date": [pa.date32()], "datetime": [pa.timestamp(u, zone) for u in ("us", "ns") for zone in (None, "UTC")]}


class Transformer:
    """Applies a source's transform to the rows of one read."""

    def __init__(self, reader: Reader) -> None:
        assert reader.source.transform
        self._reader, self._in_batches = reader, reader.source.transform.batches
        self._function = UserFunction(reader.request, "transform", reader.source.transform.call)
        self._given = self.dropped = 0
        self._default_types: dict[str, str] = {}

    def apply(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        """Yield the transformed rows. `dropped` counts those that the function took out.

        Invalid rows bypass the function. It gets an empty frame only if the source has no rows.
        """
        held: list[Rows] = []
        was_called = False
        for number, rows in enumerate(batches):
            if not number:
                self._default_types = dict(rows.default_types)
            if rows.invalid:
                yield Rows(rows.origin, pa.table({}), numbered(0, 0), invalid=rows.invalid)
            if self._in_batches and len(rows.lines):
                yield from self._call([rows])
                was_called = True
            else:
                held.append(rows)
        if not was_called and any(rows.types or len(rows.lines) for rows in held):
            yield from self._call(held)
        yield Rows(self._function.origin, pa.table({}), numbered(0, 0), default_types=self._default_types)

    def _call(self, batches: list[Rows]) -> Iterator[Rows]:
        count = sum(len(rows.lines) for rows in batches)
        columns = {name: _joined(batches, name) for name in dict.fromkeys(n for rows in batches for n in rows.types)}
        frame = pd.DataFrame({name: _series(*column) for name, column in columns.items()}, index=pd.RangeIndex(count))
        result = self._function(frame.rename_axis(ROW))
        if not isinstance(result, pd.DataFrame):
            raise GraphEtlError(f"{self._function.origin} returned {type(result).__name__}. Return a DataFrame.")
        result, positions = _without_row_index(result, count)
        self.dropped += max(0, count - len(result if positions is None else np.unique(positions)))
        for origin, start, lines in self._places(batches, positions, len(result)):
            part = result.iloc[start : start + len(lines)]
            yield self._retyped(frame_rows(self._reader.source, origin, part, lines), columns)

    def _places(
        self, batches: list[Rows], positions: np.ndarray | None, count: int
    ) -> Iterator[tuple[str, int, pa.Array]]:
        """Split the result into runs of rows from one file. Yields each run's origin, start and lines."""
        origins = list(dict.fromkeys(rows.origin for rows in batches))
        edges = [0, *range(SLICE_ROWS, count, SLICE_ROWS), count]
        if positions is not None and count:
            numbers = {origin: number for number, origin in enumerate(origins)}
            files = np.repeat([numbers[rows.origin] for rows in batches], [len(rows.lines) for rows in batches])[
                positions
            ]
            changes = (np.flatnonzero(np.diff(files)) + 1).tolist()
            # Rows of several files that were sorted into each other keep their order, and so lose their places.
            if len(changes) <= MOST_RUNS_PER_FILE * len(origins):
                lines = pa.concat_arrays([rows.lines for rows in batches])
                for start, end in pairwise(sorted({*edges, *changes})):
                    yield origins[files[start]], start, lines.take(positions[start:end])
                return
        for start, end in pairwise(edges):
            yield self._function.origin, start, numbered(self._given + start + 1, end - start)
        self._given += count

    def _retyped(self, rows: Rows, before: dict[str, tuple[pa.Array, str]]) -> Rows:
        """Give a column back a source type that pandas cannot show, if the column holds only values that it had."""
        arrays, defaults = [], self._default_types
        for name, column in zip(rows.table.column_names, rows.table.columns, strict=True):
            array, source_type = before.get(name, (None, "null"))
            if source_type.endswith("point") and rows.types[name] == source_type.replace("point", "list:float"):
                rows.types[name] = source_type
            elif name in defaults or (source_type not in ("string", "null") and rows.types[name].endswith("string")):
                if array is not None and _is_subset(column.combine_chunks(), array):
                    rows.types[name] = source_type
                else:
                    defaults.pop(name, None)
            if (
                self._reader.ignores_spaces
                and self._reader.source.empty_strings != "keep"
                and column.type == pa.string()
            ):
                column = pc.if_else(pc.equal(column, ""), None, column)
            arrays.append(column)
        return replace(rows, table=pa.table(arrays, rows.table.column_names), default_types=dict(defaults))


def _joined(batches: list[Rows], name: str) -> tuple[pa.Array, str]:
    """Join one column of all batches, with their common type. The values become text if one does not fit that type."""
    source_type = common_type({rows.types.get(name, "null") for rows in batches})
    parts = [
        (rows.table[name].combine_chunks(), rows.types[name])
        if name in rows.types
        else (pa.nulls(len(rows.lines), pa.string()), "null")
        for rows in batches
    ]
    if {array.type for array, part_type in parts if part_type != "null"} == {FLOATS}:
        chunks = [array if array.type == FLOATS else pa.nulls(len(array), FLOATS) for array, _ in parts]
        return pa.chunked_array(chunks), source_type
    converted = [Converter(source_type).convert(*part) for part in parts]
    if any(faults for _, faults in converted):
        return pa.chunked_array([as_text(array) for array, _ in parts]), source_type
    return pa.chunked_array([values for values, _ in converted]), source_type


def _series(array: pa.ChunkedArray, source_type: str) -> pd.Series:
    if source_type in ("decimal", "integer") and array.type == pa.string():
        with suppress(ValueError, ArithmeticError):
            number = int if source_type == "integer" else Decimal
            return pd.Series([text and number(text) for text in array.to_pylist()], dtype=object)
    for moment in _MOMENTS.get(source_type, ()):
        with suppress(pa.ArrowInvalid):
            return array.cast(moment).to_pandas()
    if pa.types.is_list(array.type) and array.type != FLOATS:
        return pd.Series(array.to_pylist(), dtype=object)
    return array.to_pandas(types_mapper=_NULLABLE.get)


def _without_row_index(frame: pd.DataFrame, count: int) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Take the `ROW` index off a result. Also gives each row's position in the input, if the index survived."""
    rows = frame.index.get_level_values(ROW) if ROW in frame.index.names else frame.get(ROW)
    frame = frame.drop(columns=[label for label in frame.columns if label == ROW])
    frame = frame.rename_axis([None if name == ROW else name for name in frame.index.names])
    if rows is None or rows.dtype != np.int64 or not ((rows >= 0) & (rows < count)).all():
        return frame, None
    return frame, rows.to_numpy()


def _is_subset(values: pa.Array, of: pa.ChunkedArray) -> bool:
    if values.type != of.type:
        return bool(values.type == pa.string() and values.null_count == len(values))
    if pa.types.is_list(of.type):
        values, of = values.flatten(), pc.list_flatten(of)
    return bool(pc.all(pc.is_in(values.drop_null(), of), min_count=0).as_py())
