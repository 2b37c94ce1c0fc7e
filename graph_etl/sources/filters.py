"""Turns a request's bounds into filters on Arrow columns, where those are sure to keep every wanted row."""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.model.columns import Column
from graph_etl.model.sources import Source
from graph_etl.sources.headers import match_columns
from graph_etl.sources.limits import MOST_LISTED_ROWS
from graph_etl.sources.reader import Bounds, InvalidRow, Request, Rows, no_partition_fault

# The types that a model may give a column without changing the order of its values.
_SAME_ORDER = {"decimal": "float", "integer": "float", "date": "datetime"}
_DAY = dt.timedelta(days=1)


def changes_values(source: Source, column: str, source_type: str, *, holds_text: bool) -> bool:
    """Whether the model changes a column's values, or reads one that the column may hold as null."""
    declared = source.columns.get(column, Column())
    is_retyped = declared.type not in (None, source_type, _SAME_ORDER.get(source_type))
    may_be_null = any(holds_text or re.search(r"\d|(?i:inf)|NaN", word) for word in source.nulls)
    return bool(source.transform or is_retyped or may_be_null or declared.format or declared.trim or declared.case)


@dataclass(frozen=True)
class Filter:
    """Keeps the rows whose `column` is null, is among `values`, or lies from `low` up to but without `high`.

    A filter that `is_inverted` keeps the other rows. The values have the column's Arrow type.
    """

    column: str
    low: pa.Scalar | None = None
    high: pa.Scalar | None = None
    values: pa.Array | None = None
    is_inverted: bool = False

    def inverted(self) -> Self:
        """The filter for the rows that this one leaves out."""
        return replace(self, is_inverted=not self.is_inverted)

    def mask(self, table: pa.Table) -> pa.Array:
        """Whether each row is kept."""
        column = table[self.column].combine_chunks()
        if self.values is not None:
            kept = pc.or_(pc.is_in(column, self.values), column.is_null())
        else:
            kept = pc.greater_equal(column, self.low)
            kept = (kept if self.high is None else pc.and_(kept, pc.less(column, self.high))).fill_null(True)
        return pc.invert(kept) if self.is_inverted else kept


@dataclass(frozen=True)
class Filters:
    """A request's bounds. A row is wanted if any of `wanted` keeps it, and it is no stray: a row in no partition."""

    wanted: tuple[Filter, ...]
    strays: Filter | None

    @classmethod
    def of(cls, request: Request, schema: pa.Schema) -> Self | None:
        """The filters for a table's columns. None if the request has no bounds, or if any filter would be unsafe."""
        wanted = [_filter(request.source, schema, bounds) for bounds in request.bounds]
        known = request.all_partitions and _filter(request.source, schema, request.all_partitions)
        if not wanted or not all(wanted) or (request.all_partitions and not known):
            return None
        return cls(tuple(filter(None, wanted)), known.inverted() if known else None)

    def mask(self, table: pa.Table) -> pa.Array:
        """Whether each row is wanted."""
        kept = reduce(pc.or_, (one.mask(table) for one in self.wanted))
        return pc.and_not(kept, self.strays.mask(table)) if self.strays else kept

    def apply(self, rows: Rows, typed: pa.Table, strays: StrayRows) -> Rows:
        """A batch with only its wanted rows, and its strays as invalid ones. `typed` has the columns to filter on."""
        outside = rows.where(self.strays.mask(typed)) if self.strays else None
        return replace(
            rows.where(self.mask(typed)), invalid=strays.add(outside.table, outside.lines) if outside else []
        )


@dataclass
class StrayRows:
    """Counts the rows that lie in no partition, and lists the first for the rejects file."""

    source: Source
    listed: int = 0
    unlisted: int = 0

    @property
    def is_full(self) -> bool:
        """Whether further rows are only counted."""
        return self.listed >= MOST_LISTED_ROWS

    def add(self, table: pa.Table, lines: pa.Array) -> list[InvalidRow]:
        """Count some rows, and give those of them that are to be listed."""
        fault = no_partition_fault(self.source.partition.column if self.source.partition else None)
        first = table.slice(0, MOST_LISTED_ROWS - self.listed).to_pylist()
        self.listed, self.unlisted = self.listed + len(first), self.unlisted + len(table) - len(first)
        return [InvalidRow(lines[row].as_py(), [fault], fields) for row, fields in enumerate(first)]


def _filter(source: Source, schema: pa.Schema, bounds: Bounds) -> Filter | None:
    name = match_columns(schema.names, [bounds.column]).get(bounds.column)
    if name is None or [other.strip() for other in schema.names].count(name.strip()) > 1:
        return None
    arrow = schema.field(name).type
    kind = _source_type(arrow)
    if not kind or changes_values(source, bounds.column, kind, holds_text=kind == "string"):
        return None
    with suppress(pa.ArrowInvalid, OverflowError):  # The column's type cannot hold a bound.
        if bounds.values is not None:
            is_comparable = kind in ("integer", "string")
            return Filter(name, values=pa.array(bounds.values, pa.string()).cast(arrow)) if is_comparable else None
        if span := _span(bounds, kind, source.columns.get(bounds.column, Column())):
            low, high = (None if end is None else pa.scalar(end, arrow) for end in span)
            return Filter(name, low, high)
    return None


def _source_type(arrow: pa.DataType) -> str | None:
    """Floats are left out, since statistics of files disagree on NaN."""
    if pa.types.is_string(arrow) or pa.types.is_large_string(arrow):
        return "string"
    if pa.types.is_integer(arrow):
        return "integer"
    return "date" if pa.types.is_date(arrow) else "datetime" if pa.types.is_timestamp(arrow) else None


def _span(bounds: Bounds, kind: str, declared: Column) -> tuple[Any, Any] | None:
    low, high = bounds.low, bounds.high
    if not isinstance(low, dt.datetime):
        return (low, None) if kind == "integer" and isinstance(low, int) else None
    # With a day to spare, no zone puts a value outside.
    spare = _DAY * bool(declared.timezone)
    low, high = low - spare, high and high + spare
    if kind == "date":
        return low.date(), high and (high + _DAY * (high.time() != dt.time())).date()
    # Delta's statistics cut times to milliseconds.
    return (low.replace(microsecond=0), high) if kind == "datetime" else None
