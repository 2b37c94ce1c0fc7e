"""`schema.json`: what an export's files hold, and the constraints and indexes."""

import json
from collections.abc import Hashable, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, field_validator, model_validator

from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition, SchemaPart
from graph_etl.graph.names import is_ours
from graph_etl.graph.newer_types import EXPORTED_KINDS
from graph_etl.safe_names import digest
from graph_etl.values.types import ValueType

NAME = "schema.json"
FORMAT = "graph-etl export"
VERSION = 2
PATH = r"^(relationships/)?[A-Za-z0-9_]+\.(csv|parquet)$"
KINDS_BY_NAME = {str(kind): kind for kind in EXPORTED_KINDS}

Entity = Literal["node", "relationship"]
Subject = tuple[str, str]  # ("node", label) or ("relationship", type)
Role = Literal["property", "type", "id", "labels", "from", "to", "from_label", "to_label"]
Name = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_END_TYPES = (["integer"], ["string"])
# The types that each of graph-etl's own columns may have.
_OWN_TYPES = {"id": (["integer"],), "labels": (["list<string>"],), "from": _END_TYPES, "to": _END_TYPES}


def _check(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _are_distinct(items: Iterable[Hashable]) -> bool:
    listed = list(items)
    return len(set(listed)) == len(listed)


class FileColumn(BaseModel):
    """One column of a file. A column with the role `type` tells, for each row, the type of the property `of`."""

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
        """The column's value types."""
        return [KINDS_BY_NAME[name] for name in self.types]


class Pattern(BaseModel):
    """How many of a type's relationships join two labels."""

    start: str
    end: str
    rows: NonNegativeInt


class EndReference(BaseModel):
    """How relationships name a label's nodes: by key, or else by the ids in the file with this checksum."""

    key: list[str] = []
    sha256: str | None = None


class ManifestEntry(BaseModel):
    """A label or relationship type, with the load state that it had before its rows were read."""

    kind: Entity
    name: Name
    state: dict[str, Any] | None = None

    @property
    def subject(self) -> Subject:
        """The entry's kind and name, which identify it in an export."""
        return self.kind, self.name


class ManifestFile(ManifestEntry):
    """The file of one label or relationship type."""

    path: str = Field(pattern=PATH)
    rows: NonNegativeInt
    size: NonNegativeInt
    sha256: str
    escaped_formulas: bool
    key: list[str] = []
    columns: list[FileColumn]
    patterns: list[Pattern] = []
    ends: dict[str, EndReference] = {}

    def has(self, role: str) -> bool:
        """Whether the file has a column with this role."""
        return any(column.role == role for column in self.columns)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        properties = {column.name: column.types for column in self.columns if column.role == "property"}
        own = [(column.role, column.of) for column in self.columns if column.role != "property"]
        _check(_are_distinct(own) and _are_distinct(column.name for column in self.columns), "a column is there twice")
        _check(not any(map(is_ours, [self.name, *properties])), "a name is one of graph-etl's own")
        _check(self.path.startswith("relationships/") == (self.kind == "relationship"), "the path is not of its kind")
        _check(_are_distinct(self.key) and all(len(properties.get(name, ())) == 1 for name in self.key), "a bad key")
        wanted = {("type", name) for name, types in properties.items() if len(types) > 1}
        starts, ends = {pattern.start for pattern in self.patterns}, {pattern.end for pattern in self.patterns}
        if self.kind == "node":
            _check(not self.patterns and not self.ends, "a label has no patterns and no ends")
            roles = {"id": not self.key, "labels": self.has("labels")}
        else:
            _check(self.name and not self.key, "a type has a name and no key")
            _check(_are_distinct((pattern.start, pattern.end) for pattern in self.patterns), "a pattern is there twice")
            _check(starts | ends == self.ends.keys(), "the patterns and the ends name different labels")
            _check(sum(pattern.rows for pattern in self.patterns) == self.rows, "the patterns' rows do not add up")
            roles = {"from": True, "to": True, "from_label": len(starts) > 1, "to_label": len(ends) > 1}
        needed = {(role, None) for role, is_needed in roles.items() if is_needed}
        _check({*wanted, *needed} == set(own), "the columns' roles do not fit together")
        return self


class Manifest(BaseModel):
    """A whole export. `empty` has load state but no entities. `unread` is what the user was not allowed to list."""

    version: int = VERSION
    snapshot: bool = False
    files: list[ManifestFile] = []
    empty: list[ManifestEntry] = []
    constraints: list[Definition] = []
    indexes: list[Definition] = []
    unread: list[SchemaPart] = []
    graph_type: Annotated[str, Field(pattern=r"(?s)^\s*\{.*\}\s*$")] | None = None

    @field_validator("files")
    @classmethod
    def _are_apart(cls, files: list[ManifestFile]) -> list[ManifestFile]:
        is_apart = _are_distinct(file.path for file in files) and _are_distinct(file.subject for file in files)
        _check(is_apart, "a file is there twice")
        return files

    @field_validator("constraints", "indexes")
    @classmethod
    def _name_something(cls, definitions: list[Definition]) -> list[Definition]:
        for definition in definitions:
            _check(
                definition.on and definition.properties and all(definition.on + definition.properties),
                f"{definition.name} lacks a name",
            )
        return definitions

    def to_bytes(self) -> bytes:
        """The content of `schema.json`, with its checksum."""
        always = {"format": FORMAT, "version": self.version, "snapshot": self.snapshot}
        content = {**always, **self.model_dump(exclude_defaults=True)}
        return json.dumps(content | {"sha256": _checksum(content)}, indent=2, ensure_ascii=False).encode() + b"\n"

    @classmethod
    def parse(cls, stored: bytes, place: str) -> Manifest:
        """Parse `schema.json`, or raise an error that names the place. The first exports had no checksum."""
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
    except ValueError, RecursionError:
        content = None
    version = content.get("version") if isinstance(content, dict) and content.get("format") == FORMAT else None
    if type(version) is not int or version < 1:
        raise GraphEtlError(f"{place} is damaged, or is not from graph-etl. Move it away, or use another folder.")
    if version > VERSION:
        raise GraphEtlError(f"{place} is from a newer graph-etl (format version {version}). Upgrade this one.")
    return dict(content)


def _checksum(content: dict[str, Any]) -> str:
    """A checksum of the JSON values, so that other line endings or indentation do no harm."""
    return digest(json.dumps(content, sort_keys=True, separators=(",", ":")), 64)
