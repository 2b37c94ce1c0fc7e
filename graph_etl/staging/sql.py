"""Expressions in DuckDB's SQL over staged values."""

import datetime as dt
from collections.abc import Iterable
from typing import Any

from graph_etl.model.slices import Partition
from graph_etl.values.convert import literal
from graph_etl.values.types import ValueType

MOMENTS = ("date", "local_datetime", "zoned_datetime")
_TYPES = {
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "bytes": "BLOB",
    "point": "DOUBLE[]",
    "vector": "BLOB",
}


def constant(value: Any) -> str:
    """A value as SQL that can only mean that value.

    >>> print(constant("it's"))
    'it''s'
    """
    if value is None:
        return "NULL"
    if isinstance(value, str):
        quoted = " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in value.split("\0"))
        return f"({quoted})" if "\0" in value else quoted
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    if isinstance(value, list):
        return f"[{', '.join(map(constant, value))}]"
    if isinstance(value, dt.datetime):
        return f"TIMESTAMP '{value.isoformat()}'"
    return f"'{value!r}'::DOUBLE" if isinstance(value, float) else repr(value)


def null(kind: ValueType) -> str:
    """NULL with the type that a kind is staged as."""
    return f"NULL::{_TYPES.get(kind.scalar, 'VARCHAR')}{'[]' * kind.is_list}"


def ordered(value: str, kind: ValueType) -> str:
    """A value in a form that sorts as users expect: a date or datetime as a timestamp in UTC."""
    if kind.scalar == "zoned_datetime" and not kind.is_list:
        return f"make_timestamp(epoch_us(TRY_CAST(split_part({value}, '[', 1) AS TIMESTAMPTZ)))"
    return f"TRY_CAST({value} AS TIMESTAMP)" if kind.scalar in MOMENTS and not kind.is_list else value


def ordered_literal(text: str, kind: ValueType, timezone: str | None = None) -> str:
    """What the model spells out, to compare with `ordered`. Raises ValueError if it is not of the kind."""
    return ordered(constant(literal(text, kind, timezone)), kind.item)


def partition_number(value: str, kind: ValueType, partition: Partition) -> str:
    """The number of the partition that a value lies in, or NULL. Raises ValueError for an unfit kind."""
    if not partition.every:
        values = ", ".join(ordered_literal(text, kind) for text in partition.values)
        return f"(list_position([{values}], {ordered(value, kind)}) - 1)"
    if kind.scalar not in MOMENTS or kind.is_list:
        raise ValueError(f"{partition.column} is a {kind}. Under `columns`, type it as date or datetime.")
    moment, start = ordered(value, kind), constant(partition.start)
    if partition.every == "month":
        number = f"date_diff('month', {start}, {moment})"
    else:
        number = f"(epoch_us({moment}) - epoch_us({start})) // {partition.period // dt.timedelta(microseconds=1)}"
    end = constant(partition.start_of(partition.count()))
    return f"CASE WHEN {moment} >= {start} AND {moment} < {end} THEN {number} END"


def listed(items: Iterable[object]) -> str:
    """Items with commas between."""
    return ", ".join(map(str, items))


def every(conditions: Iterable[str]) -> str:
    """All of the conditions; true if there are none."""
    return f"({' AND '.join(conditions) or 'true'})"


def some(conditions: Iterable[str]) -> str:
    """Any of the conditions; false if there are none."""
    return f"({' OR '.join(conditions) or 'false'})"


def among(value: str, numbers: Iterable[int]) -> str:
    """Whether a value is one of these numbers."""
    return f"{value} IN ({listed(numbers) or 'NULL'})"
