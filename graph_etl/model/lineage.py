"""What has to be loaded before what, and which assets a name selects."""

from collections.abc import Callable, Iterable
from graphlib import TopologicalSorter

from graph_etl.errors import UsageError, nearest
from graph_etl.model.model import Entry, Model


def read_by(model: Model, source: str) -> list[Entry]:
    """The entries whose part of the graph a source reads."""
    names = set(model.sources[source].depends_on if source in model.sources else ())
    return [entry for entry in model.entries if names.intersection(entry.known_as)]


def upstream(model: Model, entry: Entry) -> list[Entry]:
    """The entries that have to be in the graph before this one."""
    found = [
        each for label in entry.end_labels for each in model.nodes_with(label) if not each.part or each.name != label
    ]
    found += [each for source in entry.sources for each in read_by(model, source)]
    found += [each for each in model.entries if entry.part and each.path == entry.path[:2]]
    return list(dict.fromkeys(found))


def in_order(model: Model) -> list[Entry]:
    """The entries with a source, each after its upstream, and last the outputs."""
    order = TopologicalSorter({entry: upstream(model, entry) for entry in model.entries}).static_order()
    return [entry for entry in (*order, *model.outputs) if not entry.is_external]


def downstream(model: Model, entries: Iterable[Entry]) -> list[Entry]:
    """These entries and all that builds on them."""
    found = set(entries)
    for entry in in_order(model):
        if found.intersection(upstream(model, entry)):
            found.add(entry)
    return [entry for entry in in_order(model) if entry in found]


def select(model: Model, choices: Iterable[str]) -> list[Entry]:
    """`Order` or `node/Order` is that asset; `+PLACED` adds its upstream, and `Order+` its downstream."""
    chosen: set[Entry] = set()
    for choice in choices:
        found = _named(model, choice)
        if not found and not (found := _named(model, choice.strip("+"))):
            names = ("/".join(entry.path[1:]) for entry in model.loaded_entries)
            raise UsageError(
                f"The model loads nothing called {choice.strip('+')!r}. {nearest(choice.strip('+'), names)}"
            )
        is_exact = bool(_named(model, choice))
        chosen.update(
            _closure(found, lambda entry: upstream(model, entry)) if choice[0] == "+" and not is_exact else found
        )
        chosen.update(downstream(model, found) if choice[-1] == "+" and not is_exact else ())
    return [entry for entry in in_order(model) if entry in chosen or not chosen]


def _named(model: Model, name: str) -> list[Entry]:
    return [entry for entry in model.loaded_entries if name in (str(entry), "/".join(entry.path[1:]))]


def _closure(entries: list[Entry], step: Callable[[Entry], list[Entry]]) -> set[Entry]:
    found, waiting = set(entries), list(entries)
    while waiting:
        new = set(step(waiting.pop())) - found
        found |= new
        waiting += new
    return found
