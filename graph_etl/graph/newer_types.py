"""VECTOR and UUID in exports. Only the block format stores them, and only Cypher 25 can make them."""

import re
from dataclasses import dataclass
from typing import Any

from graph_etl.values.types import KINDS, ValueType


@dataclass(frozen=True)
class Vector(ValueType):
    """A VECTOR of any length, staged as the list of its numbers."""

    coordinate: str = ""

    def __str__(self) -> str:
        return f"vector<{self.coordinate.lower()}>"

    @property
    def cypher(self) -> str:
        return f"VECTOR<{self.coordinate}>"

    def encode(self, staged: str) -> str:
        return f"vector({staged}, size({staged}), {self.coordinate})"

    def decode(self, stored: str) -> str:
        return f"CASE WHEN {stored} IS :: {self.cypher} THEN to{self.scalar.title()}List({stored}) ELSE false END"


@dataclass(frozen=True)
class Uuid(ValueType):
    """A UUID or a list of them, staged as text."""

    scalar: str = "string"

    def __str__(self) -> str:
        return self.cypher.lower()

    @property
    def cypher(self) -> str:
        return "LIST<UUID>" if self.is_list else "UUID"

    def encode(self, staged: str) -> str:
        return self._apply("uuid({0})", staged)

    def decode(self, stored: str) -> str:
        return f"CASE WHEN {stored} IS :: {self.cypher} THEN {self._apply('toString({0})', stored)} ELSE false END"


NEWER_KINDS: list[ValueType] = [
    *(Vector("float", True, coordinate) for coordinate in ("FLOAT32", "FLOAT")),
    *(Vector("integer", True, coordinate) for coordinate in ("INTEGER8", "INTEGER16", "INTEGER32", "INTEGER")),
    Uuid(),
    Uuid(is_list=True),
]
EXPORTED_KINDS = [*KINDS, *NEWER_KINDS]


def exported_kind(value_type: str) -> ValueType | None:
    """The type that Cypher's `valueType` names, or None if an export cannot hold it.

    >>> print(exported_kind("VECTOR<INTEGER8 NOT NULL>(3) NOT NULL"), exported_kind("DATE NOT NULL"))
    vector<integer8> date
    """
    name = re.sub(r" NOT NULL|\(\d+\)", "", value_type)
    return ValueType.of_cypher(value_type) or next((kind for kind in NEWER_KINDS if kind.cypher == name), None)


def staged(value: Any, kind: ValueType) -> Any:
    """The staged form of the driver's own VECTOR or UUID. Any other value stays as it is."""
    if isinstance(kind, Uuid):
        return list(map(str, value)) if kind.is_list else str(value)
    return value.to_native() if isinstance(kind, Vector) else value
