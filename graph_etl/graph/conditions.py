"""Conditions on a node or relationship `e`, and how to count, show and list the entities that meet them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.names import quote
from graph_etl.safe_names import digest


@dataclass(frozen=True)
class Condition:
    """Cypher that is true or false, and never null, with the parameters that it names.

    >>> print((has_label("A") & ~has_property("p")).cypher)
    (e:`A` AND (NOT e.`p` IS NOT NULL))
    """

    cypher: str
    parameters: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __and__(self, other: Condition) -> Condition:
        return all_of([self, other])

    def __or__(self, other: Condition) -> Condition:
        return any_of([self, other])

    def __invert__(self) -> Condition:
        return {ALWAYS: NEVER, NEVER: ALWAYS}.get(self) or Condition(f"(NOT {self.cypher})", self.parameters)


ALWAYS, NEVER = Condition("true"), Condition("false")


def all_of(conditions: Iterable[Condition]) -> Condition:
    """True where all of the conditions are."""
    return _joined(" AND ", conditions, neutral=ALWAYS)


def any_of(conditions: Iterable[Condition]) -> Condition:
    """True where any of the conditions is."""
    return _joined(" OR ", conditions, neutral=NEVER)


def is_among(entities: Entities) -> Condition:
    """True for these nodes or relationships."""
    return has_label(str(entities)) if isinstance(entities, Nodes) else Condition(f"({entities.test})")


def has_label(name: str) -> Condition:
    """True for the nodes with a label."""
    return Condition(f"e:{quote(name)}")


def has_property(name: str) -> Condition:
    """True where a property has any value."""
    return Condition(f"e.{quote(name)} IS NOT NULL")


def has_value(name: str, text: str) -> Condition:
    """True where a property has this text."""
    parameter = f"text_{digest(text, 16)}"
    return Condition(f"coalesce(e.{quote(name)} = ${parameter}, false)", {parameter: text})


def have_same_value(first: str, second: str) -> Condition:
    """True where two properties have one value."""
    return Condition(f"coalesce(e.{quote(first)} = e.{quote(second)}, false)")


def count_where(graph: Graph, entities: Entities, conditions: Sequence[Condition]) -> list[int]:
    """How many of the entities meet each condition, from one scan."""
    counts = ", ".join(f"count(CASE WHEN {condition.cypher} THEN 1 END)" for condition in conditions)
    return list(graph.run(f"MATCH {entities.pattern} RETURN [{counts}]", _parameters(conditions)).records[0][0])


def show_where(graph: Graph, entities: Entities, condition: Condition, names: Sequence[str], most: int) -> list[str]:
    """Some properties of a few entities that meet a condition, as text. An entity that has none shows its own."""
    found = graph.run(
        f"MATCH {entities.pattern} WHERE {condition.cypher} WITH e LIMIT $most "
        "WITH e, [name IN $names WHERE e[name] IS NOT NULL] AS held "
        "RETURN [name IN CASE held WHEN [] THEN keys(e)[..2] ELSE held END | [name, e[name]]]",
        {**condition.parameters, "names": list(dict.fromkeys(names)), "most": most},
    )
    shown = (", ".join(f"{name} {value!r:.60}" for name, value in pairs) for (pairs,) in found.records)
    return sorted(text or "one with no properties" for text in shown)


def read_where(
    graph: Graph, selection: read.Selection, conditions: Sequence[Condition], *, with_type: bool = False
) -> Iterator[list[Any]]:
    """Chunks of columns: `a` and `b` for relationships, the id, each condition, and perhaps the type."""
    parameters, of_part = _parameters(conditions), selection.parameters
    selection = replace(selection, parameters=lambda part: of_part(part) | parameters)
    expressions = ["id(e)", *(condition.cypher for condition in conditions)]
    assert isinstance(selection.entities, Relationships) or not with_type
    return read.read_columns(graph, selection, expressions + ["type(e)"] * with_type)


def _joined(operator: str, conditions: Iterable[Condition], neutral: Condition) -> Condition:
    parts = [condition for condition in dict.fromkeys(conditions) if condition != neutral]
    if ~neutral in parts:
        return ~neutral
    if len(parts) < 2:
        return parts[0] if parts else neutral
    return Condition(f"({operator.join(part.cypher for part in parts)})", _parameters(parts))


def _parameters(conditions: Iterable[Condition]) -> dict[str, str]:
    return {name: value for condition in conditions for name, value in condition.parameters.items()}
