"""Any source as typed batches and refused rows."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.graph.values import INTEGER, Kind
from graph_etl.model.columns import Column
from graph_etl.model.faults import Fault, ModelError
from graph_etl.sources.column import SourceColumn
from graph_etl.sources.convert import Converted, each_distinct, point
from graph_etl.sources.headers import folded, matches, missing_columns, respelled, tidied
from graph_etl.sources.kinds import open_reader
from graph_etl.sources.limits import MOST_FIELD_BYTES, check_columns
from graph_etl.sources.natural import as_text, from_arrow, text_of
from graph_etl.sources.reader import NothingThere, Request, Rows, Spellings, locate, numbered

SPOOL_BYTES = 16 * 2**20


@dataclass(frozen=True)
class TypedRows:
    """A batch in its staged form. An invalid row has a reason, and its fields as they came, in JSON."""

    origin: str
    partition: str | None
    table: pa.Table
    lines: pa.Array
    reasons: pa.Array
    fields: pa.Array


class TypedSource:
    """Reads a source once into a spool, since a column's type and spelling may show only in its last row."""

    def __init__(self, request: Request, partitions: Sequence[str] = ()) -> None:
        """`partitions` are those to read of a source that has a path or URL for each."""
        self.request = request
        self.partitions = list(partitions)
        self.reader = open_reader(request)
        self.dropped = 0  # Rows that the transform took out.
        self._numbered = 0
        self._columns: dict[str, SourceColumn] = {}
        self._points = {name: column for name, column in request.source.columns.items() if column.latitude}

    @property
    def kinds(self) -> dict[str, Kind]:
        """Each column's kind, in the order of the batches' columns. Final once all were read."""
        made, number = dict.fromkeys(self._points, Kind("point")), self.request.source.row_number
        return {name: each.kind for name, each in self._columns.items()} | made | ({number: INTEGER} if number else {})

    @property
    def spellings(self) -> Spellings:
        """What the rows settled of the columns that are in use. Final once all were read."""
        return {name: column.spelling for name, column in self._columns.items() if any(column.spelling)}

    def batches(self, advance: Callable[[int], None] = lambda _: None) -> Iterator[TypedRows]:
        """At least one batch. `advance` hears of rows as they are read."""
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as spool:
            count = 0
            for rows in self._read():
                _put(spool, self._surveyed(rows))
                advance(len(rows.lines))
                count += len(rows.lines)
            self._add_unseen(has_rows=count > 0)
            end = spool.tell()
            spool.seek(0)
            while spool.tell() < end:
                yield self._typed(pickle.load(spool))

    def _read(self) -> Iterator[Rows]:
        """A partition that has no file is left out of `partitions`, unless none has one."""
        if not self.partitions:
            yield from self._transformed()
        for key in list(self.partitions):
            self.reader.request = replace(self.request, partition=key)
            try:
                yield from (replace(rows, partition=key) for rows in self._transformed())
            except NothingThere:
                self.partitions.remove(key)
                if not self.partitions:
                    raise

    def _transformed(self) -> Iterator[Rows]:
        batches = map(self._natural, self.reader.read())
        if not self.request.source.transform:
            yield from batches
            return
        # By name, as the readers are, so that only a model with a transform pays for pandas.
        transform = resolve_name("graph_etl.sources.transform:Transformer")(self.reader)
        yield from map(self._natural, transform.apply(batches))
        self.dropped += transform.dropped

    def _natural(self, rows: Rows) -> Rows:
        """The rows in the forms of `natural.py`, with the type of every column."""
        rows, arrays, types = tidied(rows), {}, {}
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
            raise ModelError(request.model.locator, faults)
        if (number := request.source.row_number) and folded(number) in map(folded, names):
            cause = f"{rows.origin} has a column {number!r} already. Choose another name."
            raise request.model.error((*request.place, "row_number"), cause)
        rows = respelled(rows, request.columns)
        for name in rows.table.column_names:
            self._column(name).survey(rows.table[name].combine_chunks(), rows.types[name], self._locator(rows))
        check_columns(len(self._columns), rows.origin)
        return rows

    def _add_unseen(self, *, has_rows: bool) -> None:
        """Where each row has only its own keys, a column that none has is a mistake unless the model allows it."""
        request, columns = self.request, self.request.source.columns
        optional = [name for name, each in columns.items() if each.given("required") and not each.required]
        if has_rows and (faults := missing_columns(request, [*self._columns, *optional])):
            hint = " If every row may lack it, give the column `required: false`."
            hint += " If the rows lie within an object, set `records`." * (request.source.kind == "json")
            raise ModelError(request.model.locator, [Fault(each.place, each.cause + hint) for each in faults])
        for name in request.columns:
            self._column(name)

    def _column(self, name: str) -> SourceColumn:
        if name not in self._columns:
            is_used = self.request.needs_all or name in self.request.columns or not self.request.columns
            self._columns[name] = SourceColumn(name, self.reader, self._declared(name), is_used=is_used)
        return self._columns[name]

    def _declared(self, name: str) -> Column:
        is_coordinate = any(name in (each.latitude, each.longitude) for each in self._points.values())
        column = Column() if name in self._points else self.request.source.columns.get(name, Column())
        defaults = self.reader.default_types
        default = "float" if is_coordinate else defaults.get(matches(list(defaults), [name]).get(name, name))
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
                rows.table[name].combine_chunks() if name in rows.types else absent,
                rows.types.get(name, "null"),
                self._locator(rows),
            )
            for name, column in self._columns.items()
        }
        for name, column in self._points.items():
            converted[name] = _points(
                name, converted[str(column.latitude)].values, converted[str(column.longitude)].values
            )
        if number := self.request.source.row_number:
            converted[number] = Converted(numbered(self._numbered + 1, len(rows.lines)), {})
            self._numbered += len(rows.lines)
        table = pa.table({name: each.values for name, each in converted.items()})
        reasons: dict[int, list[str]] = {}
        for each in converted.values():
            for row, reason in each.faults.items():
                reasons.setdefault(row, []).append(reason)
        return _with_invalid(rows, table, reasons)


