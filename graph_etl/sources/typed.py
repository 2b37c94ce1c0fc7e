"""Reads any source as batches of typed rows, with the faults of the invalid ones."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.model.columns import Column
from graph_etl.model.faults import Fault, ModelError
from graph_etl.settings import log
from graph_etl.sources.column import SourceColumn, century_faults
from graph_etl.sources.headers import fold_name, match_columns, missing_columns, normalize_header, rename_to_model
from graph_etl.sources.limits import MOST_FIELD_BYTES, check_columns
from graph_etl.sources.reader import (
    InvalidRow,
    Reader,
    ReadResult,
    Request,
    RowFault,
    Rows,
    SourceNotFound,
    Spellings,
    locate,
    numbered,
    open_reader,
)
from graph_etl.values.convert import Converted, map_distinct, point
from graph_etl.values.source_types import as_text, from_arrow
from graph_etl.values.types import INTEGER, ValueType

SPOOL_BYTES = 16 * 2**20
# Imported by name, as the readers are, so that only a model with a transform pays for pandas.
TRANSFORMER = "graph_etl.sources.python.transform:Transformer"


@dataclass(frozen=True)
class TypedRows:
    """A batch in its staged form. `table` and `lines` include the invalid rows."""

    origin: str
    partition: str | None
    table: pa.Table
    lines: pa.Array
    invalid: dict[int, InvalidRow]  # By position in `table`.


class TypedSource:
    """Reads a source once into a temporary file, since a column's type and spelling may show only in its last row."""

    def __init__(self, request: Request, partitions: Sequence[str] = ()) -> None:
        """`partitions` are the keys to read, for a source that has a path or URL for each partition."""
        self.request = request
        self.partitions = list(partitions)
        self.reader = open_reader(request)
        self.result = ReadResult()  # Of all partitions together. Final once the first batch was given.
        self.dropped = 0  # Rows that the transform took out.
        self._numbered = 0  # Rows that have their `row_number`.
        self._columns: dict[str, SourceColumn] = {}
        self._points = {name: column for name, column in request.source.columns.items() if column.latitude}

    @property
    def kinds(self) -> dict[str, ValueType]:
        """Each column's type, in the order of the batches' columns. Final once all batches were taken."""
        made, number = dict.fromkeys(self._points, ValueType("point")), self.request.source.row_number
        return (
            {name: column.kind for name, column in self._columns.items()} | made | ({number: INTEGER} if number else {})
        )

    @property
    def spellings(self) -> Spellings:
        """The types and spellings that were inferred from the rows. Final once the first batch was taken."""
        return {name: column.spelling for name, column in self._columns.items() if any(column.spelling)}

    def batches(self, advance: Callable[[int], None] = lambda _: None) -> Iterator[TypedRows]:
        """Yield at least one batch. `advance` is called with the number of rows as they are read."""
        if faults := century_faults(self.request):
            raise ModelError(self.request.locator, faults)
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as spool:
            count = 0
            for rows in self._read():
                _spool(spool, self._surveyed(rows))
                advance(len(rows.lines))
                count += len(rows.lines)
            self._add_unseen(rows.default_types, has_rows=count > 0)
            if any(column.shows_decimal_comma for column in self._columns.values()):
                self.result = replace(self.result, suggests_decimal_comma=True)
            for column in self._columns.values():
                column.settle(suggests_decimal_comma=self.result.suggests_decimal_comma)
            end = spool.tell()
            spool.seek(0)
            while spool.tell() < end:
                yield self._typed(pickle.load(spool))

    def _read(self) -> Iterator[Rows]:
        """Yield the untyped rows. A partition without a file is taken out of `partitions`; if none is left, raise."""
        for key in self.partitions or (None,):
            reader = open_reader(replace(self.request, partition=key))
            batches = map(self._normalized, self._keeping_result(reader))
            if self.request.source.transform:
                batches = map(self._normalized, self._transformed(reader, batches))
            try:
                yield from (replace(rows, partition=key) for rows in batches)
            except SourceNotFound:
                self.partitions = [other for other in self.partitions if other != key]
                if not self.partitions:
                    raise

    def _keeping_result(self, reader: Reader) -> Iterator[Rows]:
        result = (yield from reader.read()) or ReadResult()
        is_suggested = result.suggests_decimal_comma or self.result.suggests_decimal_comma
        passed_over = {**result.passed_over, **self.result.passed_over}
        self.result = replace(result, suggests_decimal_comma=is_suggested, passed_over=passed_over)
        for line in result.passed_over.values():
            if not line.may_be_row:  # Those become warnings of the asset.
                log.info("%s", line.sentence)

    def _transformed(self, reader: Reader, batches: Iterator[Rows]) -> Iterator[Rows]:
        self.dropped += yield from resolve_name(TRANSFORMER)(reader).apply(batches)

    def _normalized(self, rows: Rows) -> Rows:
        """Bring a batch into the forms of `values/source_types.py`, each column as one chunk with its source type."""
        rows, arrays, types = normalize_header(rows, self.request.columns), {}, {}
        for name in rows.table.column_names:
            array = rows.table[name].combine_chunks()
            array, types[name] = (array, rows.types[name]) if name in rows.types else from_arrow(array)
            if array.nbytes > MOST_FIELD_BYTES and array.type in (pa.string(), pa.binary()):
                row = pc.index(pc.greater(pc.binary_length(array), MOST_FIELD_BYTES), True).as_py()
                if row >= 0:
                    raise GraphEtlError(f"{self._locator(rows)(row)}: {name} has over {MOST_FIELD_BYTES:,} bytes.")
            arrays[name] = self._without_null_words(array)
        return replace(rows, table=pa.table(arrays), types=types)

    def _surveyed(self, rows: Rows) -> Rows:
        request, names = self.request, rows.table.column_names
        has_header = self.reader.has_header and (names or len(rows.lines))
        if has_header and (faults := missing_columns(request, names, rows.origin)):
            raise ModelError(request.locator, faults)
        if (number := request.source.row_number) and fold_name(number) in map(fold_name, names):
            cause = f"{rows.origin} has a column {number!r} already. Choose another name."
            raise request.error((*request.place, "row_number"), cause)
        rows = rename_to_model(rows, request.columns)
        for name in rows.table.column_names:
            column = self._column(name, rows.default_types)
            column.survey(rows.table[name].chunk(0), rows.types[name], self._locator(rows))
        check_columns(len(self._columns), rows.origin)
        return rows

    def _add_unseen(self, defaults: Mapping[str, str], *, has_rows: bool) -> None:
        """Add the model's columns that no row had, as in JSON. They are an error unless `required: false`."""
        request, columns = self.request, self.request.source.columns
        optional = [name for name, column in columns.items() if column.given("required") and not column.required]
        if has_rows and (faults := missing_columns(request, [*self._columns, *optional])):
            hint = " If every row may lack it, give the column `required: false`."
            hint += " If the rows lie within an object, set `records`." * (request.source.kind == "json")
            raise ModelError(request.locator, [Fault(fault.place, fault.cause + hint) for fault in faults])
        for name in request.columns:
            self._column(name, defaults)

    def _column(self, name: str, defaults: Mapping[str, str]) -> SourceColumn:
        if name not in self._columns:
            is_used = self.request.needs_all or name in self.request.columns or not self.request.columns
            self._columns[name] = SourceColumn(name, self.request, self._declared(name, defaults), is_used=is_used)
        return self._columns[name]

    def _declared(self, name: str, defaults: Mapping[str, str]) -> Column:
        is_coordinate = any(name in (declared.latitude, declared.longitude) for declared in self._points.values())
        column = Column() if name in self._points else self.request.source.columns.get(name, Column())
        default = "float" if is_coordinate else defaults.get(match_columns(list(defaults), [name]).get(name, name))
        return column.model_copy(update={"type": default}) if default and not column.type else column

    def _without_null_words(self, array: pa.Array) -> pa.Array:
        words = self.request.source.nulls
        if not words or not (pa.types.is_string(array.type) or pa.types.is_primitive(array.type)):
            return array
        is_missing = pc.is_in(pc.utf8_trim_whitespace(as_text(array)), pa.array(words, pa.string()))
        return pc.if_else(is_missing, None, array)

    def _locator(self, rows: Rows) -> Callable[[int], str]:
        return lambda row: locate(rows.origin, rows.lines[row].as_py(), self.reader.has_lines)

    def _typed(self, rows: Rows) -> TypedRows:
        absent = pa.nulls(len(rows.lines), pa.string())  # One of several files may lack a column.
        converted = {
            name: column.convert(
                rows.table[name].chunk(0) if name in rows.types else absent,
                rows.types.get(name, "null"),
                self._locator(rows),
            )
            for name, column in self._columns.items()
        }
        for name, column in self._points.items():
            converted[name] = _points(converted[str(column.latitude)].values, converted[str(column.longitude)].values)
        if number := self.request.source.row_number:
            converted[number] = Converted(numbered(self._numbered + 1, len(rows.lines)), {})
            self._numbered += len(rows.lines)
        return _typed_rows(rows, converted)


