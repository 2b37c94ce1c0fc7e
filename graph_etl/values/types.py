"""The types that Neo4j stores, and the one form in which each travels, is staged and is compared.

Temporals are the ISO text that Cypher's `toString` gives: the driver's temporal objects are slow,
drop nanoseconds and mistake zones. A point is `[srid, x, y]` or `[srid, x, y, z]`. A vector is staged
as a digest, which `vectors.py` explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any, NamedTuple

import pyarrow as pa


class _Scalar(NamedTuple):
    cypher: str
    arrow: Any
    python: type
    encode: str = "{0}"
    decode: str = "{0}"


def _temporal(cypher: str, constructor: str) -> _Scalar:
    return _Scalar(cypher, pa.string(), str, constructor + "({0})", "toString({0})")


_SCALARS = {
    "string": _Scalar("STRING", pa.string(), str),
    "integer": _Scalar("INTEGER", pa.int64(), int),
    "float": _Scalar("FLOAT", pa.float64(), float),
    "boolean": _Scalar("BOOLEAN", pa.bool_(), bool),
    "bytes": _Scalar("BYTES", pa.binary(), bytes),
    "vector": _Scalar("VECTOR", pa.binary(), bytes),
    "date": _temporal("DATE", "date"),
    "local_time": _temporal("LOCAL TIME", "localtime"),
    "zoned_time": _temporal("ZONED TIME", "time"),
    "local_datetime": _temporal("LOCAL DATETIME", "localdatetime"),
    "zoned_datetime": _temporal("ZONED DATETIME", "datetime"),
    "duration": _temporal("DURATION", "duration"),
    "point": _Scalar(
        "POINT",
        pa.list_(pa.float64()),
        list,
        "CASE size({0}) WHEN 3 THEN point({{srid: toInteger({0}[0]), x: {0}[1], y: {0}[2]}}) "
        "WHEN 4 THEN point({{srid: toInteger({0}[0]), x: {0}[1], y: {0}[2], z: {0}[3]}}) END",
        "CASE WHEN {0}.srid IN [4326, 7203] THEN [toFloat({0}.srid), {0}.x, {0}.y] "
        "WHEN {0} IS NOT NULL THEN [toFloat({0}.srid), {0}.x, {0}.y, {0}.z] END",
    ),
}


@dataclass(frozen=True)
class ValueType:
    """The type of a stored value: a scalar, or a list of one scalar."""

    scalar: str
    is_list: bool = False
    dimensions: int = field(default=0, kw_only=True)  # The length of a vector. Other types have none.

    def __str__(self) -> str:
        return f"list<{self.scalar}>" if self.is_list else self.scalar

    @classmethod
    def named(cls, name: str) -> ValueType:
        """The type that `str` gives this name."""
        item = name.removeprefix("list<").removesuffix(">")
        return cls(item, item != name)

    @classmethod
    def of_cypher(cls, value_type: str) -> ValueType | None:
        """The type that Cypher's `valueType` names, or None if graph-etl does not support it.

        >>> print(ValueType.of_cypher("LIST<ZONED TIME NOT NULL> NOT NULL"))
        list<zoned_time>
        """
        name = value_type.replace(" NOT NULL", "")
        item = name.removeprefix("LIST<").removesuffix(">")
        return next((cls(scalar, item != name) for scalar, of in _SCALARS.items() if of.cypher == item), None)

    @property
    def arrow(self) -> pa.DataType:
        """The Arrow type of the staged form."""
        item = _SCALARS[self.scalar].arrow
        return pa.list_(item) if self.is_list else item

    @property
    def cypher(self) -> str:
        """The type's name in Cypher."""
        item = _SCALARS[self.scalar].cypher
        return f"LIST<{item}>" if self.is_list else item

    @property
    def item(self) -> ValueType:
        """The type of a list's items."""
        return ValueType(self.scalar)

    def encode(self, staged: str) -> str:
        """Cypher that makes the stored value from an expression in the staged form."""
        return self._apply(_SCALARS[self.scalar].encode, staged)

    def decode(self, stored: str) -> str:
        """Cypher that gives the staged form of a stored value. A value of another type never has that form."""
        scalar = _SCALARS[self.scalar]
        if scalar.decode == "{0}" and not self.is_list:
            return stored  # The client sees these types for itself, at less cost.
        return f"CASE WHEN {stored} IS :: {self.cypher} THEN {self._apply(scalar.decode, stored)} ELSE false END"

    def to_arrow(self, decoded: Sequence[Any]) -> tuple[pa.Array, pa.Array | None]:
        """The results of `decode` as an array, and a mask of the values of another type, which become null."""
        fitting = {list if self.is_list else _SCALARS[self.scalar].python, NoneType}
        if set(map(type, decoded)) <= fitting:
            return pa.array(decoded, self.arrow), None
        values = [value if type(value) in fitting else None for value in decoded]
        return pa.array(values, self.arrow), pa.array([type(value) not in fitting for value in decoded])

    def _apply(self, template: str, value: str) -> str:
        if self.is_list and template != "{0}":
            return f"[item IN {value} | {template.format('item')}]"
        return template.format(value)


STRING, INTEGER, FLOAT, BOOLEAN = ValueType("string"), ValueType("integer"), ValueType("float"), ValueType("boolean")
FLOAT_LIST = ValueType("float", is_list=True)
KINDS = [
    *(ValueType(scalar) for scalar in _SCALARS if scalar != "vector"),
    *(ValueType(scalar, is_list=True) for scalar in _SCALARS if scalar not in ("bytes", "vector")),
]
