"""Values that arrive with a type of their own, brought into the few forms that typing starts from.

Those are text, int64, float64, booleans, bytes and lists of them. Temporals and decimals become text, and
the name of their type goes beside it.
"""

import datetime as dt
import json
from collections.abc import Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.sources.durations import duration_text

EXACT_IN_FLOAT = 2**53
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


def from_python(values: Sequence[Any]) -> tuple[pa.Array, str]:
    """A column of Python objects, and its type. Integers never pass through a float."""
    types = set(map(type, values)) - {NoneType}
    if not types:
        return pa.nulls(len(values), pa.string()), "null"
    try:
        if len(types) == 1 and (only := next(iter(types))) in _ARROW_FOR:
            return from_arrow(pa.array(values, _ARROW_FOR[only]))
    except OverflowError:
        pass  # As text, the value is refused with its row.
    if types <= {bytes, bytearray, memoryview}:
        return pa.array([None if value is None else bytes(value) for value in values], pa.binary()), "bytes"
    if types <= {list, tuple, np.ndarray}:
        items = [item for value in values if value is not None for item in value]
        if not set(map(type, items)) & {list, tuple, dict, np.ndarray}:
            shape = pa.array([None if value is None else [None] * len(value) for value in values], pa.list_(pa.null()))
            flat, item_type = from_python(items)
            return with_items(shape, flat), f"list:{item_type}"
    if any(issubclass(each, np.generic) for each in types):
        return from_python([value.item() if isinstance(value, np.generic) else value for value in values])
    names = {next((_TYPE_NAMES[base] for base in each.__mro__ if base in _TYPE_NAMES), "string") for each in types}
    return pa.array([None if value is None else text_of(value) for value in values], pa.string()), common_type(names)


def from_arrow(array: pa.Array) -> tuple[pa.Array, str]:
    """An Arrow column of any type, and its type."""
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
    if types.is_decimal(of) and of.scale <= 6:  # Arrow writes smaller numbers with an exponent.
        return array.cast(pa.string()), "decimal" if of.scale else "integer"
    if types.is_date(of) or types.is_time(of) or types.is_timestamp(of):
        return array.cast(pa.string()), "date" if types.is_date(of) else "time" if types.is_time(of) else "datetime"
    is_list = types.is_list(of) or types.is_large_list(of) or types.is_fixed_size_list(of)
    if is_list and not types.is_nested(of.value_type):
        items, item_type = from_arrow(array.flatten())
        return with_items(array, items), f"list:{item_type}"
    return from_python(array.to_pylist(maps_as_pydicts="lossy"))


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Lists of the same lengths that hold other items."""
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    return pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())


def as_text(array: pa.Array) -> pa.Array:
    """One of our forms as text that reads back as the same value."""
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
