"""Parses the headers of neo4j-admin's and Gremlin's files, which give each column a role or a type."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.values.graph_formats import parse_map

_ROLES = ("id", "label", "start_id", "end_id", "type", "ignore")
_GREMLIN_ROLES = {"~id": "id", "~label": "label", "~from": "start_id", "~to": "end_id"}
_TYPES = {
    **dict.fromkeys(("string", "char"), "string"),
    **dict.fromkeys(("int", "long", "short", "byte"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    **dict.fromkeys(("time", "localtime"), "time"),
    **dict.fromkeys(("datetime", "localdatetime"), "datetime"),
    **{name: name for name in ("date", "duration", "point", "vector")},
}
_FIELD = re.compile(r"(.*?)(?<!\\):\s*([A-Za-z_]+)((?:\[\]|\([^()]*\)|\{[^{}]*\})*)", re.DOTALL)
# What shows that a line is such a header. neo4j-admin takes its roles only in capitals.
MARK = re.compile(r""":(?:ID|START_ID|LABEL)(?![\w:-])|(?<![^\s,;|"'])~(?:id|from)\b""")


@dataclass(frozen=True)
class HeaderField:
    """One column. `kind` is its role, or else the type of the property `name`."""

    column: str
    name: str
    kind: str
    is_list: bool = False
    space: str = ""
    options: dict[str, str] = field(default_factory=dict)

    @property
    def is_property(self) -> bool:
        """Whether the column has a type and no role."""
        return self.kind not in _ROLES

    def declared(self, spelling: str, separator: str) -> Any:
        """A property's entry under `columns`, or None for text. `spelling` is the format of the file's values."""
        kind = "datetime" if (spelling, self.kind) == ("gremlin", "date") else self.kind
        type_name = _TYPES[kind]
        defaults = {name: value for name, value in self.options.items() if name in ("crs", "srid", "timezone")}
        if kind in ("time", "datetime"):
            defaults.setdefault("timezone", "Z")
        exact = {"format": "neo4j", "defaults": defaults} if defaults else {"format": spelling}
        if kind == "vector":
            return {"type": "vector", "dimensions": self.options.get("dimensions"), "separator": ";"}
        if self.is_list and (spelling, kind) == ("neo4j", "byte"):
            return {"type": "bytes", "separator": separator, **exact}
        if self.is_list:
            return {
                "type": "list",
                **({} if type_name == "string" else {"of": type_name}),
                "separator": separator,
                **exact,
            }
        if type_name in ("string", "integer", "float", "duration"):
            return None if type_name == "string" else type_name
        return {"type": type_name, **exact}


def is_graph_header(names: Sequence[str]) -> bool:
    """Whether some column names are the header of a node or relationship file."""
    return any(MARK.search(name) for name in names)


def is_gremlin(names: Sequence[str]) -> bool:
    """Whether a header is Gremlin's, and not neo4j-admin's."""
    return not _GREMLIN_ROLES.keys().isdisjoint(names)


def parse_header(names: Sequence[str], columns: Sequence[str], origin: str) -> list[HeaderField]:
    """The fields of a header whose `names` the model knows as `columns`."""
    try:
        return [_field(name, column) for name, column in zip(names, columns, strict=True)]
    except ValueError as error:
        raise GraphEtlError(f"{origin}: {error}") from None


def _field(text: str, column: str) -> HeaderField:
    """One field of a header.

    >>> _field("a:b:Int[]", "c")
    HeaderField(column='c', name='a:b', kind='int', is_list=True, space='', options={})
    """
    if text in _GREMLIN_ROLES:
        return HeaderField(column, "", _GREMLIN_ROLES[text])
    if not (match := _FIELD.fullmatch(text)):
        return HeaderField(column, text.replace("\\:", ":"), "string")
    name, kind, rest = match[1].strip().replace("\\:", ":"), match[2].lower(), match[3]
    if kind not in (*_ROLES, *_TYPES):
        raise ValueError(f"the column {text!r} has the unknown type {match[2]!r}. {nearest(kind, list(_TYPES))}")
    space, options = re.search(r"\((.*)\)", rest), re.search(r"\{.*\}", rest)
    try:
        return HeaderField(
            column, name, kind, "[]" in rest, space[1] if space else "", parse_map(options[0]) if options else {}
        )
    except ValueError as error:
        raise ValueError(f"what follows the type of the column {text!r} {error}") from None
