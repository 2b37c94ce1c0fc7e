"""Converts a column of a batch to one type, with the cause for each value that does not fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.values import numbers, temporals, vectors
from graph_etl.values.lists import split_items
from graph_etl.values.numbers import NumberParser
from graph_etl.values.source_types import as_text, with_items
from graph_etl.values.temporals import TemporalParser, parse_duration
from graph_etl.values.types import ValueType

WGS_84 = 4326
SHOWN_CHARACTERS = 60
_OUTSIDE = "is outside the years 1 to 9999."


class Converted(NamedTuple):
    """Values in their staged form. `faults` has the cause, by row, for each value that is invalid."""

    values: pa.Array
    faults: dict[int, str]


def stored_type(type_name: str, *, zoned: bool = False) -> ValueType:
    """The stored type for one of the model's types."""
    item = type_name.removeprefix("list:")
    if item in ("time", "datetime"):
        return ValueType(f"{'zoned' if zoned else 'local'}_{item}", item != type_name)
    return ValueType({"decimal": "float", "null": "string"}.get(item, item), item != type_name)


def model_type(kind: ValueType) -> str:
    """The model's type for a stored type."""
    return "list:" * kind.is_list + kind.scalar.rpartition("_")[2]


def short_repr(value: object) -> str:
    """A value's repr for a message, cut if it is long."""
    text = repr(value)
    return text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "..."


@dataclass(frozen=True)
class Converter:
    """Reads values as one type, such as `integer` or `list:date`."""

    type: str
    temporal_parser: TemporalParser = field(default_factory=TemporalParser)
    number_parser: NumberParser = field(default_factory=NumberParser)
    separator: str | None = None
    dimensions: int = 0

    def convert(self, array: pa.Array, source_type: str = "string") -> Converted:
        """Convert an array that is in one of the forms of `source_types.py`, and arrived as `source_type`."""
        if self.type.startswith("list:"):
            return self._lists(array, source_type)
        if self.type == "vector":
            return self._vectors(array, source_type)
        if self.type in ("string", "null"):
            is_temporal = source_type in ("time", "datetime")  # These keep their text if it is no time, as infinity.
            return Converted(
                pc.coalesce(Converter(source_type).convert(array)[0], array) if is_temporal else as_text(array), {}
            )
        if (
            not pa.types.is_string(array.type)
            and array.type == stored_type(self.type).arrow
            and source_type != "list:float"
        ):
            return Converted(array, {})
        if source_type in ("integer", "float", "decimal") and self.number_parser != NumberParser():
            return Converter(self.type, self.temporal_parser).convert(array, source_type)
        if source_type in ("date", "time", "datetime") and self.temporal_parser.format:
            return Converter(self.type, TemporalParser(timezone=self.temporal_parser.timezone)).convert(
                array, source_type
            )
        texts = as_text(array)
        one, whole = self._parsers()
        with suppress(pa.ArrowInvalid):
            if whole and (values := whole(texts)) is not None:
                return Converted(values, {})
        return map_distinct(
            texts, lambda text: one(text.strip()) if text.strip() else None, stored_type(self.type).arrow
        )

    def _parsers(self) -> tuple[Callable[[str], Any], Callable[[pa.Array], pa.Array | None] | None]:
        """The parser for one value, and a vectorized fast path for a whole column, if the type has one."""
        temporal_parser, number_parser = self.temporal_parser, self.number_parser
        is_plain = not (temporal_parser.format or temporal_parser.timezone)
        parsers: dict[str, Any] = {
            "integer": (number_parser.integer, numbers.plain_integers),
            "float": (number_parser.float, numbers.plain_floats if number_parser == NumberParser() else None),
            "decimal": (numbers.exact_float, numbers.short_decimals),
            "boolean": (numbers.boolean, None),
            "date": (temporal_parser.date, temporals.iso_dates if is_plain else None),
            "time": (temporal_parser.time, temporals.iso_times if is_plain else None),
            "datetime": (temporal_parser.datetime, temporals.iso_datetimes if is_plain else None),
            "duration": (parse_duration, None),
            "point": (_point, None),
            "bytes": (_hexadecimal, None),
        }
        return parsers[self.type]  # type: ignore[no-any-return]

    def split(self, array: pa.Array, source_type: str) -> tuple[Converted, str]:
        """Split a column into lists of untyped items. Also gives the items' source type."""
        if pa.types.is_list(array.type) and source_type != "point":
            return Converted(array, {}), source_type.removeprefix("list:")
        return map_distinct(as_text(array), self._items, pa.list_(pa.string())), "string"

    def _lists(self, array: pa.Array, source_type: str) -> Converted:
        (lists, faults), item_source_type = self.split(array, source_type)
        item = Converter(self.type.removeprefix("list:"), self.temporal_parser, self.number_parser)
        values, item_faults = item.convert(lists.flatten(), item_source_type)
        for position in pc.indices_nonzero(values.is_null()).to_pylist():
            item_faults.setdefault(position, "null cannot be stored in a list.")
        return Converted(with_items(lists, values), faults_by_row(lists, item_faults) | faults)

    def _vectors(self, array: pa.Array, source_type: str) -> Converted:
        is_plain_text = pa.types.is_string(array.type) and not self.separator
        faults: dict[int, str] = {}
        if (values := vectors.from_text(array) if is_plain_text else vectors.from_numbers(array)) is None:
            lists, faults = replace(self, type="list:float").convert(array, source_type)
            values = vectors.from_numbers(lists)
        return Converted(values, vectors.faults(values, self.dimensions) | faults)

    def _items(self, text: str) -> list[str] | None:
        if not text.strip():
            return None
        items = split_items(text, self.separator)
        if self.type != "list:string" and not all(items):  # The place of a number or a date often has a meaning.
            raise ValueError("has an empty item, which a list cannot store. Without it the later items would shift.")
        return list(filter(None, items))


