"""The shape of a database, with exact counts."""

from collections.abc import Callable

from graph_etl.graph import catalog, read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Relationships
from graph_etl.graph.names import is_ours
from graph_etl.graph.state import read_applied_states
from graph_etl.pictures.shape import LabelShape, LinkShape, Shape


def live_shape(graph: Graph) -> Shape:
    """The shape of a database. Properties are sampled. A relationship counts once, under one label of each end."""
    keys: dict[str, list[str]] = {}
    loaded_keys = [
        (name, list(mapping.key))
        for name, state in read_applied_states(graph).items()
        for asset in state.assets
        for mapping in asset.applied
    ]
    constraints = catalog.constraints(graph) or []
    # A model's key comes before its `unique` properties.
    for constraint in sorted(constraints, key=lambda one: (f"node/{one.on[0]}", one.properties) not in loaded_keys):
        if constraint.entity == "node" and constraint.is_unique:
            keys.setdefault(constraint.on[0], constraint.properties)

    def main_label(labels: list[str]) -> str:
        own = (name for name in labels if not is_ours(name))
        return min(own, key=lambda name: (name not in keys, name), default=catalog.UNLABELLED)

    links = [link for name in catalog.relationship_types(graph) for link in _links(graph, name, main_label)]
    ends, labels = {name for link in links for name in (link.start, link.end)}, []
    for name in (*catalog.labels(graph), catalog.UNLABELLED):
        key, count = keys.get(name, []), catalog.count_nodes(graph, name)
        if name != catalog.UNLABELLED or count or name in ends:
            properties = [found for found in catalog.node_properties(graph, name) if found not in key]
            labels.append(LabelShape(name, key, properties, count=count))
    known = {label.name for label in labels}  # Another writer may have removed a label meanwhile.
    return Shape(labels, [link for link in links if {link.start, link.end} <= known])


def _links(graph: Graph, name: str, main_label: Callable[[list[str]], str]) -> list[LinkShape]:
    whole_type = Relationships(name)
    start, end = map(main_label, catalog.first_label_pair(graph, name))
    if start and end and read.simplest(graph, Relationships(name, start, end)) == whole_type:
        properties = catalog.relationship_properties(graph, whole_type)
        return [LinkShape(start, name, end, properties, count=read.count(graph, whole_type))]
    groups: dict[tuple[str, str], list[tuple[catalog.LabelPair, int]]] = {}
    for pair, count in catalog.count_label_pairs(graph, name):
        groups.setdefault((main_label(pair[0]), main_label(pair[1])), []).append((pair, count))
    links = []
    for (start, end), found in sorted(groups.items()):
        # The main labels only narrow the search: a node that has one may count under another.
        pairs = [pair for pair, _ in found]
        properties = catalog.relationship_properties(graph, Relationships(name, start, end), pairs)
        links.append(LinkShape(start, name, end, properties, count=sum(count for _, count in found)))
    return links
