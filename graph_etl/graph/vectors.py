"""How vectors travel to and from Neo4j: as packed bytes where the server takes those, and else as lists.

A list is stored through the procedures that keep each number in 32 bits. Where the graph holds the type VECTOR,
which only some editions can store, that type is written.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from neo4j.vector import Vector

from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Field, Nodes
from graph_etl.graph.names import quote
from graph_etl.values.types import ValueType
from graph_etl.values.vectors import PACKED, digest

# So many of a list's numbers show whether they have 64 bits. To test all would double the server's work.
_TESTED_NUMBERS = 16


class SentVector(NamedTuple):
    """A property that a statement sets from a column of vectors. With `is_flagged`, only where `set_COLUMN` is true."""

    entities: Entities
    field: Field
    is_flagged: bool = False

    @property
    def assignment(self) -> str:
        """The clauses that set the property of `e` for row `i`."""
        column, stored = self.field.column, f"e.{quote(self.field.name)}"
        kind = "Node" if isinstance(self.entities, Nodes) else "Relationship"
        name = f"keys({{{quote(self.field.name)}: 0}})[0]"  # The name as text, which only `quote` has to guard.
        return (
            f"WITH * CALL (e, i) {{ WITH e, ${column}[i] AS v{f' WHERE $set_{column}[i]' * self.is_flagged} "
            f"WITH e, v, v IS NULL OR $typed_{column} OR {_is_typed(stored)} AS is_plain "
            f"FOREACH (_ IN CASE WHEN is_plain THEN [1] ELSE [] END | SET {stored} = v) "
            f"WITH e, v WHERE NOT is_plain CALL db.create.set{kind}VectorProperty(e, {name}, v) }}"
        )

    def type_parameter(self, graph: Graph) -> tuple[str, bool]:
        """The parameter that tells whether the label or type has the property as a VECTOR, going by one entity."""
        stored = f"e.{quote(self.field.name)}"
        sample = f"MATCH {self.entities.pattern} WHERE {stored} IS NOT NULL RETURN {_is_typed(stored)} LIMIT 1"
        return f"typed_{self.field.column}", graph.has_vectors and any(found for (found,) in graph.rows(sample))


def as_sent(graph: Graph, packed: Sequence[bytes | None]) -> list[Any]:
    """Packed vectors as the values of a parameter."""
    if graph.has_vectors:
        return [one and Vector(one, "f32") for one in packed]
    return [one and np.frombuffer(one, PACKED).tolist() for one in packed]


def packing(kind: ValueType, stored: str) -> str:
    """Cypher 25 that gives a stored list as a VECTOR, and other values as they are. It fails on NaN and infinity."""
    size, tested = kind.dimensions, min(kind.dimensions, _TESTED_NUMBERS)
    fits = f"CASE WHEN {stored} IS :: LIST<FLOAT NOT NULL> NOT NULL THEN size({stored}) = {size} END"
    is_narrow = f"toFloatList(vector({stored}[..{tested}], {tested}, FLOAT32)) = {stored}[..{tested}]"
    return f"CASE WHEN CASE WHEN {fits} THEN {is_narrow} END THEN vector({stored}, {size}, FLOAT32) ELSE {stored} END"


def to_digests(decoded: Sequence[Any]) -> tuple[pa.Array, pa.Array]:
    """The digests of stored values, and a mask of the values that are no vector of 32-bit floats."""
    packed = list(map(_packed, decoded))
    others = [one is None and value is not None for one, value in zip(packed, decoded, strict=True)]
    return pa.array([one and digest(one) for one in packed], pa.binary()), pa.array(others, pa.bool_())


def _packed(value: Any) -> bytes | None:
    if isinstance(value, Vector):
        return value.raw() if value.dtype == "f32" else _narrowed(value.to_numpy())
    is_floats = isinstance(value, list) and value and type(value[0]) is float  # A stored list has one type.
    return _narrowed(np.array(value)) if is_floats else None


def _narrowed(numbers: np.ndarray) -> bytes | None:
    with np.errstate(over="ignore"):
        narrow = numbers.astype(PACKED)
    return narrow.tobytes() if (narrow == numbers).all() else None


def _is_typed(stored: str) -> str:
    return f"valueType({stored}) STARTS WITH 'VECTOR'"
