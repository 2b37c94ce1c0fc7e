"""Normalizes values that arrive with a type of their own, their source type, into a few Arrow forms.

The forms are text, int64, float64, booleans, bytes and lists of them. Temporals and decimals become text, and
the name of their source type goes beside the array.
"""

import datetime as dt
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.values.numbers import holds_any
from graph_etl.values.temporals import duration_text

EXACT_IN_FLOAT = 2**53
SURROGATE = re.compile("[\ud800-\udfff]")
LONE_SURROGATE = "holds half of a Unicode surrogate pair."


class DateText(str):
    """ISO text that is known to be a date. The `Text` classes hold values that Python's own types cannot."""


class TimeText(str):
    """ISO text that is known to be a time."""


class DateTimeText(str):
    """ISO text that is known to be a datetime."""


class DurationText(str):
    """ISO text that is known to be a duration."""


class Coordinates(list[float]):
    """A point in its staged form."""


_ARROW_FOR = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    dt.date: pa.date32(),
}
_TYPE_NAMES = {
    str: "string",
    int: "integer",
    float: "float",
    bool: "boolean",
    Decimal: "decimal",
    dt.date: "date",
    dt.time: "time",
    dt.datetime: "datetime",
    dt.timedelta: "duration",
    DateText: "date",
    TimeText: "time",
    DateTimeText: "datetime",
    DurationText: "duration",
    pa.MonthDayNano: "duration",
}


def common_type(names: set[str]) -> str:
    """The one type that values of all these types can take.

    >>> common_type({"integer", "float"}), common_type({"integer", "string"})
    ('decimal', 'string')
    """
    names = names - {"null"}
    if len(names) <= 1:
        return next(iter(names), "null")
    if all(name.startswith("list:") for name in names):
        return "list:" + common_type({name.removeprefix("list:") for name in names})
    if names <= {"integer", "float", "decimal"}:
        return "decimal"  # A float, but only if it loses no digit.
    return "datetime" if names == {"date", "datetime"} else "string"


def from_python(values: Sequence[Any], classes: set[type] | None = None) -> tuple[pa.Array, str]:
    """Normalize Python objects, of these `classes` if known, and give their source type. Integers stay exact."""
    types = (classes or set(map(type, values))) - {NoneType}
    if not types:
        return pa.nulls(len(values), pa.string()), "null"
    with suppress(OverflowError, pa.ArrowInvalid):  # As text, a value that does not fit makes only its row invalid.
        if len(types) == 1 and (only := next(iter(types))) in _ARROW_FOR:
            return from_arrow(pa.array(values, _ARROW_FOR[only]))
        if types == {int, float}:  # Arrow refuses an integer that a float cannot hold.
            return pa.array(values, pa.float64()), "float"
    if types <= {dt.date, dt.datetime} and not any(getattr(value, "tzinfo", None) for value in values):
        moments = [dt.datetime.combine(value, dt.time()) if type(value) is dt.date else value for value in values]
        return from_arrow(pa.array(moments, pa.timestamp("us")))
    if types == {Coordinates}:
        return pa.array(values, pa.list_(pa.float64())), "point"
    if types <= {bytes, bytearray, memoryview}:
        return pa.array([None if value is None else bytes(value) for value in values], pa.binary()), "bytes"
    if types <= {list, tuple, np.ndarray}:
        items = [item for value in values if value is not None for item in value]
        if not set(map(type, items)) & {list, tuple, dict, np.ndarray}:
            shape = pa.array([None if value is None else [None] * len(value) for value in values], pa.list_(pa.null()))
            return _as_list(shape, *from_python(items))
    if any(issubclass(cls, np.generic) for cls in types):
        return from_python([_plain(value) if isinstance(value, np.generic) else value for value in values])
    names = {next((_TYPE_NAMES[base] for base in cls.__mro__ if base in _TYPE_NAMES), "string") for cls in types}
    return pa.array([None if value is None else text_of(value) for value in values], pa.string()), common_type(names)


