"""Reads any source as batches of typed rows, with the faults of the invalid ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pkgutil import resolve_name

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.model.columns import Column
from graph_etl.model.faults import Fault, ModelError
from graph_etl.settings import log
from graph_etl.sources.column import SourceColumn, century_faults
from graph_etl.sources.constants import constant_faults
from graph_etl.sources.headers import fold_name, match_columns, missing_columns, normalize_header, rename_to_model
from graph_etl.sources.limits import MOST_FIELD_BYTES, check_columns
from graph_etl.sources.nested.items import Items
from graph_etl.sources.nested.paths import PathReader
from graph_etl.sources.python.changed_rows import ChangedRows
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
from graph_etl.sources.records import declared_columns, normalized
from graph_etl.sources.spool import Spool
from graph_etl.sources.topics import is_unknown
from graph_etl.values.convert import Converted, map_distinct, point
from graph_etl.values.source_types import as_text
from graph_etl.values.types import INTEGER, ValueType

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
    messages: pa.Table | None = None


class TypedSource:
    """Reads a source once into a temporary file, since a column's type and spelling may show only in its last row."""

    def __init__(self, request: Request, partitions: Sequence[str] = ()) -> None:
        """`partitions` are the keys to read, for a source that has a path or URL for each partition."""
        self.request = request
        self.partitions = list(partitions)
        self.reader = open_reader(request)
        self.result = ReadResult()  # Of all partitions together. Final once the first batch was given.
        self.dropped = 0  # Rows that the transform took out.
        self.paths = PathReader(request, has_header=self.reader.has_header)
        # For each column that is not the source's own: the exploded lists that it lies in. Final like `result`.
        self.lists: dict[str, tuple[str, ...]] = {}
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
        if faults := century_faults(self.request) + constant_faults(self.request):
            raise ModelError(self.request.locator, faults)
        with Spool() as spool:
            count = 0
            for rows in self._read():
                spool.extend([self._surveyed(rows)])
                advance(len(rows.lines))
                count += len(rows.lines)
            topic = self.result.topic
            self._add_unseen(rows.default_types, has_rows=topic.shows_columns if topic else count > 0)
            self._settle_paths()
            if any(column.shows_decimal_comma for column in self._columns.values()):
                self.result = replace(self.result, suggests_decimal_comma=True)
            for column in self._columns.values():
                column.settle(suggests_decimal_comma=self.result.suggests_decimal_comma)
            yield from map(self._typed, spool)

    def _read(self) -> Iterator[Rows]:
        """Yield the untyped rows."""
        batches = map(self._named, self._read_partitions())
        if self.request.source.transform:
            transformed = self._changes_transformed if self.request.changes else self._transformed
            batches = map(self._named, transformed(map(self._normalized, batches)))
        return map(self._normalized, map(self.paths.with_paths, batches))

    def _read_partitions(self) -> Iterator[Rows]:
        """A partition without a file is taken out of `partitions`. If none is left, this raises."""
        for key in self.partitions or (None,):
            reader = open_reader(replace(self.request, partition=key))
            try:
                yield from (replace(rows, partition=key) for rows in self._keeping_result(reader))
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

    def _transformed(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        self.dropped = 0
        for key, partition in groupby(batches, lambda rows: rows.partition):
            transformer = resolve_name(TRANSFORMER)(self.reader)
            yield from (replace(rows, partition=key) for rows in transformer.apply(partition))
            self.dropped += transformer.dropped

    def _changes_transformed(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        whole_keys = yield from ChangedRows(self.request, self._transformed).of(batches)
        if whole_keys is not None:
            self.result = replace(self.result, is_bounded=True, whole_keys=whole_keys)

    def _named(self, rows: Rows) -> Rows:
        return normalize_header(rows, self.request.columns)

    def _normalized(self, rows: Rows) -> Rows:
        """Bring a batch into the forms of `values/source_types.py`, each column as one chunk with its source type."""
        arrays, types, declared = {}, {}, declared_columns(self.request.source, rows.table.column_names)
        for name in rows.table.column_names:
            array = rows.table[name].combine_chunks()
            array, types[name] = (
                (array, rows.types[name]) if name in rows.types else normalized(array, declared.get(name))
            )
            if array.nbytes > MOST_FIELD_BYTES and array.type in (pa.string(), pa.binary()):
                row = pc.index(pc.greater(pc.binary_length(array), MOST_FIELD_BYTES), True).as_py()
                if row >= 0:
                    raise GraphEtlError(f"{self._locator(rows)(row)}: {name} has over {MOST_FIELD_BYTES:,} bytes.")
            arrays[name] = Items(array, rows.depths.get(name, 0)).mapped(self._without_null_words)
        return replace(rows, table=pa.table(arrays), types=types)

    def _surveyed(self, rows: Rows) -> Rows:
        request, names = self.request, rows.table.column_names
        has_header = self.reader.has_header and (names or len(rows.lines))
        if has_header and (faults := missing_columns(request, [*names, *self.paths.unread], rows.origin)):
            raise ModelError(request.locator, faults)
        if (number := request.source.row_number) and fold_name(number) in map(fold_name, names):
            cause = f"{rows.origin} has a column {number!r} already. Choose another name."
            raise request.error((*request.place, "row_number"), cause)
        rows = rename_to_model(rows, request.columns)
        for name in rows.table.column_names:
            column = self._column(name, rows.default_types)
            items = Items(rows.table[name].chunk(0), rows.depths.get(name, 0))
            column.survey(items.values, rows.types[name], items.located(self._locator(rows)))
        check_columns(len(self._columns), rows.origin)
        return rows

    def _add_unseen(self, defaults: Mapping[str, str], *, has_rows: bool) -> None:
        """Add the model's columns that no row had, as in JSON. They are an error unless `required: false`."""
        request = self.request
        known = [*self._columns, *self.paths.unread, *request.source.optional_columns]
        if has_rows and (faults := missing_columns(request, known)):
            hint = " If every row may lack it, give the column `required: false`."
            hint += " If the rows lie within an object, set `records`." * (request.source.kind == "json")
            if request.source.kafka and {"op", "after"} <= set(known):
                hint = " If these are Debezium's change events, set `envelope: debezium`."
            raise ModelError(request.locator, [Fault(fault.place, fault.cause + hint) for fault in faults])
        for name in request.columns:
            self._column(name, defaults)

    def _settle_paths(self) -> None:
        if faults := self.paths.faults(is_whole=not self.result.is_bounded):
            raise ModelError(self.request.locator, faults)
        self.lists = self.paths.lists
        for name in self.paths.extracted - {*self.lists, *self.request.columns}:
            self._columns.pop(name, None)  # A hidden column, of what turned out to be no path.
        points = {name: self.lists.get(str(column.latitude)) for name, column in self._points.items()}
        self.lists |= {name: around for name, around in points.items() if around}

    def _column(self, name: str, defaults: Mapping[str, str]) -> SourceColumn:
        if name not in self._columns:
            is_used = self.request.needs_all or name in self.request.columns or not self.request.columns
            is_used = is_used or name in self.paths.extracted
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
        converted = {name: self._converted(column, rows) for name, column in self._columns.items()}
        for name, column in self._points.items():
            parts = (converted[str(part)].values for part in (column.latitude, column.longitude))
            latitudes, longitudes = (Items(part, len(self.lists.get(name, ()))) for part in parts)
            converted[name] = latitudes.in_rows(_points(latitudes.values, longitudes.values))
        if number := self.request.source.row_number:
            converted[number] = Converted(numbered(self._numbered + 1, len(rows.lines)), {})
            self._numbered += len(rows.lines)
        hidden = (name for name in rows.depths if name not in self.request.columns)
        return _typed_rows(replace(rows, table=rows.table.drop_columns(list(hidden))), converted)

    def _converted(self, column: SourceColumn, rows: Rows) -> Converted:
        name, depth = column.name, len(self.lists.get(column.name, ()))
        is_read = name in self.lists or name not in rows.depths  # A later batch may have a column of a path's name.
        if name in rows.types and is_read:
            items, source_type = Items(rows.table[name].chunk(0), depth), rows.types[name]
        else:  # One of several files may lack a column.
            items, source_type = Items.absent(len(rows.lines), depth), "null"
        values, faults = items.in_rows(column.convert(items.values, source_type, items.located(self._locator(rows))))
        return Converted(values, {**faults, **rows.path_faults.get(name, {})} if is_read else faults)


def _typed_rows(rows: Rows, columns: dict[str, Converted]) -> TypedRows:
    """Invalid rows stay in the table, since their other values may still say which partition or key they belong to."""
    table, lines = pa.table({name: column.values for name, column in columns.items()}), rows.lines
    faults: dict[int, list[RowFault]] = {}
    for name, column in columns.items():
        for row, cause in column.faults.items():
            if not _is_left_out(rows, row, name):
                faults.setdefault(row, []).append(RowFault("bad_value", cause, name))
    invalid = dict(enumerate(rows.invalid, len(lines)))
    if faults:
        positions = pa.array(faults, pa.int64())
        found = zip(faults, lines.take(positions).to_pylist(), rows.table.take(positions).to_pylist(), strict=True)
        invalid |= {row: InvalidRow(line, faults[row], fields) for row, line, fields in found}
    if rows.invalid:
        table = pa.concat_tables([table, pa.Table.from_pylist([{}] * len(rows.invalid), table.schema)])
        lines = pa.concat_arrays([lines, pa.array([row.line for row in rows.invalid], pa.int64())])
    return TypedRows(rows.origin, rows.partition, table, lines, dict(sorted(invalid.items())), rows.messages)


def _is_left_out(rows: Rows, row: int, name: str) -> bool:
    if rows.messages is None or (name in rows.types and rows.table[name][row].is_valid):
        return False
    return is_unknown(rows.messages, row, name)


def _points(latitudes: pa.Array, longitudes: pa.Array) -> Converted:
    def place(pair: str) -> list[float] | None:
        parts = pair.split(",")
        if any(parts) and not all(parts):
            raise ValueError("has only one of latitude and longitude.")
        return point(*map(float, parts)) if all(parts) else None

    pairs = pc.binary_join_element_wise(as_text(latitudes), as_text(longitudes), ",", null_handling="replace")
    return map_distinct(pairs, place, ValueType("point").arrow)
