"""Parses JSON text, and finds the rows within a document."""

import json
import math
import re
from typing import Any

import numpy as np
from pydantic_core import from_json

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.sources.records import TOO_DEEP, levels

ABSENT: Any = object()
JSON_ERRORS = (ValueError, RecursionError)
_LARGE_EXPONENT = re.compile(rb"[eE]\+?\d{3,}\s*[,\]}]")


class _TooLarge(float):
    """A number beyond every float. It is typed from its text, which makes its row invalid."""

    text: str

    def __str__(self) -> str:
        return self.text


def _float(text: str) -> float:
    if not math.isinf(number := float(text)):
        return number
    large = _TooLarge(text)
    large.text = text
    return large


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and (twice := [key for key, value in pairs if found[key] != value]):
        raise ValueError(f"the key {twice[0]!r} is there twice, with different values")
    return found


# Python and pandas write NaN for a missing number.
DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_float, parse_constant=lambda word: None if word == "NaN" else float(word)
)


def parse_fast(texts: list[str]) -> list[Any]:
    """Parse texts three times as fast as `DECODER`. Gives [] if any is invalid, may repeat a key or overflow."""
    try:
        values = [from_json(text, allow_inf_nan=False, cache_strings="keys") for text in texts]
    except ValueError, TypeError:
        return []
    data = "".join(texts).encode()
    if _may_overflow(data):
        return []
    # This parser keeps the last of two equal keys. No key was lost if there are as many as the text can hold.
    unseen = _most_keys(data)
    for nested in levels(values):
        unseen -= sum(len(value) for value in nested if type(value) is dict)
        if not unseen:
            break
    return [] if unseen else values


def _may_overflow(data: bytes) -> bool:
    """Whether JSON text may have a number with an exponent of three digits. A plain search would take far longer."""
    octets = np.frombuffer(data, np.uint8)
    is_digit = (octets - ord("0")) < 10
    is_exponent = is_digit[:-4] & (octets[1:-3] | 32 == ord("e")) & is_digit[3:-1] & is_digit[4:]
    return any(_LARGE_EXPONENT.match(data, position + 1) for position in np.flatnonzero(is_exponent).tolist())


def _most_keys(data: bytes) -> int:
    """An upper bound on the keys in JSON text: the colons after a quote or white space, unlike those in URLs."""
    octets = np.frombuffer(data, np.uint8)
    before = octets[np.flatnonzero(octets == ord(":")) - 1]
    return int(np.count_nonzero((before == ord('"')) | (before <= ord(" "))))


def describe_json_error(error: Exception) -> str:
    """Describe one of `JSON_ERRORS`, as the end of a sentence."""
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[error.pos : error.pos + 20]
        return f"is not valid JSON: {error.msg.removesuffix(' at')} at {repr(near) if near.strip() else 'its end'}."
    return f"is not valid JSON: {str(error).partition(';')[0]}."


def lookup(document: Any, path: str) -> Any:
    """The value at a path of keys and positions, or ABSENT. A key may hold dots.

    >>> lookup({"data": [{"id": 1}, {"id": 2}]}, "data.-1.id"), lookup({"@odata.nextLink": "b"}, "@odata.nextLink")
    (2, 'b')
    """
    if isinstance(document, dict) and path in document:
        return document[path]
    key, _, rest = path.partition(".")
    try:
        value = document[int(key) if isinstance(document, list) else key]
    except LookupError, ValueError, TypeError:
        return ABSENT
    return lookup(value, rest) if rest and value is not None else value


def rows_at(document: Any, path: str | None, origin: str) -> list[dict[str, Any]]:
    """The list of objects at a path in a document, or at its top."""
    rows = lookup(document, path) if path else document
    if path and rows is None:
        return []
    if not isinstance(rows, list):
        hint = nearest(path or "", list_paths(document))
        raise GraphEtlError(f"{origin} has no list of rows at {path or 'its top'}. Set `records` to its path. {hint}")
    if strays := [number for number, row in enumerate(rows, 1) if not isinstance(row, dict)]:
        raise GraphEtlError(f"{origin}: item {strays[0]} of {path or 'its list'} is not an object. Check `records`.")
    return rows


def list_paths(document: Any, depth: int = 4) -> list[str]:
    """The paths at which a document has a list."""
    found = []
    for key, value in document.items() if isinstance(document, dict) and depth else ():
        found += [key] if isinstance(value, list) else [f"{key}.{rest}" for rest in list_paths(value, depth - 1)]
    return found
