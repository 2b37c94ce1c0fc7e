"""Which assets load the same entities."""

from graph_etl.model.mappings import Mapping, NodeMapping, RelationshipMapping
from graph_etl.model.model import Entry, Model

UNREADABLE_LENDER = (
    "another asset gives some of the same properties or labels, and cannot read this mapping's `asset` source to "
    "see which value wins. Rename the properties, or put both mappings under one label without a `name`."
)


def host_labels(model: Model, label: str) -> list[str]:
    """A label's fixed extra labels that are entries with the same key. One key is one node under all of them."""
    mappings = model.file.nodes.get(label, ())
    extras = dict.fromkeys(extra.name for mapping in mappings for extra in mapping.labels if extra.name != label)
    hosts = (name for name in extras if name and name in model.file.nodes)
    return [name for name in hosts if set(model.file.nodes[name][0].key) == set(mappings[0].key)]


def sharing_entries(model: Model, entry: Entry) -> list[Entry]:
    """An entry and the others that load the same entities, in order of precedence."""
    if entry.kind != "node":
        return [other for other in model.loaded_entries if other.path[:2] == entry.path[:2]]
    labels = {entry.name, *host_labels(model, entry.name)}
    nodes = (other for other in model.loaded_entries if other.kind == "node")
    found = [node for node in nodes if node.name in labels or labels.intersection(host_labels(model, node.name))]
    return sorted(found, key=lambda node: len(host_labels(model, node.name)))


def sharing_mappings(model: Model, entry: Entry) -> list[Mapping]:
    """The mappings of an asset and of the others that load the same entities."""
    return [mapping for sharing in sharing_entries(model, entry) for mapping in sharing.mappings]


def same_entities(first: Mapping, second: Mapping) -> bool:
    """Whether two mappings of sharing assets can describe the same node or relationship."""
    if isinstance(first, RelationshipMapping) and isinstance(second, RelationshipMapping):
        return first.labels == second.labels
    return isinstance(first, NodeMapping) and isinstance(second, NodeMapping)


def leading_mappings(model: Model, entry: Entry, mapping: Mapping) -> list[Mapping]:
    """For a named mapping, the mappings without a name that load the same entities."""
    unnamed = (other for other in model.loaded_entries if entry.part and other.path == entry.path[:2])
    return [other for asset in unnamed for other in asset.mappings if same_entities(mapping, other)]


def only_adds_values(model: Model, entry: Entry, mapping: Mapping) -> bool:
    """Whether a named mapping may only update entities, since the unnamed mappings would delete any it created."""
    return any(other.delete or other.is_to_one for other in leading_mappings(model, entry, mapping))
