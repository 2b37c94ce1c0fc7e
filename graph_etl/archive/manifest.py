"""`schema.json`: what an export's files hold, and the constraints and indexes."""

import json
from collections.abc import Hashable, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, field_validator, model_validator

from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition, SchemaPart
from graph_etl.graph.names import is_ours
from graph_etl.safe_names import digest
from graph_etl.values.types import KINDS, ValueType

NAME = "schema.json"
FORMAT = "graph-etl export"
VERSION = 2
PATH = r"^(relationships/)?[A-Za-z0-9_]+\.(csv|parquet)$"
KINDS_BY_NAME = {str(kind): kind for kind in KINDS}

Entity = Literal["node", "relationship"]
Subject = tuple[str, str]  # ("node", label) or ("relationship", type)
Role = Literal["property", "type", "id", "labels", "from", "to", "from_label", "to_label"]
Name = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_END_TYPES = (["integer"], ["string"])
# The types that each of our own columns may have.
_OWN_TYPES = {"id": (["integer"],), "labels": (["list<string>"],), "from": _END_TYPES, "to": _END_TYPES}


def _check(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _are_distinct(items: Iterable[Hashable]) -> bool:
    listed = list(items)
    return len(set(listed)) == len(listed)


class Column(BaseModel):
    """One column of a file. One whose role is `type` tells, for each row, which of its types a property has."""

    name: Name = Field(min_length=1)
    role: Role = "property"
    types: list[str] = Field(min_length=1)
    of: str | None = None

    @model_validator(mode="after")
    def _has_fitting_types(self) -> Self:
        _check(KINDS_BY_NAME.keys() >= set(self.types) and _are_distinct(self.types), "a type is unknown or repeated")
        is_fit = self.role == "property" or self.types in _OWN_TYPES.get(self.role, (["string"],))
        _check(is_fit, f"a column with the role {self.role} cannot have these types")
        return self

    @property
    def kinds(self) -> list[ValueType]:
        """Its types."""
        return [KINDS_BY_NAME[name] for name in self.types]


class Pattern(BaseModel):
    """How many of a type's relationships join two labels."""

    start: str
    end: str
    rows: NonNegativeInt


class End(BaseModel):
    """How relationships name a label's nodes: by key, or else by the ids in the file with this checksum."""

    key: list[str] = []
    sha256: str | None = None


class Part(BaseModel):
    """A label or relationship type, and its load state as it was before its rows were read."""

    kind: Entity
    name: Name
    state: dict[str, Any] | None = None

    @property
    def subject(self) -> Subject:
        """The kind and the name."""
        return self.kind, self.name


class File(Part):
    """The file of one label or relationship type."""

    path: str = Field(pattern=PATH)
    rows: NonNegativeInt
    size: NonNegativeInt
    sha256: str
    escaped_formulas: bool
    key: list[str] = []
    columns: list[Column]
    patterns: list[Pattern] = []
    ends: dict[str, End] = {}

    def has(self, role: str) -> bool:
        """Whether one of our own columns is there."""
        return any(column.role == role for column in self.columns)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        properties = {each.name: each.types for each in self.columns if each.role == "property"}
        own = [(each.role, each.of) for each in self.columns if each.role != "property"]
        _check(_are_distinct(own) and _are_distinct(each.name for each in self.columns), "a column is there twice")
        _check(not any(map(is_ours, [self.name, *properties])), "a name is one of graph-etl's own")
        _check(self.path.startswith("relationships/") == (self.kind == "relationship"), "the path is not of its kind")
        _check(_are_distinct(self.key) and all(len(properties.get(each, ())) == 1 for each in self.key), "a bad key")
        wanted = {("type", name) for name, types in properties.items() if len(types) > 1}
        starts, ends = {pattern.start for pattern in self.patterns}, {pattern.end for pattern in self.patterns}
        if self.kind == "node":
            _check(not self.patterns and not self.ends, "a label has no patterns and no ends")
            roles = {"id": not self.key, "labels": self.has("labels")}
        else:
            _check(self.name and not self.key, "a type has a name and no key")
            _check(_are_distinct((each.start, each.end) for each in self.patterns), "a pattern is there twice")
            _check(starts | ends == self.ends.keys(), "the patterns and the ends name different labels")
            _check(sum(each.rows for each in self.patterns) == self.rows, "the patterns' rows do not add up")
            roles = {"from": True, "to": True, "from_label": len(starts) > 1, "to_label": len(ends) > 1}
        needed = {(role, None) for role, is_needed in roles.items() if is_needed}
        _check({*wanted, *needed} == set(own), "the columns' roles do not fit together")
        return self


class Manifest(BaseModel):
    """A whole export. `empty` has load state but no entities. `unread` is what the user was not allowed to list."""

    version: int = VERSION
    snapshot: bool = False
    files: list[File] = []
    empty: list[Part] = []
    constraints: list[Definition] = []
    indexes: list[Definition] = []
    unread: list[SchemaPart] = []

    @field_validator("files")
    @classmethod
    def _are_apart(cls, files: list[File]) -> list[File]:
        is_apart = _are_distinct(each.path for each in files) and _are_distinct(file.subject for file in files)
        _check(is_apart, "a file is there twice")
        return files

    @field_validator("constraints", "indexes")
    @classmethod
    def _name_something(cls, definitions: list[Definition]) -> list[Definition]:
        for each in definitions:
            _check(each.on and each.properties and all(each.on + each.properties), f"{each.name} lacks a name")
        return definitions

    def to_bytes(self) -> bytes:
        """As it is stored."""
        always = {"format": FORMAT, "version": self.version, "snapshot": self.snapshot}
        content = {**always, **self.model_dump(exclude_defaults=True)}
        return json.dumps(content | {"sha256": _checksum(content)}, indent=2, ensure_ascii=False).encode() + b"\n"

    @classmethod
    def parse(cls, stored: bytes, place: str) -> "Manifest":
        """What `to_bytes` gave, or an error that names the place. The first exports had no checksum."""
        content, fix = _content(stored, place), "Put the original back, or export to an empty folder."
        try:
            manifest = cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            where, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
            raise GraphEtlError(f"{place} is damaged at {where}: {cause}. {fix}") from None
        if "sha256" in content and content.pop("sha256") != _checksum(content):
            raise GraphEtlError(
                f"{place} is damaged, or was edited after the export. {fix} To keep an edit, delete its last `sha256`."
            )
        return manifest


def _content(stored: bytes, place: str) -> dict[str, Any]:
    try:
        content = json.loads(stored)
        json.dumps(content, ensure_ascii=False).encode()  # JSON can spell half a character.
    except (ValueError, RecursionError):
        content = None
    version = content.get("version") if isinstance(content, dict) and content.get("format") == FORMAT else None
    if type(version) is not int or version < 1:
        raise GraphEtlError(f"{place} is damaged, or is not from graph-etl. Move it away, or use another folder.")
    if version > VERSION:
        raise GraphEtlError(f"{place} is from a newer graph-etl (format version {version}). Upgrade this one.")
    return dict(content)


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that other line endings or indentation do no harm."""
    return digest(json.dumps(content, sort_keys=True, separators=(",", ":")), 64)
