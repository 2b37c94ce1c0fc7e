"""Turns a batch of one partition's messages into rows, and notes on them."""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Message

from graph_etl.model.kafka import MESSAGE_COLUMNS
from graph_etl.sources.files.json_blocks import BlockParser
from graph_etl.sources.headers import fold_name
from graph_etl.sources.json_values import DECODER, JSON_ERRORS, describe_json_error, parse_fast
from graph_etl.sources.kafka.connect import WRAPPER, Payloads
from graph_etl.sources.kafka.debezium import BadMessage, Change, Row, Schemas, Unwrapper
from graph_etl.sources.kafka.keys import key_text
from graph_etl.sources.limits import MOST_COLUMNS, MOST_LEVELS
from graph_etl.sources.reader import InvalidRow, Request, RowFault, Rows
from graph_etl.sources.records import from_objects, levels
from graph_etl.sources.topics import NOTES
from graph_etl.values.source_types import LONE_SURROGATE, SURROGATE, text_of

# A message's order has its timestamp, then a counter for the messages of one millisecond, and last its partition.
_COUNTER_BITS, _PARTITION_BITS = 11, 10
_LAST_MILLISECOND = 2**41 + 2**40
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")


@dataclass
class _Batch:
    """Rows as they are found. Each has the `position` of its message. Few rows have `notes`, which are by row."""

    rows: list[Row] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    ops: list[str | None] = field(default_factory=list)
    notes: dict[int, Change] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)  # By position.
    table: pa.Table | None = None  # In place of `rows`, where Arrow has parsed all the messages.

    def add(self, position: int, change: Change) -> None:
        if change.op == "d" or change.unchanged:
            self.notes[len(self.rows)] = change
        self.rows.append(change.row)
        self.positions.append(position)
        self.ops.append(change.op)


