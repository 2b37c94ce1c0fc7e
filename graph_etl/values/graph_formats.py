"""Reads values as the files of graph tools spell them: neo4j-admin's, Gremlin's, and graph-etl's own exports."""

import base64
import datetime as dt
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from graph_etl.safe_names import FORMULA
from graph_etl.values import numbers
from graph_etl.values.convert import Converted, Converter, map_distinct, point, stored_type
from graph_etl.values.source_types import LONE_SURROGATE, SURROGATE, text_of
from graph_etl.values.temporals import DAY_AND_MONTH, HAS_OFFSET, parse_duration

_SRIDS = {"wgs-84": 4326, "wgs-84-3d": 4979, "cartesian": 7203, "cartesian-3d": 9157}
_AXES = {"longitude": "x", "latitude": "y", "height": "z"}
_NO_POINT = "is not a point. Write it like {latitude: 52.5, longitude: 13.4} or {x: 1, y: 2}."
_ENTRY = re.compile(r"""\s*["']?([\w-]+)["']?\s*:\s*["']?([^"']*?)["']?\s*""")


def parse_map(text: str) -> dict[str, str]:
    """The entries of a flat map in Cypher or JSON, with their keys in lower case.

    >>> parse_map("{X: 1.5, crs: 'WGS-84'}"), parse_map("{timezone:+02:00}")
    ({'x': '1.5', 'crs': 'WGS-84'}, {'timezone': '+02:00'})
    """
    inside = re.fullmatch(r"\{(.*)\}", text.strip(), re.DOTALL)
    entries = [_ENTRY.fullmatch(entry) for entry in inside[1].split(",") if entry.strip()] if inside else [None]
    if not all(entries):
        raise ValueError("is not a map such as {key: value}.")
    return {entry[1].lower(): entry[2] for entry in entries if entry}


@dataclass(frozen=True)
class GraphConverter(Converter):
    """Reads text in the `format` neo4j, gremlin or export. `defaults` fill in what points and times leave out."""

    format: str = "neo4j"
    defaults: Mapping[Any, str] = field(default_factory=dict)

    def convert(self, array: pa.Array, source_type: str = "string") -> Converted:
        if source_type != "string":
            return super().convert(array, source_type)
        return map_distinct(array, self._cell, stored_type(self.type).arrow)

    def _cell(self, text: str) -> Any:
        if self.type == "string":
            is_escaped = self.format == "export" and text.startswith("'") and re.match(FORMULA, text)
            return text[1:] if is_escaped else text
        if not text and (self.type, self.format) != ("bytes", "export"):
            return None
        if not self.type.startswith("list:"):
            return self._parser(self.type)(text.strip())
        if self.type == "list:string":
            return self._split(text)
        parse = self._parser(self.type.removeprefix("list:"))
        return [parse(item.strip()) for item in self._split(text)]

    def _split(self, text: str) -> list[str]:
        """A list's items as they are written, with their spaces, and with the empty ones."""
        if self.format == "export":
            return _json_items(text)
        separator = self.separator or ";"
        if self.format == "gremlin":
            return [
                item.replace(f"\\{separator}", separator) for item in re.split(rf"(?<!\\){re.escape(separator)}", text)
            ]
        return text.split(separator)

    def _parser(self, type_name: str) -> Callable[[str], Any]:
        parsers: dict[str, Callable[[str], Any]] = {
            "integer": self.number_parser.integer,
            "float": self.number_parser.float,
            "boolean": numbers.boolean if self.format == "export" else lambda text: text.lower() == "true",
            "date": lambda text: self.temporal_parser.date(_whole_date(text)),
            "time": self._time,
            "datetime": self._datetime,
            "duration": parse_duration,
            "point": self._point,
            "bytes": self._bytes,
        }
        return parsers[type_name]

    def _time(self, text: str) -> str:
        time = self.temporal_parser.time(_whole_time(text))
        if re.search(HAS_OFFSET, time) or not (zone := self.defaults.get("timezone")):
            return time
        return self.temporal_parser.time(time + zone)

    def _datetime(self, text: str) -> str:
        written, _, named = text.removesuffix("]").partition("[")
        day, _, time = written.partition("T")
        written = f"{_whole_date(day)}T{_whole_time(time)}" if time else _whole_date(day)
        moment, zone = self.temporal_parser.datetime(written), named or self.defaults.get("timezone")
        if re.search(HAS_OFFSET, moment) or not zone:
            return self.temporal_parser.datetime(f"{moment}[{named}]") if named else moment
        return self.temporal_parser.datetime(_in_zone(moment, zone))

    def _point(self, text: str) -> list[float]:
        try:
            given = parse_map(text)
            given = given if {"crs", "srid"} & given.keys() else {**self.defaults, **given}
            axes = {_AXES.get(name, name): float(value) for name, value in given.items() if name not in ("crs", "srid")}
            implied = ("wgs-84" if "latitude" in given else "cartesian") + "-3d" * ("z" in axes)
            srid = int(given["srid"]) if "srid" in given else _SRIDS[given.get("crs", implied).lower()]
            system = next(name for name, number in _SRIDS.items() if number == srid)
            coordinates = [axes.pop(axis) for axis in ("xyz" if system.endswith("3d") else "xy")]
        except ValueError, KeyError, StopIteration:
            raise ValueError(_NO_POINT) from None
        if axes:
            raise ValueError(f"has {' and '.join(axes)}, which a point in {system} would lose.")
        if system.startswith("wgs"):
            point(coordinates[1], coordinates[0])
        return [srid, *coordinates]

    def _bytes(self, text: str) -> bytes:
        try:
            if self.format == "export":
                return base64.b64decode(text, validate=True)
            return b"".join(int(item).to_bytes(signed=True) for item in self._split(text))
        except ValueError, OverflowError:
            spelling = "Base64" if self.format == "export" else "numbers from -128 to 127"
            raise ValueError(f"is not bytes as {spelling}.") from None


