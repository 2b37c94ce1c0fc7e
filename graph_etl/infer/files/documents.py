"""Finds the rows in a JSON file that is one object."""

import re
from collections.abc import Iterator
from typing import Any

from graph_etl.errors import GraphEtlError
from graph_etl.infer.names import KEY_WORDS, is_id, singular, stem, words
from graph_etl.sources.json_values import lookup
from graph_etl.sources.limits import MOST_LEVELS
from graph_etl.values.convert import short_repr

_ROWS = {"data", "items", "results", "records", "rows", "value"}
_PAGING = {"page", "pagination", "paging", "next", "previous", "has", "more", "total", "count", "info", "meta"}
_WRAPPING = {*_ROWS, *_PAGING, "nodes", "edges"}
_ASIDE = {"meta", "metadata", "errors", "warnings", "schema", "pagination", "paging"}
_Path = tuple[str, ...]


def find_rows(document: dict[str, Any], name: str, origin: str, *, has_peers: bool) -> tuple[dict[str, str], list[str]]:
    """A name for the rows at each path, and the paths of all else. Both are empty if the object is itself a row.

    An object that `has_peers`, such as the other files of a series, is a row unless it is clearly a page of rows.
    """
    parts = dict(_parts(document, ()))
    has_id = any(is_id(key, KEY_WORDS) and stem(key) in ((), singular(name)) for key in _plain_keys(document))
    paths = [path for path, value in parts.items() if _is_table(value)]
    if not paths and not has_id:
        paths = [path for path, value in parts.items() if value == [] and path[-1] in _ROWS]
    paths = [path for path in paths if any(path) and lookup(document, ".".join(path)) is parts[path]]
    aside = _ASIDE | {"links"} if any(path[-1] in _ROWS for path in paths) else _ASIDE
    paths = [path for path in paths if not aside.intersection(path)] or paths
    if has_peers and (has_id or not _is_page(document, paths, name)):
        paths = []
    if paths:
        names = {".".join(path): name if len(paths) == 1 else _name(path, name) for path in paths}
        return names, [".".join(path) for path in parts if path not in paths]
    if document and not has_id and not _is_row(document, has_peers):
        raise GraphEtlError(f"{origin} cannot be read as rows: {_fault(document, parts)}")
    return {}, []


def _parts(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """Yield the path and value of everything within the objects that only wrap other values."""
    if isinstance(value, dict) and value and len(path) < MOST_LEVELS and not _is_keyed(value):
        for key, child in value.items():
            yield from _parts(child, (*path, key))
    else:
        yield path, value


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _is_keyed(value: Any) -> bool:
    """Whether an object's keys are data: they all have digits, or their values are objects of one kind."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    if all(re.search(r"\d", key) for key in value):  # Sheet1 and Sheet2 are names if their columns differ.
        return len({frozenset(rows[0]) for rows in value.values() if _is_table(rows)}) < len(value)
    if not all(isinstance(child, dict) for child in value.values()):
        return False
    return not all(map(_wraps, set.intersection(*map(set, value.values()))))


def _wraps(key: str) -> bool:
    return set(words(key)) <= _WRAPPING


def _plain_keys(document: dict[str, Any]) -> list[str]:
    return [key for key, value in document.items() if not isinstance(value, dict | list)]


def _is_page(document: dict[str, Any], paths: list[_Path], name: str) -> bool:
    is_named = any(path[0] in _ROWS or singular(path[-1]) == singular(name) for path in paths)
    return is_named or all(map(_wraps, _plain_keys(document)))


def _is_row(document: dict[str, Any], has_peers: bool) -> bool:
    """Whether an object that has neither an id nor a list of rows is itself a row."""
    if not _plain_keys(document):
        return has_peers and not _is_keyed(document)
    inner = (item for value in document.values() for item in (value if isinstance(value, list) else [value]))
    return has_peers or not (_is_keyed(document) or any(isinstance(member, dict | list) for member in inner))


def _name(path: _Path, otherwise: str) -> str:
    return next((key for key in reversed(path) if not _wraps(key)), otherwise if path[-1] == "data" else path[-1])


def _fault(document: dict[str, Any], parts: dict[_Path, Any]) -> str:
    if all(map(_is_column, document.values())):
        return 'it holds columns. Save it as a list of objects, one for each row: in pandas, to_json(orient="records").'
    for path, value in parts.items():
        if _is_keyed(value):
            return (
                f"{'.'.join(path) or 'it'} is an object keyed by values such as {short_repr(next(iter(value)))}. "
                'Save it as a list of objects that hold their keys: [{"id": ..., "name": ...}, ...].'
            )
    return "it is one object with no list of objects in it. Save the rows as such a list, or put a single row in [ ]."


def _is_column(value: Any) -> bool:
    """Whether a value is a column: a list of scalars, or an object keyed by row numbers."""
    if isinstance(value, dict):
        return all(key.isdecimal() for key in value)
    return isinstance(value, list) and not any(isinstance(item, dict) for item in value)
