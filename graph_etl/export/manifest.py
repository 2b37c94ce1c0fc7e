"""`schema.json`: what an export's files hold, and the constraints and indexes."""

import json
from typing import Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.graph.values import KINDS, Kind

NAME = "schema.json"
FORMAT = "graph-etl export"
VERSION = 1
PATH = r"^(relationships/)?[A-Za-z0-9_]+\.(csv|parquet)$"
KINDS_BY_NAME = {str(kind): kind for kind in KINDS}

Entity = Literal["node", "relationship"]
Role = Literal["property", "type", "id", "labels", "from", "to", "from_label", "to_label"]


class Column(BaseModel):
    """One column of a file. One whose role is `type` tells, for each row, which of its types a property has."""

    name: str
    role: Role = "property"
    types: list[str] = Field(min_length=1)
    of: str | None = None

    @field_validator("types")
    @classmethod
    def _known(cls, types: list[str]) -> list[str]:
        if unknown := set(types) - KINDS_BY_NAME.keys():
            raise ValueError(f"unknown types {sorted(unknown)}")
        return types

    @property
    def kinds(self) -> list[Kind]:
        """Its types."""
        return [KINDS_BY_NAME[name] for name in self.types]


class Pattern(BaseModel):
    """How many of a type's relationships join two labels."""

    start: str
    end: str
    rows: int


class End(BaseModel):
    """How relationships name a label's nodes: by key, or else by the ids in the file with this checksum."""

    key: list[str] = []
    sha256: str | None = None


class File(BaseModel):
    """The file of one label or relationship type."""

    kind: Entity
    name: str
    path: str = Field(pattern=PATH)
    rows: int
    size: int
    sha256: str
    escaped_formulas: bool
    key: list[str] = []
    columns: list[Column]
    patterns: list[Pattern] = []
    ends: dict[str, End] = {}


class Manifest(BaseModel):
    """A whole export."""

    files: list[File] = []
    constraints: list[Definition] = []
    indexes: list[Definition] = []

    def to_bytes(self) -> bytes:
        """As it is stored."""
        content = {"format": FORMAT, "version": VERSION, **self.model_dump(exclude_defaults=True)}
        return json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n"

    @classmethod
    def parse(cls, stored: bytes, place: str) -> "Manifest":
        """What `to_bytes` gave, or an error that names the place."""
        try:
            content = json.loads(stored)
        except ValueError:
            content = None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise GraphEtlError(f"{place} is damaged, or is not from graph-etl. Move it away, or use another folder.")
        if (version := content.get("version")) != VERSION:
            raise GraphEtlError(f"{place} is from a newer graph-etl (format version {version}). Upgrade this one.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            raise GraphEtlError(
                f"{place} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}. Export to an empty folder."
            ) from None
