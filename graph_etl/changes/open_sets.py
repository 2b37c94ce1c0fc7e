"""Which types each open set has claimed. To compare models, an open set is the list of those types."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from graph_etl.changes.applied import as_applied
from graph_etl.graph.connection import Graph
from graph_etl.graph.state import read_applied_states
from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.model.mappings import Condition
from graph_etl.model.model import Entry, Model


def claimed_types(model: Model, states: Mapping[str, LoadState]) -> dict[Entry, list[str]]:
    """The types of each of a model's open sets, in order. A type that has become an entry is no longer among them."""
    found: dict[Entry, set[str]] = {entry: set() for entry in model.entries if entry.is_open_set}
    by_name, fixed = {entry.name: entry for entry in found}, model.fixed_types
    for name, asset in _own_types(model, states) if found else ():
        if asset.open_set and asset.open_set.entry in by_name:
            found[by_name[asset.open_set.entry]].add(name)
        elif name not in fixed and (heir := next(_heirs(list(found), asset), None)):
            found[heir[0]].add(heir[1])
    return {entry: sorted(names - fixed) for entry, names in found.items()}


def types_in_graph(graph: Graph, model: Model) -> dict[Entry, list[str]]:
    """As `claimed_types`, by the graph's load state. For a model with no open set, nothing is read."""
    has_open_set = any(entry.is_open_set for entry in model.entries)
    return claimed_types(model, read_applied_states(graph)) if has_open_set else {}


def owns_type(model: Model, states: Mapping[str, LoadState], name: str) -> bool:
    """Whether a type was empty when an open set of the model claimed it."""
    asset = states.get(f"relationship/{name}", LoadState()).asset(model.state_name, None)
    return bool(asset and asset.open_set and asset.open_set.was_empty)


def with_claimed_types(model: Model, states: Mapping[str, LoadState]) -> Model:
    """The model with an entry for each claimed type in place of each open set."""
    claimed = claimed_types(model, states)
    entries = (
        one for entry in model.entries for one in (map(entry.of_type, claimed[entry]) if entry in claimed else [entry])
    )
    return replace(model, entries=tuple(entries)) if claimed else model


def types_of_dropped_set(model: Model, states: Mapping[str, LoadState], name: str) -> list[str]:
    """The types that the model loaded as an open set of this name, and no longer loads."""
    kept = {entry.name for entry in with_claimed_types(model, states).entries if entry.kind == "relationship"}
    loaded = (one for one, asset in _own_types(model, states) if asset.open_set and asset.open_set.entry == name)
    return [one for one in loaded if one not in kept]


def _own_types(model: Model, states: Mapping[str, LoadState]) -> Iterator[tuple[str, AssetState]]:
    for state_name, state in states.items():
        kind, _, name = state_name.partition("/")
        if kind == "relationship" and (asset := state.asset(model.state_name, None)):
            yield name, asset


def _heirs(open_sets: list[Entry], asset: AssetState) -> Iterator[tuple[Entry, str]]:
    """The open sets that take the very rows which an entry of another name took, each with those rows' value."""
    for entry in open_sets:
        for old in asset.applied:
            for mapping in (mapping for mapping in entry.mappings if mapping.source == old.source):
                assert mapping.type_column
                column = mapping.type_column.column
                value, *more = old.where.get(column, {}).get("in") or [None]
                test = mapping.where.get(column) or Condition.model_construct()
                is_taken = value in (test.values or [value]) and value not in (test.excluded or ())
                if value and not more and is_taken and as_applied(mapping.of_type(value), ()).where == old.where:
                    yield entry, value