def _with_invalid(rows: Rows, table: pa.Table, reasons: dict[int, list[str]]) -> TypedRows:
    """Invalid rows stay, since their other values may still say which partition or key they belong to."""
    if not reasons and not rows.refused:
        nothing = pa.nulls(len(table), pa.string())
        return TypedRows(rows.origin, rows.partition, table, rows.lines, nothing, nothing)
    fields = dict(zip(reasons, rows.table.take(pa.array(reasons, pa.int64())).to_pylist(), strict=True))
    for row, refusal in enumerate(rows.refused, len(rows.lines)):
        reasons[row], fields[row] = [refusal.reason], refusal.fields
    table = pa.concat_tables([table, pa.Table.from_pylist([{}] * len(rows.refused), table.schema)])
    every = range(len(rows.lines) + len(rows.refused))  # A table without columns has no length.
    return TypedRows(
        rows.origin,
        rows.partition,
        table,
        pa.concat_arrays([rows.lines, pa.array([refusal.line for refusal in rows.refused], pa.int64())]),
        pa.array([" ".join(reasons[row]) if row in reasons else None for row in every], pa.string()),
        pa.array([text_of(fields[row]) if row in fields else None for row in every], pa.string()),
    )


def _put(spool: IO[bytes], rows: Rows) -> None:
    try:
        pickle.dump(rows, spool, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        raise GraphEtlError(f"Staging failed: {error.strerror}. Point TMPDIR at a disk with more room.") from None


def _points(name: str, latitudes: pa.Array, longitudes: pa.Array) -> Converted:
    def place(pair: str) -> list[float] | None:
        parts = pair.split(",")
        if any(parts) and not all(parts):
            raise ValueError("has only one of latitude and longitude.")
        return point(*map(float, parts)) if all(parts) else None

    pairs = pc.binary_join_element_wise(as_text(latitudes), as_text(longitudes), ",", null_handling="replace")
    values, faults = each_distinct(pairs, place, Kind("point").arrow)
    return Converted(values, {row: f"{name} {reason}" for row, reason in faults.items()})