def _typed_rows(rows: Rows, columns: dict[str, Converted]) -> TypedRows:
    """Invalid rows stay in the table, since their other values may still say which partition or key they belong to."""
    table, lines = pa.table({name: column.values for name, column in columns.items()}), rows.lines
    faults: dict[int, list[RowFault]] = {}
    for name, column in columns.items():
        for row, cause in column.faults.items():
            faults.setdefault(row, []).append(RowFault("bad_value", cause, name))
    invalid = dict(enumerate(rows.invalid, len(lines)))
    if faults:
        positions = pa.array(faults, pa.int64())
        found = zip(faults, lines.take(positions).to_pylist(), rows.table.take(positions).to_pylist(), strict=True)
        invalid |= {row: InvalidRow(line, faults[row], fields) for row, line, fields in found}
    if rows.invalid:
        table = pa.concat_tables([table, pa.Table.from_pylist([{}] * len(rows.invalid), table.schema)])
        lines = pa.concat_arrays([lines, pa.array([row.line for row in rows.invalid], pa.int64())])
    return TypedRows(rows.origin, rows.partition, table, lines, dict(sorted(invalid.items())))


def _spool(spool: IO[bytes], rows: Rows) -> None:
    try:
        pickle.dump(rows, spool, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        raise GraphEtlError(f"Staging failed: {error.strerror}. Point TMPDIR at a disk with more room.") from None


def _points(latitudes: pa.Array, longitudes: pa.Array) -> Converted:
    def place(pair: str) -> list[float] | None:
        parts = pair.split(",")
        if any(parts) and not all(parts):
            raise ValueError("has only one of latitude and longitude.")
        return point(*map(float, parts)) if all(parts) else None

    pairs = pc.binary_join_element_wise(as_text(latitudes), as_text(longitudes), ",", null_handling="replace")
    return map_distinct(pairs, place, ValueType("point").arrow)