class MessageParser:
    """Parses the batches of one read, in the order of their offsets."""

    def __init__(self, request: Request) -> None:
        assert request.source.kafka
        self.key_columns: tuple[str, ...] = ()  # Of the last change event.
        self.unchanged_columns: set[str] = set()
        self.has_whole_rows = False
        self._request, self._settings = request, request.source.kafka
        self._unwrapper = Unwrapper(request.source, request.key_columns or frozenset())
        self._key_schemas, self._schemas = Schemas(), Schemas()
        self._key_payloads, self._payloads = Payloads(), Payloads()
        self._clocks: dict[int, int] = {}
        self._key_blocks, self._blocks, self._keys_add_columns = BlockParser(request), BlockParser(request), False

    def rows(self, partition: int, messages: Sequence[Message], first_new: int) -> Rows:
        """The messages as rows whose lines are offsets. Those before the offset `first_new` were loaded earlier."""
        keys, values = list(map(Message.key, messages)), list(map(Message.value, messages))
        offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
        times = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages))
        batch = self._events(keys, values) if self._settings.envelope else self._objects(keys, values)
        positions, valid = np.array([*batch.positions, *batch.faults], np.int64), len(batch.positions)
        origin, lines = f"{self._settings.topic} partition {partition}", pa.array(offsets[positions[:valid]])
        request = self._request
        rows = from_objects(
            request.source, origin, batch.rows, lines, keeps_nested=request.keeps_nested, wanted=request.columns
        )
        rows = rows if batch.table is None else Rows(origin, batch.table, lines)
        self.has_whole_rows |= valid > sum(change.op == "d" for change in batch.notes.values())
        notes = _notes(batch, len(positions)) | {
            "message_partition": pa.repeat(pa.scalar(partition, pa.int32()), len(positions)),
            "message_key": pa.array(keys, pa.binary()).take(positions),
            "message_order": self._order(partition, times[positions], valid),
            "is_new": pa.array(offsets[positions] >= first_new),
        }
        invalid = [
            InvalidRow(
                int(offsets[at]), [RowFault("malformed_row", f"this message {cause}")], _shown(keys[at], values[at])
            )
            for at, cause in batch.faults.items()
        ]
        rows = replace(rows, invalid=invalid, messages=pa.table(notes).select(NOTES.names))
        return self._with_message_columns(rows, batch, times[positions[:valid]])

    def _objects(self, keys: list[Any], values: list[Any]) -> _Batch:
        """Plain messages. A field of the value wins over the key's."""
        parsed = _parsed(values, parse_fast if self._keys_add_columns or None in values else self._blocks.parse)
        if isinstance(parsed, pa.Table):
            filled = {name for name in parsed.column_names if not parsed[name].null_count}
            if self._key_names(keys) <= filled and not WRAPPER.issubset(parsed.column_names):
                return _Batch([], list(range(len(values))), [None] * len(values), table=parsed)
            self._keys_add_columns, parsed = True, _parsed(values)
        parsed = list(map(self._payloads.of, parsed))
        batch, fields = _Batch(), self._key_fields(keys)
        if self._has_integer_keys(parsed):
            fields = list(map(self._as_in_values, fields))
        if set(map(type, parsed)) == {dict}:
            rows = [key | row if key else row for key, row in zip(fields, parsed, strict=True)]
            return _Batch(rows, list(range(len(rows))), [None] * len(rows))
        for position, (key, value) in enumerate(zip(fields, parsed, strict=True)):
            if value is None and keys[position] is not None:
                batch.add(position, Change(self._as_in_values(key), "d", has_only_key=True))
            elif isinstance(value, dict):
                batch.add(position, Change(key | value, ""))
            else:
                batch.faults[position] = _fault(value)
        return batch

    def _key_names(self, keys: list[Any]) -> set[str]:
        """At least the columns that any of the keys gives."""
        given = pa.array(keys, pa.binary())
        objects = _parsed(given.filter(pc.starts_with(given, "{")).to_pylist(), self._key_blocks.parse)
        found = (
            objects.column_names
            if isinstance(objects, pa.Table)
            else chain.from_iterable(each for each in objects if isinstance(each, dict))
        )
        return {*found, *filter(None, [self._settings.key])}

    def _key_fields(self, keys: list[Any]) -> list[Row]:
        """The columns that keys give: an object's fields, or else the text under the name that the model has for it."""
        objects, name = _parsed([key if key and key[:1] == b"{" else None for key in keys]), self._settings.key
        fields = []
        for key, found in zip(keys, map(self._key_payloads.of, objects), strict=True):
            if isinstance(found, dict):
                fields.append(found)
            elif name and key is not None:
                fields.append({name: key_text(key) if found is None or isinstance(found, Exception) else found})
            else:
                fields.append({})
        return fields

    def _has_integer_keys(self, values: list[Any]) -> bool:
        """Whether a value lacks the column that plain keys fill, while the other values have integers there."""
        if not (name := self._settings.key):
            return False
        found = {type(value[name]) if name in value else None for value in values if isinstance(value, dict)}
        return None in found and (int in found or self._request.spellings.get(name, ("", ""))[0] == "integer")

    def _as_in_values(self, key: Row) -> Row:
        """A key's text must not turn a column of integers into text. Among text, an integer reads the same."""
        name = self._settings.key or ""
        is_text = self._request.spellings.get(name, ("", ""))[0] == "string"
        is_number = isinstance(key.get(name), str) and _WHOLE_NUMBER.fullmatch(key[name])
        return key | {name: int(key[name])} if is_number and not is_text else key

    def _events(self, keys: list[Any], values: list[Any]) -> _Batch:
        batch = _Batch()
        split_keys = [self._key_schemas.split(key) if key else (None, None) for key in keys]
        split_values = [(None, None) if data is None else self._schemas.split(data) for data in values]
        parsed_keys, events = (_parsed([data for data, _ in split]) for split in (split_keys, split_values))
        for position, (key, event) in enumerate(zip(parsed_keys, events, strict=True)):
            try:
                key = self._unwrapper.key(key, split_keys[position][1]) if isinstance(key, dict) else {}
                if isinstance(event, dict):
                    data, decoders = split_values[position]
                    for change in self._unwrapper.changes(data or b"", event, decoders, key):
                        batch.add(position, change)
                elif event is None and key:
                    batch.add(position, Change(key, "d"))
                else:
                    batch.faults[position] = _fault(event)
                self.key_columns = tuple(key) or self.key_columns
            except BadMessage as error:
                batch.faults[position] = str(error)
        self.unchanged_columns.update(name for change in batch.notes.values() for name in change.unchanged or ())
        return batch

    def _order(self, partition: int, times: np.ndarray, valid: int) -> pa.Array:
        """Numbers that grow with the offsets even where timestamps do not. Only the first `valid` rows need one."""
        steps = np.arange(1, valid + 1)
        ticks = (np.clip(times[:valid], 0, _LAST_MILLISECOND) << _COUNTER_BITS) - steps
        ticks = np.maximum.accumulate(np.maximum(ticks, self._clocks.get(partition, 0))) + steps
        if valid:
            self._clocks[partition] = int(ticks[-1])
        order = ticks << _PARTITION_BITS | partition % 2**_PARTITION_BITS
        return pa.array(np.pad(order, (0, len(times) - valid)))

    def _with_message_columns(self, rows: Rows, batch: _Batch, times: np.ndarray) -> Rows:
        """Add those of `MESSAGE_COLUMNS` that the model names, in place of any field of the same name."""
        assert rows.messages is not None
        notes, table, types = rows.messages.slice(0, len(rows.lines)), rows.table, dict(rows.types)
        makers = {
            "_deleted": lambda: notes["is_deletion"],
            "_op": lambda: pa.array([op or None for op in batch.ops], pa.string()),
            "_key": lambda: pa.array([key and key_text(key) for key in notes["message_key"].to_pylist()], pa.string()),
            "_partition": lambda: notes["message_partition"],
            "_offset": lambda: rows.lines,
            "_timestamp": lambda: pa.array(times, pa.timestamp("ms", dt.UTC), mask=times < 0),
        }
        columns = dict(zip(table.column_names, table.columns, strict=True))
        for name in set(MESSAGE_COLUMNS).intersection(map(fold_name, self._request.columns)):
            columns[name] = makers[name]()
            types.pop(name, None)
        return replace(rows, table=pa.table(columns), types=types)