def _json_items(text: str) -> list[str]:
    try:
        items = json.loads(text, parse_float=str, parse_constant=str)
    except ValueError, RecursionError:
        items = None
    if not isinstance(items, list) or None in items:
        raise ValueError("is not a JSON array without nulls.")
    if SURROGATE.search("".join(texts := list(map(text_of, items)))):
        raise ValueError(LONE_SURROGATE)
    return texts


def _whole_date(text: str) -> str:
    """A date with its month and day, from the short forms that Cypher reads.

    >>> [_whole_date(text) for text in ("2015", "2015-07", "2015-202", "2015-W30-2")]
    ['2015-01-01', '2015-07-01', '2015-07-21', '2015-07-21']
    """
    if re.match(DAY_AND_MONTH, text):
        raise ValueError("is not in ISO 8601. Write it year first, or give the column a `format` such as %d/%m/%Y.")
    if month := re.fullmatch(r"(\d{4})(?:-?(\d\d))?", text):
        return f"{month[1]}-{month[2] or '01'}-01"
    if ordinal := re.fullmatch(r"(\d{4})-?(\d{3})", text):
        return dt.datetime.strptime(ordinal[1] + ordinal[2], "%Y%j").date().isoformat()
    return dt.date.fromisoformat(text).isoformat() if re.fullmatch(r"\d{4}-?W[\d-]+", text) else text


def _whole_time(text: str) -> str:
    """A time with its minutes, from 21 or 2140."""
    return re.sub(r"^(\d\d)(\d\d)?(?![\d:])", lambda time: f"{time[1]}:{time[2] or '00'}", text)


def _in_zone(local: str, zone: str) -> str:
    """A local datetime with an offset or a zone's name. As in Neo4j, a repeated hour is taken as the first."""
    if re.fullmatch(r"Z|[+-].*", zone):
        return local + zone
    try:
        named = ZoneInfo(zone)
    except KeyError, ValueError, OSError:
        raise ValueError(f"is in {zone!r}, which is no time zone.") from None
    zoned = dt.datetime.fromisoformat(local[:19]).replace(tzinfo=named).astimezone(dt.UTC).astimezone(named)
    text = (zoned.astimezone(dt.UTC) if (offset := zoned.utcoffset()) and offset.seconds % 60 else zoned).isoformat()
    return f"{text[:19]}{local[19:]}{text[19:]}[{zone}]"
