"""Unwraps Debezium's change events, with or without their schemas."""

import hashlib
import json
import re
import uuid
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any

from graph_etl.model.sources import Source
from graph_etl.sources.headers import fold_name, match_columns
from graph_etl.sources.kafka.encodings import Decoder, decoder_for, encoding_in, is_variable_decimal

Row = dict[str, Any]
_UNAVAILABLE = "__debezium_unavailable_value"
_BYTES = _UNAVAILABLE.encode()
_AS_UUID = str(uuid.UUID(bytes=hashlib.md5(_BYTES, usedforsecurity=False).digest(), version=3))
# What stands for an unchanged large value in text, bytes, an hstore, and arrays of text, numbers and UUIDs.
_PLACEHOLDERS = [
    _UNAVAILABLE,
    b64encode(_BYTES).decode(),
    json.dumps({_UNAVAILABLE: _UNAVAILABLE}, separators=(",", ":")),
    {_UNAVAILABLE: _UNAVAILABLE},
    [_UNAVAILABLE],
    [b64encode(_BYTES).decode()],
    list(_BYTES),
    [_AS_UUID],
]
_PLACEHOLDER_TEXT = re.compile(rf"{_UNAVAILABLE}|{_PLACEHOLDERS[1]}|{_AS_UUID}|\[95, ?95, ?100, ?101".encode())
# Where `before` has only the key, Debezium fills the other columns with these.
_FILLERS = (None, 0, "", "AA==", "1970-01-01T00:00:00Z", "00000000-0000-0000-0000-000000000000")
_SCHEMA_START, _PAYLOAD = b'{"schema":{', b',"payload":'


class BadMessage(ValueError):
    """A message is JSON, but no row that can be loaded. The text completes a sentence about the message."""


@dataclass(slots=True)
class Change:
    """A row as an event leaves it, or what is known of a deleted one. The notes are those of `topics.NOTES`."""

    row: Row
    op: str
    has_only_key: bool = False
    moved: list[str] | None = None
    unchanged: list[str] | None = None
    key_change: str | None = None


@dataclass
class Schemas:
    """Cuts the schema off messages, so that each distinct one is parsed once."""

    _last: bytes = b"\0"
    _decoders: dict[bytes, dict[str, Decoder]] = field(default_factory=dict)

    def split(self, data: bytes) -> tuple[bytes, dict[str, Decoder] | None]:
        """A message's payload and the decoders of its columns, if it is written as Kafka Connect writes it."""
        if not data.startswith(self._last):
            head = data[: data.find(_PAYLOAD) + len(_PAYLOAD)] if data.startswith(_SCHEMA_START) else b""
            try:
                self._decoders = {head: decoders_in(json.loads(head + b"0}")["schema"])}
            except ValueError, RecursionError:
                return data, None
            self._last = head
        return (data[len(self._last) : -1], self._decoders[self._last]) if data.endswith(b"}") else (data, None)


def decoders_in(schema: Any) -> dict[str, Decoder]:
    """The decoders that the schema of an event or of a key calls for."""
    try:
        after = next((part for part in schema["fields"] if part["field"] == "after" and "fields" in part), schema)
        found = {column["field"]: decoder_for(encoding_in(column)) for column in after["fields"]}
    except LookupError, TypeError, AttributeError, ValueError:
        raise BadMessage("has a schema that is not Kafka Connect's.") from None
    return {name: decode for name, decode in found.items() if decode}


def is_event(value: Any) -> bool:
    """Whether parsed JSON is a change event, with its schema or without."""
    value = value.get("payload", value) if isinstance(value, dict) else None
    return isinstance(value, dict) and "op" in value and ("after" in value or "before" in value)


