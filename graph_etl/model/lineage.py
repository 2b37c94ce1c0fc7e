"""The dependencies between a model's entries, and the selection of entries by name."""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from graph_etl.errors import UsageError, nearest
from graph_etl.model.mappings import End, RelationshipMapping
from graph_etl.model.model import Entry, Model


def read_by(model: Model, source: str) -> list[Entry]:
    """The entries whose part of the graph a source reads."""
    names = set(model.sources[source].upstream_entries if source in model.sources else ())
    return [entry for entry in model.entries if names.intersection(entry.known_as)]


def upstream(model: Model, entry: Entry) -> list[Entry]:
    """The entries that must be loaded directly before an entry."""
    found = [
        node for label in entry.end_labels for node in model.nodes_with(label) if not node.part or node.name != label
    ]
    found += [node for end in _ends(entry) for node in model.nodes_with(end.label) if _gives_unique(node, end)]
    found += [producer for source in model.with_upstream(entry.sources) for producer in read_by(model, source)]
    found += [unnamed for unnamed in model.entries if entry.part and unnamed.path == entry.path[:2]]
    return list(dict.fromkeys(found))


def _ends(entry: Entry) -> list[End]:
    return [end for one in entry.mappings if isinstance(one, RelationshipMapping) for end in (one.start, one.end)]


def _gives_unique(node: Entry, end: End) -> bool:
    """Whether an entry may give a property, beside the key, by which an end is found."""
    return any(
        mapping.fields(end.key).keys() & end.key for mapping in node.mappings if mapping.key.keys() != end.key.keys()
    )


def in_order(model: Model) -> list[Entry]:
    """The entries with a source, each after its upstream, and last the outputs."""
    order = TopologicalSorter({entry: upstream(model, entry) for entry in model.entries}).static_order()
    return [entry for entry in (*order, *model.outputs) if not entry.is_external]


def downstream(model: Model, entries: Iterable[Entry]) -> list[Entry]:
    """The given entries and all that depend on them, in load order."""
    found = set(entries)
    for entry in in_order(model):
        if found.intersection(upstream(model, entry)):
            found.add(entry)
    return [entry for entry in in_order(model) if entry in found]


def select(model: Model, choices: Iterable[str]) -> list[Entry]:
    """The entries that names select, or all for no names. `+PLACED` adds its upstream, and `Order+` its downstream."""
    chosen: set[Entry] = set()
    for choice in choices:
        exact = _named(model, choice)  # A name may itself start or end with +.
        if not (found := exact or _named(model, choice.strip("+"))):
            names = ("/".join(entry.path[1:]) for entry in model.loaded_entries)
            raise UsageError(
                f"The model loads nothing called {choice.strip('+')!r}. {nearest(choice.strip('+'), names)}"
            )
        chosen.update(_with_upstream(model, found) if choice[0] == "+" and not exact else found)
        chosen.update(downstream(model, found) if choice[-1] == "+" and not exact else ())
    return [entry for entry in in_order(model) if entry in chosen or not chosen]


def _named(model: Model, name: str) -> list[Entry]:
    exact = [entry for entry in model.loaded_entries if name in (str(entry), "/".join(entry.path[1:]))]
    return exact or [entry for entry in model.loaded_entries if name == entry.listed_in]


def _with_upstream(model: Model, entries: list[Entry]) -> set[Entry]:
    found = set(entries)
    for entry in reversed(in_order(model)):
        if entry in found:
            found.update(upstream(model, entry))
    return found
