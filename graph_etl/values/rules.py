"""Cleans and checks typed values as a column's rules say."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.model.columns import Column
from graph_etl.values.convert import Converted, faults_by_row, literal, map_distinct, short_repr
from graph_etl.values.source_types import as_text, with_items
from graph_etl.values.temporals import in_utc
from graph_etl.values.types import ValueType

UNORDERED = ("duration", "point", "bytes", "zoned_time")


def apply_rules(values: pa.Array, kind: ValueType, column: Column) -> Converted:
    """Clean and check values, or the items of lists. A rule that does not suit the type raises ValueError."""
    if not column.given("trim", "case", "required", "min", "max", "pattern", "one_of"):
        return Converted(values, {})
    items = _cleaned(values.flatten() if kind.is_list else values, kind, column)
    faults: dict[int, str] = {}
    for broken, reason in _checks(items, kind.item, column):
        rows = pc.indices_nonzero(pc.and_(broken, items.is_valid()))
        faults |= {row: f"{short_repr(items[row].as_py())} {reason}" for row in rows.to_pylist()}
    values, faults = (with_items(values, items), faults_by_row(values, faults)) if kind.is_list else (items, faults)
    if column.required:
        faults |= dict.fromkeys(pc.indices_nonzero(values.is_null()).to_pylist(), "is empty, but `required`.")
    return Converted(values, faults)


def _cleaned(values: pa.Array, kind: ValueType, column: Column) -> pa.Array:
    if kind.scalar != "string":
        return values
    if column.trim:
        trimmed = pc.utf8_trim_whitespace(values)
        values = trimmed if kind.is_list else pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    return pc.call_function(f"utf8_{column.case}", [values]) if column.case else values


def _checks(values: pa.Array, kind: ValueType, column: Column) -> Iterator[tuple[pa.Array, str]]:
    def bound(text: str) -> Any:
        return _comparable(pa.array([literal(text, kind, column.timezone)]), kind)[0]

    if column.given("min", "max") and kind.scalar in UNORDERED:
        raise ValueError(f"a {kind} has no order, so it takes no `min` or `max`.")
    comparable = _comparable(values, kind) if column.given("min", "max", "one_of") else values
    if column.min is not None:
        yield pc.invert(pc.greater_equal(comparable, bound(column.min))), f"is below `min` {column.min}."
    if column.max is not None:
        yield pc.invert(pc.less_equal(comparable, bound(column.max))), f"is above `max` {column.max}."
    if column.one_of is not None:
        allowed = pa.array([bound(text).as_py() for text in column.one_of])
        yield pc.invert(pc.is_in(comparable, allowed)), f"is not `one_of` {list(column.one_of)}."
    if column.pattern is not None:
        pattern = re.compile(column.pattern)
        broken = map_distinct(as_text(values), lambda text: not pattern.fullmatch(text), pa.bool_())
        yield broken.values, f"does not match `pattern` {column.pattern}."


def _comparable(values: pa.Array, kind: ValueType) -> pa.Array:
    """Values in a form that sorts. Zoned datetimes move to UTC, where their ISO text sorts by time."""
    if kind.scalar != "zoned_datetime":
        return values
    instants = map_distinct(values, lambda text: in_utc(text).removesuffix("Z"), pa.string()).values
    return pc.coalesce(instants, values)  # In UTC, the calendar's first and last day may lie outside it.
