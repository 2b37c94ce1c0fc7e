"""One column of a batch to one type, with a reason for each value that does not fit."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.values import numbers, temporals
from graph_etl.values.numbers import Numerals
from graph_etl.values.source_types import HALF_A_PAIR, SURROGATE, as_text, text_of, with_items
from graph_etl.values.temporals import Calendar, parse_duration
from graph_etl.values.types import ValueType

WGS_84 = 4326
SHOWN_CHARACTERS = 60
_OUTSIDE = "is outside the years 1 to 9999."


class Converted(NamedTuple):
    """Values in their staged form, and by row what is wrong with those that became null."""

    values: pa.Array
    faults: dict[int, str]


def kind_of(type_name: str, *, zoned: bool = False) -> ValueType:
    """The stored kind for one of the model's types."""
    item = type_name.removeprefix("list:")
    if item in ("time", "datetime"):
        return ValueType(f"{'zoned' if zoned else 'local'}_{item}", item != type_name)
    return ValueType({"decimal": "float", "null": "string"}.get(item, item), item != type_name)


def type_of(kind: ValueType) -> str:
    """The model's type for a stored kind."""
    return "list:" * kind.is_list + kind.scalar.rpartition("_")[2]


def shown(value: object) -> str:
    """A value for a message, cut if it is long."""
    text = repr(value)
    return text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "..."


@dataclass(frozen=True)
class Converter:
    """Reads values as one type, such as `integer` or `list:date`."""

    type: str
    calendar: Calendar = field(default_factory=Calendar)
    numerals: Numerals = field(default_factory=Numerals)
    separator: str | None = None

    def convert(self, array: pa.Array, natural: str = "string") -> Converted:
        """`array` is in one of the forms of `natural.py`, and `natural` is the type that it came with."""
        if self.type.startswith("list:"):
            return self._lists(array, natural)
        if self.type in ("string", "null"):
            is_temporal = natural in ("time", "datetime")  # These keep their text if it is no time, as infinity.
            return Converted(
                pc.coalesce(Converter(natural).convert(array)[0], array) if is_temporal else as_text(array), {}
            )
        if not pa.types.is_string(array.type) and array.type == kind_of(self.type).arrow and natural != "list:float":
            return Converted(array, {})
        if natural in ("integer", "float", "decimal") and self.numerals != Numerals():
            return Converter(self.type, self.calendar).convert(array, natural)
        if natural in ("date", "time", "datetime") and self.calendar.format:
            return Converter(self.type, Calendar(timezone=self.calendar.timezone)).convert(array, natural)
        texts = as_text(array)
        one, whole = self._parsers()
        with suppress(pa.ArrowInvalid):
            if whole and (values := whole(texts)) is not None:
                return Converted(values, {})
        return each_distinct(texts, lambda text: one(text.strip()) if text.strip() else None, kind_of(self.type).arrow)

    def _parsers(self) -> tuple[Callable[[str], Any], Callable[[pa.Array], pa.Array | None] | None]:
        """What reads one value, and what may read a tidy column at once."""
        calendar, numerals = self.calendar, self.numerals
        is_plain = not (calendar.format or calendar.timezone)
        parsers: dict[str, Any] = {
            "integer": (numerals.integer, numbers.plain_integers),
            "float": (numerals.float, numbers.plain_floats if numerals.mark == "." else None),
            "decimal": (numbers.exact_float, numbers.short_decimals),
            "boolean": (numbers.boolean, None),
            "date": (calendar.date, temporals.iso_dates if is_plain else None),
            "time": (calendar.time, temporals.iso_times if is_plain else None),
            "datetime": (calendar.datetime, temporals.iso_datetimes if is_plain else None),
            "duration": (parse_duration, None),
            "point": (_point, None),
            "bytes": (_hexadecimal, None),
        }
        return parsers[self.type]  # type: ignore[no-any-return]

    def split(self, array: pa.Array, natural: str) -> tuple[Converted, str]:
        """A column as lists whose items are not typed yet, and the type that those came with."""
        if pa.types.is_list(array.type) and natural != "point":
            return Converted(array, {}), natural.removeprefix("list:")
        return each_distinct(as_text(array), self._items, pa.list_(pa.string())), "string"

    def _lists(self, array: pa.Array, natural: str) -> Converted:
        (lists, faults), item_natural = self.split(array, natural)
        item = Converter(self.type.removeprefix("list:"), self.calendar, self.numerals)
        values, item_faults = item.convert(lists.flatten(), item_natural)
        for position in pc.indices_nonzero(values.is_null()).to_pylist():
            item_faults.setdefault(position, "null cannot be stored in a list.")
        return Converted(with_items(lists, values), by_row(lists, item_faults) | faults)

    def _items(self, text: str) -> list[str] | None:
        if not text.strip():
            return None
        if self.separator:
            return [item.strip() for item in text.split(self.separator) if item.strip()]
        try:
            items = json.loads(text, parse_float=str)
        except (ValueError, RecursionError):
            items = None
        if not isinstance(items, list):
            raise ValueError("is not a JSON array. Give the column a `separator`.")
        texts = [text_of(item).strip() for item in items if item is not None]
        if SURROGATE.search("".join(texts)):
            raise ValueError(HALF_A_PAIR)
        return list(filter(None, texts))


