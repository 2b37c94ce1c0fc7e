"""Which nodes or relationships, and which of their values, a statement is about.

In all our statements `e` is the node or relationship, and `a` and `b` are a relationship's start and end.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from graph_etl.graph.names import OURS, quote
from graph_etl.values.types import ValueType

TYPE_COLUMN = "t"  # The staged column with each relationship's type, where there are several.


class Field(NamedTuple):
    """A property, or a label that a node may have, and the staged column that holds it."""

    column: str
    name: str
    kind: ValueType
    is_label: bool = False

    @property
    def sent(self) -> str:
        """Cypher for the value that row `i` of a batch holds."""
        return self.kind.encode(f"${self.column}[i]")


@dataclass(frozen=True)
class Nodes:
    """The nodes of a label; without one, all nodes."""

    label: str | None = None

    @property
    def pattern(self) -> str:
        """A Cypher pattern that matches all of these entities as `e`."""
        return f"(e{label_test(self.label)})"

    def by_id(self, test: str) -> str:
        """Clauses that match the entities whose id passes a test, such as `IN $ids`."""
        return f"MATCH (e) WHERE id(e) {test} {guard(('e', self.label))}"

    def __str__(self) -> str:
        return self.label or "nodes"


@dataclass(frozen=True)
class Relationships:
    """The relationships of a type, between any nodes or between two labels. The type '' is any."""

    type: str
    start: str | None = None
    end: str | None = None

    @property
    def pattern(self) -> str:
        """A Cypher pattern that matches all of these entities as `e`."""
        return f"(a{label_test(self.start)})-[e{self.type_test}]->(b{label_test(self.end)})"

    @property
    def type_test(self) -> str:
        """`:TYPE`, or nothing."""
        return label_test(self.type)

    def between(self, start: str | None = None, end: str | None = None) -> Self:
        """The relationships of the same type between other labels; by default, between any nodes."""
        return replace(self, start=start, end=end)

    @property
    def test(self) -> str:
        """A Cypher condition that is true if `e` is one of these relationships."""
        tests = {"e": self.type_test, "startNode(e)": label_test(self.start), "endNode(e)": label_test(self.end)}
        return " AND ".join(name + test for name, test in tests.items() if test)

    def by_id(self, test: str) -> str:
        """Clauses that match the entities whose id passes a test, such as `IN $ids`."""
        labels = guard(("e", self.type), ("a", self.start), ("b", self.end))
        return f"MATCH (a)-[e]->(b) WHERE id(e) {test} {labels}"

    def __str__(self) -> str:
        return self.type


@dataclass(frozen=True)
class SeveralTypes(Relationships):
    """The relationships of some types, which one statement reads or writes. `type` only names them in messages."""

    types: tuple[str, ...] = field(kw_only=True)

    @property
    def type_test(self) -> str:
        return ":" + "|".join(map(quote, self.types or [OURS]))  # No relationship has that type.

    def by_id(self, test: str) -> str:
        """As for one type, with the parameter `types`. A set is searched once, and `e:A|B` once for each type."""
        labels = guard(("a", self.start), ("b", self.end), then="type(e) IN $types")
        return f"MATCH (a)-[e]->(b) WHERE id(e) {test} {labels}"


Entities = Nodes | Relationships


def label_test(label: str | None) -> str:
    """`:Label`, or nothing."""
    return f":{quote(label)}" if label else ""


def guard(*labels: tuple[str, str | None], then: str = "true") -> str:
    """A filter on what an id seek found. Outside CASE, the planner would trade the seek for an index."""
    tests = " AND ".join(name + label_test(label) for name, label in labels if label) or "true"
    return f"WITH * WHERE CASE WHEN {tests} THEN {then} ELSE false END"
