"""Unwraps plain records that Kafka Connect's JsonConverter has written beside their schema."""

from functools import partial
from typing import Any

from graph_etl.sources.kafka.debezium import BadMessage
from graph_etl.sources.kafka.encodings import Decoder, decoder_for, encoding_in

WRAPPER = frozenset({"schema", "payload"})
_TYPES = ("struct", "string", "bytes", "int8", "int16", "int32", "int64")


def is_wrapped(value: Any) -> bool:
    """Whether parsed JSON is a record or a key with its schema.

    >>> is_wrapped({"schema": {"type": "int32"}, "payload": 7}), is_wrapped({"schema": "v2", "payload": {}})
    (True, False)
    """
    is_pair = type(value) is dict and value.keys() == WRAPPER
    return is_pair and isinstance(value["schema"], dict) and value["schema"].get("type") in _TYPES


class Payloads:
    """Decodes records by their schemas. The last schema's decoder is kept, since a topic has few."""

    def __init__(self) -> None:
        self._schema: Any = None
        self._decode: Decoder | None = None

    def of(self, value: Any) -> Any:
        """The decoded payload, or a `BadMessage`. A value without a schema is returned as it is."""
        if not is_wrapped(value):
            return value
        if value["schema"] != self._schema:
            try:
                self._decode, self._schema = _decoder(value["schema"]), value["schema"]
            except LookupError, TypeError, AttributeError, ValueError:
                return BadMessage("has a schema that is not Kafka Connect's.")
        try:
            return self._decode(value["payload"]) if self._decode else value["payload"]
        except ValueError as error:
            return BadMessage(f"has a value that {error}")


def _decoder(schema: dict[str, Any]) -> Decoder | None:
    if schema["type"] == "array":
        return _decoder(schema["items"])
    if (decode := decoder_for(encoding_in(schema))) or schema["type"] != "struct":
        return decode
    decoders = {field["field"]: decode for field in schema["fields"] if (decode := _decoder(field))}
    return partial(_decoded_struct, decoders) if decoders else None


def _decoded_struct(decoders: dict[str, Decoder], value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded_struct(decoders, item) for item in value]
    if not isinstance(value, dict):
        return value
    return value | {name: decode(value[name]) for name, decode in decoders.items() if name in value}
