"""What a database holds: its labels, types, properties, constraints and indexes."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from graph_etl.graph import read
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.names import OURS, is_ours
from graph_etl.settings import log

UNLABELLED = ""
SAMPLE_SIZE = 1000
LabelPair = list[list[str]]  # All labels of a relationship's start, and all of its end.
_MATCH_UNLABELLED = "MATCH (e) WHERE size(labels(e)) = 0"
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
    """The number of nodes, without those that hold graph-etl's state."""
    ours = [name for (name,) in graph.rows("CALL db.labels()") if is_ours(name)]
    only_ours = f"WHERE all(label IN labels(e) WHERE label STARTS WITH '{OURS}')"
    counts = [graph.rows(f"MATCH {Nodes(name).pattern} {only_ours} RETURN count(e)")[0][0] for name in ours]
    return read.count(graph, Nodes()) - int(sum(counts))


def nodes_of(graph: Graph, label: str) -> read.Selection:
    """A label's nodes, or those without any."""
    if label != UNLABELLED:
        return read.everything(graph, Nodes(label))
    spans = read.id_spans(graph, _MATCH_UNLABELLED)
    seek = f"{Nodes().by_id('IN range($low, $high)')} AND size(labels(e)) = 0"
    return read.Selection(Nodes(), seek, spans, lambda span: {"low": span[0], "high": span[-1]})


def end_labels(graph: Graph, name: str) -> set[str]:
    """Every label at either end of a type's relationships."""
    found = graph.rows(f"MATCH {Relationships(name).pattern} RETURN DISTINCT labels(a), labels(b)")
    return {label for ends in found for end in ends for label in end or [UNLABELLED] if not is_ours(label)}


def count_nodes(graph: Graph, label: str) -> int:
    """The number of nodes with a label, or with none."""
    return int(graph.rows(f"{_match_nodes(label)} RETURN count(e)")[0][0])


def first_label_pair(graph: Graph, name: str) -> LabelPair:
    """The labels at the ends of any one relationship of a type; no labels if the type has no relationship."""
    found = graph.rows(f"MATCH {Relationships(name).pattern} RETURN labels(a), labels(b) LIMIT 1")
    return list(found[0]) if found else [[], []]


def count_label_pairs(graph: Graph, name: str) -> list[tuple[LabelPair, int]]:
    """How many relationships of a type join each combination of labels."""
    found = graph.rows(f"MATCH {Relationships(name).pattern} RETURN labels(a), labels(b), count(*)")
    return [([start, end], count) for start, end, count in found]


def node_properties(graph: Graph, label: str) -> list[str]:
    """The property names in a sample of the nodes with a label, or with none."""
    return _sample_properties(graph, _match_nodes(label))


def relationship_properties(
    graph: Graph, relationships: Relationships, pairs: list[LabelPair] | None = None
) -> list[str]:
    """The property names in a sample of relationships. With `pairs`, only those with exactly such ends count."""
    where = " WHERE [labels(a), labels(b)] IN $pairs" if pairs else ""
    return _sample_properties(graph, f"MATCH {relationships.pattern}{where}", pairs=pairs)


def _match_nodes(label: str) -> str:
    return _MATCH_UNLABELLED if label == UNLABELLED else f"MATCH {Nodes(label).pattern}"


def _sample_properties(graph: Graph, match: str, **parameters: object) -> list[str]:
    found = graph.rows(f"{match} WITH e LIMIT {SAMPLE_SIZE} UNWIND keys(e) AS name RETURN DISTINCT name", **parameters)
    return sorted(name for (name,) in found if not is_ours(name))


def schema(graph: Graph) -> Schema:
    """The constraints and indexes that this user may list, less failed, built-in and constraints' own indexes."""
    found: dict[SchemaPart, list[Definition] | None] = {"constraints": constraints(graph), "indexes": _indexes(graph)}
    return Schema(found["constraints"] or [], found["indexes"] or [], [name for name in found if found[name] is None])


def constraints(graph: Graph) -> list[Definition] | None:
    """Users' constraints, whose `type` is unique, key, exists or type. None if this user may not list them."""
    found = _show(graph, "CONSTRAINTS", "propertyType", "propertyType, {}")
    return found and [replace(rule, type=_RULES.get(rule.type.upper().rpartition("_")[2], rule.type)) for rule in found]


def graph_type(graph: Graph) -> str | None:
    """The graph type's specification, if it has constraints that CREATE CONSTRAINT cannot make."""
    dependent = "SHOW CONSTRAINTS YIELD name, createStatement WHERE createStatement IS NULL RETURN name"
    if graph.has_vectors and graph.rows(dependent):
        return str(graph.rows("SHOW CURRENT GRAPH TYPE YIELD specification")[0][0])
    return None


def _indexes(graph: Graph) -> list[Definition] | None:
    # A constraint owns its index only once it is made. Until then, the name that the server gave it tells.
    more = (
        "options, owningConstraint, state "
        "WHERE owningConstraint IS NULL AND NOT name =~ 'constraint_[0-9a-f]{6,8}' AND state <> 'FAILED'"
    )
    return _show(graph, "INDEXES", more, "null, coalesce(options.indexConfig, {})")


def _show(graph: Graph, what: str, yielded: str, returned: str) -> list[Definition] | None:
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
    # A lookup index has no label, and a graph type's constraints on labels and ends have no properties.
    every = [Definition(*record) for record in found]
    return [
        replace(definition, config=dict(sorted(definition.config.items())))
        for definition in every
        if definition.on and definition.properties and not any(map(is_ours, definition.on + definition.properties))
    ]