class Unwrapper:
    """Turns events into changes. `identity_columns` are those that identify an entity in any mapping."""

    def __init__(self, source: Source, identity_columns: frozenset[str]) -> None:
        assert source.kafka
        self._identity = set(map(fold_name, identity_columns))
        dates = {name: "Date" for name, column in source.columns.items() if column.item_type == "date"}
        self._encodings = {name: kind for name, kind in dates.items() if not source.columns[name].format}
        self._encodings |= source.kafka.encodings
        self._names: tuple[str, ...] = ()
        self._declared: dict[str, Decoder] = {}
        self._identifying: list[str] = []

    def key(self, value: Row, decoders: dict[str, Decoder] | None) -> Row:
        """The columns of a message's key."""
        value, decoders = _without_schema(value, decoders)
        return _decoded(value, self._declared_for(value) if decoders is None else decoders, decoders is None)

    def changes(self, data: bytes, event: Row, decoders: dict[str, Decoder] | None, key: Row) -> list[Change]:
        """One change, or two for an update that gives an entity another identity. `data` is the event's text."""
        event, decoders = _without_schema(event, decoders)
        op, before, after = event.get("op"), event.get("before"), event.get("after")
        if op == "t":
            raise BadMessage("says that the table was truncated, and not which rows it had. Delete those entities.")
        image = (before or {}) if op == "d" else after
        if op not in ("c", "r", "u", "d") or not isinstance(image, dict) or not isinstance(before, dict | None):
            raise BadMessage("is no change event of Debezium's, with `op` and `after`. Check `envelope`.")
        if (names := tuple(image)) != self._names:
            self._names, self._declared = names, self._declared_for(image)
            self._identifying = [name for name in names if fold_name(name) in self._identity]
        chosen = self._declared if decoders is None else decoders
        if op == "d":
            known = self._identity_in(image, key)
            row = _decoded(known, chosen, decoders is None) | key
            return [Change(row, op, has_only_key=not known, key_change=repr(event.get("source")))]
        former = self._identity_in(before, key) if before else {}
        moved = [fold_name(name) for name, value in former.items() if value != image[name]]
        change = Change(image, op)
        if op != "r" and _PLACEHOLDER_TEXT.search(data):
            change.unchanged = [name for name, value in image.items() if value in _PLACEHOLDERS] or None
            change.key_change = repr(event.get("source")) if op == "c" and change.unchanged else None
            image.update(dict.fromkeys(change.unchanged or ()))
        _decoded(image, chosen, decoders is None)
        if not moved:
            return [change]
        return [Change(_decoded(former, chosen, decoders is None) | key, "d", moved=moved), change]

    def _identity_in(self, before: Row, key: Row) -> Row:
        """The identifying columns of `before` beside the key. There are none if it has only fillers."""
        known = {name: before.get(name) for name in self._identifying if name not in key}
        others = (value for name, value in before.items() if name not in key)
        # A column with a default is filled with that, so a value elsewhere vouches only for nulls.
        is_whole = any(value not in _FILLERS for value in known.values()) or (
            all(value is None for value in known.values()) and any(value not in _FILLERS for value in others)
        )
        return known if is_whole else {}

    def _declared_for(self, row: Row) -> dict[str, Decoder]:
        found = {
            name: decoder_for(self._encodings[ours]) for ours, name in match_columns(list(row), self._encodings).items()
        }
        return {name: decode for name, decode in found.items() if decode}


def _without_schema(value: Row, decoders: dict[str, Decoder] | None) -> tuple[Row, dict[str, Decoder] | None]:
    """For a message whose schema `Schemas` could not cut off, as another producer spaces or orders its JSON."""
    if len(value) == 2 and "schema" in value and isinstance(value.get("payload"), dict):
        return value["payload"], decoders_in(value["schema"]) if value["schema"] else None
    return value, decoders


def _decoded(row: Row, decoders: dict[str, Decoder], goes_by_shape: bool) -> Row:
    """Decode a row in place."""
    if goes_by_shape and dict in map(type, row.values()):
        shaped = (name for name, value in row.items() if is_variable_decimal(value))
        decoders = {name: decode for name in shaped if (decode := decoder_for("VariableScaleDecimal"))} | decoders
    for name, decode in decoders.items():
        if row.get(name) is not None:
            try:
                row[name] = decode(row[name])
            except ValueError as error:
                raise BadMessage(f"has a {name} that {error}") from None
    return row
