"""Reads the applied model from the graph."""

from graph_etl.changes.applied import as_applied, indexed
from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.state import read_applied_states
from graph_etl.graph.state_format import AppliedMapping, AssetState, LoadState
from graph_etl.model.model import Entry, Model


def applied_states(graph: Graph, model: Model) -> dict[str, LoadState]:
    """The load state of every label and type.

    Where `renamed_from` names one that has entities and no applied model, as after an upgrade, the model is taken to
    have been loaded under that name. Else a load would make those entities a second time.
    """
    states = read_applied_states(graph)
    old_names = {entry.state_name: name for entry in model.entries for m in entry.mappings if (name := m.renamed_from)}
    taken = {entry.state_name for entry in model.entries} | {name for name in states if _applied(states[name])}
    for entry in (entry for entry in model.entries if entry.state_name in old_names):
        old = old_names[entry.state_name]
        name, entities = f"{entry.kind}/{old}", (Nodes if entry.kind == "node" else Relationships)(old)
        is_done = any(one.renamed_from == old for one in _applied(states.get(entry.state_name, LoadState())))
        if name not in taken and not is_done and read.count(graph, entities):
            states[name] = states.get(name, LoadState()).with_asset(_assumed(model, entry, old_names))
    return states


def _applied(state: LoadState) -> list[AppliedMapping]:
    return [mapping for asset in state.assets for mapping in asset.applied]


def _assumed(model: Model, entry: Entry, old_names: dict[str, str]) -> AssetState:
    """With no record, any partition may have been loaded, and any index may have been made by hand."""
    applied = []
    for mapping in (as_applied(mapping, ()) for mapping in entry.mappings):
        ends = [(old_names.get(f"node/{label}", label), key) for label, key in mapping.ends]
        applied.append(mapping.updated(ends=ends, renamed_from=None))
    partitions = model.partitions.keys() if model.partitions and model.is_partitioned(entry) else []
    return AssetState(
        model=model.state_name, part=entry.part, applied=applied, found_indexes=indexed(applied), partitions=partitions
    )
