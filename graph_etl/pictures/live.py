"""The shape of a database, with exact counts."""

from collections.abc import Callable

from graph_etl.graph import catalog, read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.names import is_ours
from graph_etl.pictures.shape import Label, Link, Shape

SAMPLE = 1000


def live_shape(graph: Graph) -> Shape:
    """Properties are those of a sample. A relationship counts once, under one label of each end."""
    keys: dict[str, list[str]] = {}
    for each in catalog.constraints(graph):
        if each.entity == "node" and each.type in ("unique", "key"):
            keys.setdefault(each.on[0], each.properties)

    def main_label(labels: list[str]) -> str:
        own = (name for name in labels if not is_ours(name))
        return min(own, key=lambda name: (name not in keys, name), default=catalog.UNLABELLED)

    links = [link for name in catalog.relationship_types(graph) for link in _links(graph, name, main_label)]
    labels = [_label(graph, name, keys.get(name, [])) for name in catalog.labels(graph)]
    bare = "MATCH (e) WHERE size(labels(e)) = 0"
    if (count := graph.rows(f"{bare} RETURN count(e)")[0][0]) or any(
        catalog.UNLABELLED in (each.start, each.end) for each in links
    ):
        labels.append(Label(catalog.UNLABELLED, [], _properties(graph, bare), count=count))
    known = {each.name for each in labels}  # Another writer may have removed a label meanwhile.
    return Shape(labels, [each for each in links if {each.start, each.end} <= known])


def _label(graph: Graph, name: str, key: list[str]) -> Label:
    properties = [each for each in _properties(graph, f"MATCH {Nodes(name).pattern}") if each not in key]
    return Label(name, key, properties, count=read.count(graph, Nodes(name)))


def _links(graph: Graph, name: str, main_label: Callable[[list[str]], str]) -> list[Link]:
    match = f"MATCH {Relationships(name).pattern}"
    for ends in graph.rows(f"{match} RETURN labels(a), labels(b) LIMIT 1"):
        start, end = map(main_label, ends)
        if start and end and read.simplest(graph, Relationships(name, start, end)) == Relationships(name):
            return [Link(start, name, end, _properties(graph, match), count=read.count(graph, Relationships(name)))]
    groups: dict[tuple[str, str], list[tuple[list[list[str]], int]]] = {}
    for a, b, count in graph.rows(f"{match} RETURN labels(a), labels(b), count(*)"):
        groups.setdefault((main_label(a), main_label(b)), []).append(([a, b], count))
    links = []
    for (start, end), found in sorted(groups.items()):
        # The labels only narrow the search: a node that has one may count under another.
        own = f"MATCH {Relationships(name, start, end).pattern} WHERE [labels(a), labels(b)] IN $ends"
        properties = _properties(graph, own, ends=[ends for ends, _ in found])
        links.append(Link(start, name, end, properties, count=sum(count for _, count in found)))
    return links


def _properties(graph: Graph, match: str, **parameters: object) -> list[str]:
    found = graph.rows(f"{match} WITH e LIMIT {SAMPLE} UNWIND keys(e) AS name RETURN DISTINCT name", **parameters)
    return sorted(name for (name,) in found if not is_ours(name))
