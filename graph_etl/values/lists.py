"""Splits text into a list's items, as JSON, Python, R and PostgreSQL write them or with a plain separator."""

import ast
import json
import re
from contextlib import suppress

from graph_etl.values.source_types import LONE_SURROGATE, SURROGATE, text_of

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BRACKETED = re.compile(r"""\[(.*)\]|\{(.*)\}|c\((.*)\)|\((\s*['"].*)\)""", re.DOTALL)
_NULL_WORDS = ("None", "null", "NULL")


def split_items(text: str, separator: str | None) -> list[str]:
    """A list's items, trimmed, with '' for a missing one. Brackets around the whole text belong to no item.

    >>> split_items("['red', 'blue']", ","), split_items('{a,"b c",NULL}', None), split_items("[a]|[b]", "|")
    (['red', 'blue'], ['a', 'b c', ''], ['[a]', '[b]'])
    """
    text, items = text.strip(), None
    if bracketed := _BRACKETED.fullmatch(text):
        inside = bracketed[bracketed.lastindex or 0].strip()
        # With another separator, a comma outside quotes may be a decimal mark.
        may_have_commas = not separator or separator.strip() == "," or inside.startswith(("'", '"'))
        items = _json_items(text) if may_have_commas else None
        if items is None and may_have_commas:
            items = _literal_items(inside, ",", allows_spaces=bool(separator))
        if items is None and separator:
            items = _literal_items(inside, separator, allows_spaces=True)
        if items is None and inside.startswith(("'", '"')):
            raise ValueError("has brackets and quotes, but is not a list of quoted items. Write it as a JSON array.")
    if items is None:
        if not separator:
            raise ValueError("is not a JSON array. Give the column a `separator`.")
        items = text.split(separator)
        while items and not items[-1].strip():
            items.pop()
    if SURROGATE.search("".join(items)):
        raise ValueError(LONE_SURROGATE)
    return [item.strip() for item in items]


def _json_items(text: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(text, parse_float=str), list):
            return ["" if item is None else text_of(item) for item in items]
    return None


def _literal_items(inside: str, separator: str, *, allows_spaces: bool) -> list[str] | None:
    """The quoted or bare items between brackets, or None if the text is no such list."""
    between = re.escape(separator)
    bare = rf"""(?!['"])(?:(?!{between})[^\[\]{{}}{"" if allows_spaces else r"\s"}])*+"""
    item = re.compile(rf"(?:(?!{between})\s)*+(?:({_QUOTED})|({bare}))(?:(?!{between})\s)*+(?:{between}|\Z)", re.DOTALL)
    items, position = [], 0
    while position < len(inside):
        if not (match := item.match(inside, position)):
            return None
        items.append(_unquoted(match[1]) if match[1] else "" if match[2].strip() in _NULL_WORDS else match[2])
        position = match.end()
    return items


def _unquoted(literal: str) -> str:
    """A quoted item's text. Python's escapes cover those of R and PostgreSQL; any other backslash stays."""

    def character(escape: re.Match[str]) -> str:
        return str(ast.literal_eval(f"'{escape[0]}'"))

    return re.sub(r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})""", character, literal[1:-1])
