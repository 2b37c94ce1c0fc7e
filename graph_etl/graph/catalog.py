"""What a database holds: its labels, types, constraints and indexes."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from graph_etl.graph import read
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.names import OURS, is_ours
from graph_etl.settings import log

UNLABELLED = ""
SchemaPart = Literal["constraints", "indexes"]
_RULES = {"UNIQUENESS": "unique", "KEY": "key", "EXISTENCE": "exists", "TYPE": "type"}


@dataclass(frozen=True)
class Definition:
    """A constraint or an index. `on` has its labels or relationship types."""

    name: str
    type: str
    entity: Literal["node", "relationship"]
    on: list[str]
    properties: list[str]
    property_type: str | None = None
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def is_unique(self) -> bool:
        """Whether no two entities may have the same values for the properties."""
        return self.type in ("unique", "key")


class Schema(NamedTuple):
    """Users' constraints and indexes. `unread` names those of the two that this user may not list."""

    constraints: list[Definition]
    indexes: list[Definition]
    unread: list[SchemaPart]


def labels(graph: Graph) -> list[str]:
    """Users' labels that are in use, in order."""
    return sorted(name for (name,) in graph.rows("CALL db.labels()") if not is_ours(name))


def relationship_types(graph: Graph) -> list[str]:
    """Users' relationship types that are in use, in order."""
    return sorted(name for (name,) in graph.rows("CALL db.relationshipTypes()") if not is_ours(name))


def count_users_nodes(graph: Graph) -> int:
    """The number of nodes, less those that hold our state."""
    ours = [name for (name,) in graph.rows("CALL db.labels()") if is_ours(name)]
    only_ours = f"WHERE all(label IN labels(e) WHERE label STARTS WITH '{OURS}')"
    counts = [graph.rows(f"MATCH {Nodes(name).pattern} {only_ours} RETURN count(e)")[0][0] for name in ours]
    return read.count(graph, Nodes()) - int(sum(counts))


def nodes_of(graph: Graph, label: str) -> read.Selection:
    """A label's nodes, or those without any."""
    if label != UNLABELLED:
        return read.everything(graph, Nodes(label))
    bare = "size(labels(e)) = 0"
    spans = read.id_spans(graph, f"MATCH (e) WHERE {bare}")
    seek = f"{Nodes().by_id('IN range($low, $high)')} AND {bare}"
    return read.Selection(Nodes(), seek, spans, lambda span: {"low": span[0], "high": span[-1]})


def end_labels(graph: Graph, name: str) -> set[str]:
    """Every label at either end of a type's relationships."""
    found = graph.rows(f"MATCH {Relationships(name).pattern} RETURN DISTINCT labels(a), labels(b)")
    return {label for ends in found for end in ends for label in end or [UNLABELLED] if not is_ours(label)}


def schema(graph: Graph) -> Schema:
    """All that this user may see of it."""
    found: dict[SchemaPart, list[Definition] | None] = {"constraints": _constraints(graph), "indexes": _indexes(graph)}
    return Schema(found["constraints"] or [], found["indexes"] or [], [name for name in found if found[name] is None])


def constraints(graph: Graph) -> list[Definition]:
    """Users' constraints, whose `type` is unique, key, exists or type."""
    return _constraints(graph) or []


def indexes(graph: Graph) -> list[Definition]:
    """Users' indexes, less those that failed, that a constraint brings or that every database has."""
    return _indexes(graph) or []


def _constraints(graph: Graph) -> list[Definition] | None:
    found = _shown(graph, "CONSTRAINTS", "propertyType", "propertyType, {}")
    return found and [replace(each, type=_RULES.get(each.type.upper().rpartition("_")[2], each.type)) for each in found]


def _indexes(graph: Graph) -> list[Definition] | None:
    # A constraint owns its index only once it is made. Until then, the name that the server gave it tells.
    more = (
        "options, owningConstraint, state "
        "WHERE owningConstraint IS NULL AND NOT name =~ 'constraint_[0-9a-f]{6,8}' AND state <> 'FAILED'"
    )
    return _shown(graph, "INDEXES", more, "null, coalesce(options.indexConfig, {})")


def _shown(graph: Graph, what: str, yielded: str, returned: str) -> list[Definition] | None:
    try:
        found = graph.rows(
            f"SHOW {what} YIELD name, type, entityType, labelsOrTypes, properties, {yielded} "
            f"RETURN name, toLower(type), toLower(entityType), labelsOrTypes, properties, {returned} ORDER BY name"
        )
    except ServerError as error:
        if not error.code.endswith("Forbidden"):
            raise
        log.warning(f"This user may not run SHOW {what}, so they are left out.")
        return None
    every = [Definition(*each) for each in found]
    return [
        replace(each, config=dict(sorted(each.config.items())))
        for each in every
        if each.on and not any(map(is_ours, each.on + each.properties))
    ]
