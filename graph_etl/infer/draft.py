"""The model that `init` drafts, with the reason for each choice, and its text as commented YAML."""

import io
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from graph_etl.staging.messages import plural

SECRET = "it looks like a credential"
WIDTH = 120
MOST_NAMED = 10
MOST_KEY_CHARACTERS = 1000  # YAML wants a ? before a key of over 1,024.

_yaml = YAML()
_yaml.default_flow_style, _yaml.width = True, sys.maxsize


@dataclass
class DraftItem:
    """One database, source or mapping. `notes` are comments above it, and `remarks` comments beside its `columns`."""

    content: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)


@dataclass
class ModelDraft:
    """A model before it is written. `first_step` is what users must do before the model loads.

    `further_labels` and `column_types` are the labels and types that may have no entry. `advice` is for the terminal.
    """

    heading: str
    databases: dict[str, DraftItem] = field(default_factory=dict)
    sources: dict[str, DraftItem] = field(default_factory=dict)
    nodes: dict[str, list[DraftItem]] = field(default_factory=dict)
    relationships: dict[str, list[DraftItem]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    first_step: str = ""
    name: str | None = None
    further_labels: set[str] = field(default_factory=set)
    column_types: set[str] = field(default_factory=set)
    advice: list[str] = field(default_factory=list)

    def leave_out(self, what: str, why: str) -> None:
        """Record a table, column or key that the model leaves out, and why."""
        self.left_out.append(f"{what}: {why}.")

    @property
    def summary(self) -> str:
        """Lines for the terminal that count what was found and what was left out, and give the advice."""
        labels = {*self.nodes, *self.further_labels}
        types = {name for name, items in self.relationships.items() if "type" not in items[0].content}
        found = (
            f"Found {plural(len(labels), 'label')} and {plural(len(types | self.column_types), 'relationship type')}."
        )
        found += f" Left out: {len(self.left_out)}; the top of the model says what and why." * bool(self.left_out)
        return "\n".join([found, *map(_visible, self.advice)])


@dataclass(eq=False)
class Reference:
    """Columns that hold another table's key, in that key's order. `source` is set if it is not the table's own.

    The reference `is_dangling` if that table lacks some of its values, and `is_unlike` if some are not even of the
    key's type.
    """

    columns: tuple[str, ...]
    target: Table
    role: tuple[str, ...]
    note: str
    is_dangling: bool = False
    source: str | None = None
    is_unlike: bool = False


@dataclass(eq=False)
class Table:
    """Rows of one kind. They become nodes; those of a join become relationships between its two references.

    A table that is the `same_as` another gives more nodes of that one's label. `key_names` are the key's
    properties, where those are not named after its columns. `types` are the values of a join's `type_column`.
    """

    name: str
    source: str
    key: tuple[str, ...] = ()
    properties: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_join: bool = False
    schema: str | None = None
    same_as: Table | None = None
    has_unread_rows: bool = False
    key_names: tuple[str, ...] = ()
    type_column: str | None = None
    types: Sequence[str] = ()
    explode: tuple[str, ...] = ()
    names: dict[str, str] = field(default_factory=dict)  # The property for each path.


def first_sentence(message: str) -> str:
    """Shorten a message for a comment in the model, by leaving out the advice that follows the cause."""
    return message.partition(". ")[0].rstrip(".")


def some_of(names: Sequence[str]) -> str:
    """The first few names, for a comment."""
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)


def render(draft: ModelDraft) -> str:
    """The text of the model file."""
    lines = list(_comments([draft.heading], ""))
    if draft.left_out:
        lines += ["#", "# Left out:", *_comments((f"- {what}" for what in draft.left_out), "")]
    if draft.name:
        lines += ["", f"name: {_flow(draft.name)}"]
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


def _entry(name: str, items: list[DraftItem]) -> Iterator[str]:
    if len(items) == 1:
        yield from [*_comments(items[0].notes, "  "), f"  {_flow(name)}:", *_keys(items[0], "    ")]
        return
    yield f"  {_flow(name)}:"
    for item in items:
        yield from _comments(item.notes, "    ")
        first, *rest = _keys(item, "      ")
        yield from [f"    - {first.lstrip()}", *rest]


def _keys(item: DraftItem, indent: str) -> Iterator[str]:
    for key, value in item.content.items():
        if key == "columns":
            yield f"{indent}{key}:"
            for column, declared in value.items():
                remark = f"  # {_visible(item.remarks[column])}" if column in item.remarks else ""
                name = _flow(column)
                if len(name) > MOST_KEY_CHARACTERS:
                    yield f"{indent}  ? {name}"
                    name = ""
                yield f"{indent}  {name}: {_flow(declared)}{remark}"
        elif key in ("query", "sql") and all(line.isprintable() for line in value.split("\n")):
            yield f"{indent}{key}: |-"
            yield from (f"{indent}  {line}" for line in value.split("\n"))
        elif isinstance(value, list):
            yield from _wrapped(f"{indent}{key}: [", [_flow(item) for item in value])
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
    """A value as YAML on one line, in a form that is also valid inside a list."""
    text = io.StringIO()
    if isinstance(value, dict):
        _yaml.dump(_quoted(value), text)
        return text.getvalue().strip()
    _yaml.dump([_quoted(value)], text)
    return text.getvalue().strip()[1:-1]


def _quoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {_quoted(key): _quoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item) for item in value]
    is_odd = isinstance(value, str) and (not value.isprintable() or any(mark in value for mark in ":?"))
    return DoubleQuotedScalarString(value) if is_odd else value


def _comments(notes: Iterable[str], indent: str) -> Iterator[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH, f"{indent}# ", f"{indent}#   ", break_long_words=False, break_on_hyphens=False
    )
    for note in notes:
        yield from wrapper.wrap(_visible(note))


def _visible(text: str) -> str:
    """Escape unprintable characters, so that no line break can end a comment."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
