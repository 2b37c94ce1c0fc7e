"""What this user may see and create, on a server that has roles. Neo4j hides what is denied, without an error."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.names import OURS

_FINDING, _READING = ("traverse", "match", "graph_actions"), ("read", "match", "graph_actions")
_HOME = ("HOME", "DEFAULT")
# The kernel tests the privilege first. Only then does it refuse the repeated property, so nothing is ever made.
# The lock's label would not do: a change of its schema waits for every holder.
_PROBES = {
    "CONSTRAINT": f"CREATE CONSTRAINT FOR (e:{OURS}) REQUIRE (e.asset, e.asset) IS UNIQUE",
    "INDEX": f"CREATE INDEX FOR (e:{OURS}) ON (e.asset, e.asset)",
}


class Privilege(NamedTuple):
    """A row of SHOW USER PRIVILEGES."""

    access: str
    action: str
    resource: str
    graph: str
    segment: str

    def covers(self, entity: str, name: str, property: str | None) -> bool:
        """Whether the row is about finding the nodes of a label or the relationships of a type, or about a property."""
        if self.segment not in (f"{entity}(*)", f"{entity}({name})"):
            return False
        is_of_one = self.resource.startswith("property(")
        if property is None:  # DENY MATCH {p} hides only the property.
            return self.action in _FINDING and not (is_of_one and self.access == "DENIED")
        return self.action in _READING and (not is_of_one or self.resource == f"property({property})")


class Rights:
    """A user's rights in one database. Each question is put to the server once."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._creatable: dict[str, bool] = {}

    @cached_property
    def has_roles(self) -> bool:
        """Whether the server may have roles. Community Edition has none."""
        return ("community",) not in self._answer("CALL dbms.components() YIELD edition RETURN edition")

    @cached_property
    def privileges(self) -> list[Privilege]:
        """The privileges to find and to read in this database. Empty where the server does not list them."""
        listed = "SHOW USER PRIVILEGES YIELD access, action, resource, graph, segment"
        rows = [Privilege(*row) for row in self._answer(listed)] if self.has_roles else []
        rows, names = [row for row in rows if row.action in _FINDING + _READING], ["*", self.graph.database]
        if any(row.graph in _HOME for row in rows) and (names[1],) in self._answer("SHOW HOME DATABASE YIELD name"):
            names += _HOME
        return [row for row in rows if row.graph in names]

    def may_create(self, what: str) -> bool:
        """Whether the user may create a CONSTRAINT or an INDEX."""
        if what not in self._creatable:
            try:
                if self.has_roles:
                    self.graph.rows(_PROBES[what])
            except ServerError as error:
                if not error.code:
                    raise
                self._creatable[what] = not error.code.endswith("Security.Forbidden")
        return self._creatable.setdefault(what, True)

    def _answer(self, cypher: str) -> list[tuple[str, ...]]:
        """The rows of a statement that a hosted server may refuse."""
        try:
            return list(map(tuple, self.graph.rows(cypher)))
        except ServerError as error:
            if not error.code:
                raise
            return []


def hidden(privileges: Collection[Privilege], entity: str, name: str, properties: Iterable[str] = ()) -> str | None:
    """What a user cannot see of a label or type, in words. `entity` is NODE or RELATIONSHIP.

    A missing grant counts only where nothing else could make up for it, as another label or a rule on values can.
    """
    are_plain = all(re.fullmatch(r"(?s)(NODE|RELATIONSHIP)\(.*\)", row.segment) for row in privileges)
    needs_grant = entity == "RELATIONSHIP" and are_plain and any(row.access == "GRANTED" for row in privileges)
    for property in (None, *properties):
        answers = {row.access for row in privileges if row.covers(entity, name, property)}
        if "DENIED" in answers or (needs_grant and not answers):
            return f"{name} {entity.lower()}s" if property is None else f"{name}.{property}"
    return None


def sees_all(privileges: Collection[Privilege]) -> bool:
    """Whether the user is granted the whole graph, and denied none of it. True if no privilege is known."""
    needs = [(entity, property) for entity in ("NODE", "RELATIONSHIP") for property in (None, "*")]
    return not privileges or (
        all(row.access == "GRANTED" for row in privileges)
        and all(any(row.covers(entity, "*", property) for row in privileges) for entity, property in needs)
    )