def _notes(batch: _Batch, count: int) -> dict[str, pa.Array]:
    def note(name: str, usual: Any, values: dict[int, Any]) -> pa.Array:
        kind = NOTES.field(name).type
        if not values:
            return pa.repeat(pa.scalar(usual, kind), count)
        return pa.array([values.get(number, usual) for number in range(count)], kind)

    noted = batch.notes.items()
    return {
        "is_deletion": note("is_deletion", False, {number: change.op == "d" for number, change in noted}),
        "has_only_key": note("has_only_key", False, {number: change.has_only_key for number, change in noted}),
        "moved": note("moved", None, {number: change.moved for number, change in noted}),
        "unchanged": note("unchanged", None, {number: change.unchanged for number, change in noted}),
        "key_change": note("key_change", None, {number: change.key_change for number, change in noted}),
        "settled": note("settled", None, {}),
    }


def _parsed(texts: list[Any], parse: Callable[[list[str]], Any] = parse_fast) -> Any:
    """Each text's JSON value, None for no text, or the error of parsing it. A `BlockParser` may give a table."""
    present = [text for text in texts if text is not None]
    try:
        values = parse(list(map(bytes.decode, present)))
    except UnicodeDecodeError:
        values = []
    if isinstance(values, list) and max(map(len, present), default=0) > MOST_COLUMNS:
        values = list(map(_within_limits, values))
    if len(values) == len(texts):
        return values
    found = iter(values or map(_value_or_error, present))
    return [None if text is None else next(found) for text in texts]


def _value_or_error(text: bytes) -> Any:
    """What would fail a file makes only its message invalid, since nobody can mend a message."""
    try:
        value = DECODER.decode(text.decode())
    except JSON_ERRORS as error:
        return error
    if any(islice(levels([value]), MOST_LEVELS, None)):
        return RecursionError()
    return BadMessage(LONE_SURROGATE) if b"\\u" in text and SURROGATE.search(text_of(value)) else _within_limits(value)


def _within_limits(value: Any) -> Any:
    is_too_wide = isinstance(value, dict) and len(value) > MOST_COLUMNS
    return BadMessage(f"has over {MOST_COLUMNS:,} fields.") if is_too_wide else value


def _fault(value: Any) -> str:
    if isinstance(value, UnicodeDecodeError):
        return "is not JSON in UTF-8. Avro and Protobuf cannot be read."
    if isinstance(value, Exception):
        return str(value) if isinstance(value, BadMessage) else describe_json_error(value)
    return "has neither a value nor a key that can be read." if value is None else "is not a JSON object."


def _shown(key: bytes | None, value: bytes | None) -> dict[str, object]:
    return {"_key": key and key_text(key), "json": value and value.decode(errors="backslashreplace")}
