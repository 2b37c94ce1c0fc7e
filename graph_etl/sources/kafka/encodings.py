"""Decodes the values that Debezium writes as numbers or as Base64."""

import datetime as dt
from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from graph_etl.values.source_types import DateText, DateTimeText, DurationText, TimeText
from graph_etl.values.temporals import duration_text

Decoder = Callable[[Any], Any]
_EPOCH = dt.datetime(1970, 1, 1)
_DAY_SECONDS = 86_400


def _date(days: int) -> DateText:
    """A value beyond the calendar, such as infinity, stays text that is no date. It makes a row invalid if used."""
    try:
        return DateText((_EPOCH + dt.timedelta(days)).date())
    except OverflowError:
        return DateText(f"{days} days after 1970")


def _datetime(digits: int, count: int) -> DateTimeText:
    seconds, fraction = divmod(count, 10**digits)
    try:
        return DateTimeText(f"{(_EPOCH + dt.timedelta(seconds=seconds)).isoformat()}.{fraction:0{digits}}")
    except OverflowError:
        return DateTimeText(f"{seconds} seconds after 1970")


def _time(digits: int, count: int) -> TimeText:
    seconds, fraction = divmod(count, 10**digits)
    return TimeText(f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:0{digits}}")


def _bytes(text: str) -> bytes:
    return b64decode(text, validate=True)


def _decimal(scale: int, text: str) -> Decimal:
    return Decimal(f"{int.from_bytes(_bytes(text), signed=True)}e{-scale}")


def _whole_decimal(scale: int, text: str) -> int:
    return int(_decimal(scale, text))


def _variable_decimal(value: dict[str, Any]) -> Decimal:
    return _decimal(int(value["scale"]), value["value"])


def _duration(microseconds: float) -> DurationText:
    days, rest = divmod(abs(round(microseconds)), _DAY_SECONDS * 10**6)
    sign = -1 if microseconds < 0 else 1
    return DurationText(duration_text(0, sign * days, sign * rest * 1000))


# For each encoding, the JSON type that it is written as. Other settings of Debezium write values that need no decoding.
_DECODERS: dict[str, tuple[type | tuple[type, ...], Decoder]] = {
    "Date": (int, _date),
    "Time": (int, partial(_time, 3)),
    "MicroTime": (int, partial(_time, 6)),
    "NanoTime": (int, partial(_time, 9)),
    "Timestamp": (int, partial(_datetime, 3)),
    "MicroTimestamp": (int, partial(_datetime, 6)),
    "NanoTimestamp": (int, partial(_datetime, 9)),
    "ZonedTime": (str, TimeText),
    "ZonedTimestamp": (str, DateTimeText),
    "IsoDate": (str, lambda text: DateText(text.removesuffix("Z"))),
    "IsoTime": (str, lambda text: TimeText(text.removesuffix("Z"))),
    "IsoTimestamp": (str, lambda text: DateTimeText(text.removesuffix("Z"))),
    "Interval": (str, DurationText),
    "MicroDuration": ((int, float), _duration),
    "Bytes": (str, _bytes),
    "VariableScaleDecimal": (dict, _variable_decimal),
}


def decoder_for(encoding: str) -> Decoder | None:
    """The function that decodes a value of an encoding, or a list of such values. It raises ValueError.

    >>> decoder_for("Decimal(2)")("B88="), decoder_for("Date")([19782, None])
    (Decimal('19.99'), ['2024-02-29', None])
    """
    if encoding.startswith("Decimal("):
        scale = int(encoding.removeprefix("Decimal(").removesuffix(")"))
        return partial(_decoded, encoding, str, partial(_decimal if scale > 0 else _whole_decimal, scale))
    return partial(_decoded, encoding, *_DECODERS[encoding]) if encoding in _DECODERS else None


def _decoded(encoding: str, written_as: type | tuple[type, ...], decode: Decoder, value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(encoding, written_as, decode, item) for item in value]
    try:
        return decode(value) if isinstance(value, written_as) else value
    except ValueError, TypeError, KeyError, ArithmeticError:
        raise ValueError(f"is not encoded as {encoding}.") from None


def encoding_in(field: dict[str, Any]) -> str:
    """The encoding that a field of a message's schema names. Kafka Connect and Debezium use the same last words."""
    if field.get("type") == "array":
        return encoding_in(field["items"])
    name = field.get("name", "").rpartition(".")[2]
    if name == "Decimal":
        return f"Decimal({int(field['parameters']['scale'])})"
    return "Bytes" if field.get("type") == "bytes" else str(name)


def is_variable_decimal(value: Any) -> bool:
    """Whether a value has the shape of a decimal without a fixed scale, which shows even without a schema."""
    return type(value) is dict and value.keys() == {"scale", "value"}