def each_distinct(array: pa.Array, parse: Callable[[Any], Any], arrow: pa.DataType) -> Converted:
    """Apply `parse` once to each distinct value. A ValueError is that value's fault."""
    encoded = pc.dictionary_encode(array)
    values, reasons = [], {}
    for number, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values.append(parse(text))
        except (ValueError, OverflowError) as error:
            values.append(None)
            reasons[number] = f"{shown(text)} {_OUTSIDE if isinstance(error, OverflowError) else error}"
    faulty = pc.indices_nonzero(pc.is_in(encoded.indices, pa.array(reasons, pa.int32()))) if reasons else []
    faults = {row.as_py(): reasons[encoded.indices[row.as_py()].as_py()] for row in faulty}
    return Converted(pa.array(values, arrow).take(encoded.indices), faults)


def by_row(lists: pa.Array, item_faults: dict[int, str]) -> dict[int, str]:
    """Faults of the flattened items as faults of their lists."""
    if not item_faults:
        return {}
    rows = with_items(lists, lists.flatten()).value_parent_indices()
    return {rows[position].as_py(): f"item {reason}" for position, reason in item_faults.items()}


def literal(text: str, kind: ValueType, timezone: str | None = None) -> Any:
    """A value that the model spells out, in the staged form of a column's kind. May raise ValueError."""
    if kind.scalar in ("integer", "float") and not text.strip().lstrip("+-").isdecimal():
        kind = ValueType("float")
    calendar = Calendar(timezone=(timezone or "UTC") if kind.scalar == "zoned_datetime" else None)
    values, faults = Converter(type_of(kind.item), calendar).convert(pa.array([text], pa.string()))
    if faults:
        raise ValueError(faults[0])
    return values[0].as_py()


def point(latitude: float, longitude: float) -> list[float]:
    """A place on the earth in its staged form."""
    if not (-90 <= latitude <= 90 and -180 <= longitude <= 180):
        raise ValueError("is off the earth: latitude runs from -90 to 90, and longitude from -180 to 180.")
    return [WGS_84, longitude, latitude]


def _point(text: str) -> list[float]:
    try:
        latitude, longitude = map(float, text.strip("()").split(","))
    except ValueError:
        raise ValueError("is not a point. Write latitude,longitude, or name those two columns.") from None
    return point(latitude, longitude)


def _hexadecimal(text: str) -> bytes:
    try:
        return bytes.fromhex(text.removeprefix("0x").removeprefix("\\x"))
    except ValueError:
        raise ValueError("is not bytes in hexadecimal.") from None