def _plain(value: np.generic) -> Any:
    """A NumPy scalar as Python's. `item` would make an integer of a time, and 0.10000000149 of a float32 0.1."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return pa.array(np.array([value]))[0].as_py()
    return float(str(value)) if isinstance(value, np.floating) else value.item()


def _as_list(lists: pa.Array, items: pa.Array, item_type: str) -> tuple[pa.Array, str]:
    if item_type == "bytes":  # Neo4j has no list of bytes.
        items, item_type = as_text(items), "string"
    return with_items(lists, items), f"list:{item_type}"


def from_arrow(array: pa.Array) -> tuple[pa.Array, str]:
    """Normalize an Arrow column of any type, and give its source type."""
    of, types = array.type, pa.types
    if types.is_dictionary(of):
        return from_arrow(array.dictionary_decode())
    if types.is_string(of) or types.is_large_string(of) or types.is_string_view(of):
        return array.cast(pa.string()), "string"
    if types.is_integer(of):
        return array.cast(pa.string() if types.is_uint64(of) else pa.int64()), "integer"
    if types.is_floating(of):  # By way of text, a float32 0.1 stays 0.1.
        return (array if types.is_float64(of) else array.cast(pa.string()).cast(pa.float64())), "float"
    if types.is_boolean(of):
        return array, "boolean"
    if types.is_binary(of) or types.is_large_binary(of) or types.is_fixed_size_binary(of):
        return array.cast(pa.binary()), "bytes"
    if types.is_decimal(of):
        texts = array.cast(pa.string())
        if holds_any(texts, b"E"):  # Arrow writes small numbers with an exponent.
            texts = from_python(array.to_pylist())[0]
        return texts, "decimal" if of.scale > 0 else "integer"
    if types.is_timestamp(of) and of.tz not in (None, "UTC"):
        # Until 1972 some zones had offsets with seconds, which Arrow leaves out of the text.
        is_old = pc.less(array.cast(pa.timestamp(of.unit)).cast(pa.date32()), dt.date(1973, 1, 1))
        in_utc = array.cast(pa.timestamp(of.unit, "UTC"))
        return pc.if_else(is_old, in_utc.cast(pa.string()), array.cast(pa.string())), "datetime"
    if types.is_date(of) or types.is_time(of) or types.is_timestamp(of):
        return array.cast(pa.string()), "date" if types.is_date(of) else "time" if types.is_time(of) else "datetime"
    is_list = types.is_list(of) or types.is_large_list(of) or types.is_fixed_size_list(of)
    if is_list and not types.is_nested(of.value_type):
        return _as_list(array, *from_arrow(array.flatten()))
    return from_python(array.to_pylist(maps_as_pydicts="lossy"))


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Replace the flattened items of lists, keeping each list's length."""
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    return pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())


def as_text(array: pa.Array) -> pa.Array:
    """A normalized column as text that parses back to the same values."""
    if pa.types.is_floating(array.type):  # Whole numbers without an exponent, as an id may be among them.
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), EXACT_IN_FLOAT))
        integers = pc.if_else(whole, array, 0.0).cast(pa.int64())
        return pc.if_else(whole, integers.cast(pa.string()), array.cast(pa.string()))
    if pa.types.is_list(array.type) or pa.types.is_binary(array.type):
        return pa.array([None if value is None else text_of(value) for value in array.to_pylist()], pa.string())
    return array.cast(pa.string())


def text_of(value: Any) -> str:
    """One Python object as text: JSON if it is nested, hexadecimal if it is bytes."""
    if isinstance(value, np.ndarray | np.generic):
        return text_of(value.tolist())
    if isinstance(value, pa.MonthDayNano):
        return duration_text(*value)
    if isinstance(value, dict | list | tuple | bool):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=text_of)
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        nanoseconds = (value.days * 86400 + value.seconds) * 10**9 + value.microseconds * 1000
        return duration_text(0, 0, nanoseconds + getattr(value, "nanoseconds", 0))
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if isinstance(value, float) and value.is_integer() and abs(value) < EXACT_IN_FLOAT and value:
        return str(int(value))
    return format(value, "f") if isinstance(value, Decimal) else str(value)
