"""A draft as YAML with comments. Users' names stay text in both."""

import io
import sys
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from graph_etl.infer.draft import Draft, Item

WIDTH = 120

_yaml = YAML()
_yaml.default_flow_style, _yaml.width = True, sys.maxsize


def render(draft: Draft) -> str:
    """The text of the model file."""
    lines = list(_comments([draft.heading], ""))
    if draft.left_out:
        lines += ["#", "# Left out:", *_comments((f"- {each}" for each in draft.left_out), "")]
    sections = {
        "databases": {name: [item] for name, item in draft.databases.items()},
        "sources": {name: [item] for name, item in draft.sources.items()},
        "nodes": draft.nodes,
        "relationships": draft.relationships,
    }
    for section, entries in sections.items():
        if entries:
            lines += ["", f"{section}:", *(line for entry in entries.items() for line in _entry(*entry))]
    return "\n".join(lines) + "\n"


def _entry(name: str, items: list[Item]) -> Iterator[str]:
    if len(items) == 1:
        yield from _comments(items[0].notes, "  ")
    yield f"  {_flow(name)}:"
    if len(items) == 1:
        yield from _keys(items[0], "    ")
        return
    for item in items:
        yield from _comments(item.notes, "    ")
        first, *rest = _keys(item, "      ")
        yield from [f"    - {first.lstrip()}", *rest]


def _keys(item: Item, indent: str) -> Iterator[str]:
    for key, value in item.content.items():
        if key == "columns":
            yield f"{indent}{key}:"
            for column, declared in value.items():
                remark = f"  # {_visible(item.remarks[column])}" if column in item.remarks else ""
                yield f"{indent}  {_flow(column)}: {_flow(declared)}{remark}"
        elif key == "query" and all(line.isprintable() for line in value.split("\n")):
            yield f"{indent}{key}: |-"
            yield from (f"{indent}  {line}" for line in value.split("\n"))
        elif isinstance(value, list):
            yield from _wrapped(f"{indent}{key}: [", [_flow(each) for each in value])
        else:
            yield f"{indent}{key}: {_flow(value)}"


def _wrapped(start: str, items: list[str]) -> Iterator[str]:
    line = start + items[0]
    for item in items[1:]:
        if len(line) + len(item) + 3 > WIDTH:
            yield line + ","
            line = " " * len(start) + item
        else:
            line += f", {item}"
    yield line + "]"


def _flow(value: Any) -> str:
    """A value on one line, in a form that also holds inside a list."""
    text = io.StringIO()
    if isinstance(value, dict):
        _yaml.dump(_quoted(value), text)
        return text.getvalue().strip()
    _yaml.dump([_quoted(value)], text)
    return text.getvalue().strip()[1:-1]


def _quoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {_quoted(key): _quoted(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_quoted(each) for each in value]
    is_odd = isinstance(value, str) and (not value.isprintable() or any(mark in value for mark in ":?"))
    return DoubleQuotedScalarString(value) if is_odd else value


def _comments(notes: Iterable[str], indent: str) -> Iterator[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH, f"{indent}# ", f"{indent}#   ", break_long_words=False, break_on_hyphens=False
    )
    for note in notes:
        yield from wrapper.wrap(_visible(note))


def _visible(text: str) -> str:
    """Text in which no line break can end a comment."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
