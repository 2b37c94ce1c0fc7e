"""Reads the key of a message, where that is no JSON object."""

import json
import re
from contextlib import suppress

from graph_etl.values.source_types import SURROGATE

_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1f]")


def key_text(key: bytes) -> str:
    r"""A key as text: without the quotes of a JSON string, and in hexadecimal if it is not UTF-8.

    Four or eight bytes that are no text are a number, as Kafka's IntegerSerializer and LongSerializer write one.

    >>> [key_text(key) for key in (b'"a"', b"1234", b"\0\0\0\7", b"\0\0\1\x90", b"\xff" * 8, b"\xff\0")]
    ['a', '1234', '7', '400', '-1', 'ff00']
    """
    if key[:1] == b'"':
        with suppress(ValueError):
            if not SURROGATE.search(text := json.loads(key.decode())):
                return str(text)
    is_sized_as_number = len(key) in (4, 8)
    with suppress(UnicodeDecodeError):
        if not (is_sized_as_number and _CONTROL_BYTE.search(key)):
            return key.decode()
    return str(int.from_bytes(key, signed=True)) if is_sized_as_number else key.hex()