def map_distinct(array: pa.Array, parse: Callable[[Any], Any], arrow: pa.DataType) -> Converted:
    """Apply `parse` once to each distinct value. A ValueError is that value's fault."""
    encoded = pc.dictionary_encode(array)
    values, reasons = [], {}
    for number, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            values.append(parse(text))
        except (ValueError, OverflowError) as error:
            values.append(None)
            reasons[number] = f"{short_repr(text)} {_OUTSIDE if isinstance(error, OverflowError) else error}"
    faulty = pc.indices_nonzero(pc.is_in(encoded.indices, pa.array(reasons, pa.int32()))) if reasons else []
    faults = {row.as_py(): reasons[encoded.indices[row.as_py()].as_py()] for row in faulty}
    return Converted(pa.array(values, arrow).take(encoded.indices), faults)


def faults_by_row(lists: pa.Array, item_faults: dict[int, str]) -> dict[int, str]:
    """Turn the faults of flattened items into faults of the rows whose lists hold them."""
    if not item_faults:
        return {}
    rows = with_items(lists, lists.flatten()).value_parent_indices()
    return {rows[position].as_py(): f"item {reason}" for position, reason in item_faults.items()}


def literal(text: str, kind: ValueType, timezone: str | None = None) -> Any:
    """Convert a value that the model spells out to the staged form of a column's type. May raise ValueError."""
    if kind.scalar in ("integer", "float") and not text.strip().lstrip("+-").isdecimal():
        kind = ValueType("float")
    temporal_parser = TemporalParser(timezone=(timezone or "UTC") if kind.scalar == "zoned_datetime" else None)
    values, faults = Converter(model_type(kind.item), temporal_parser).convert(pa.array([text], pa.string()))
    if faults:
        raise ValueError(faults[0])
    return values[0].as_py()


def point(latitude: float, longitude: float) -> list[float]:
    """A WGS 84 point in its staged form."""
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
