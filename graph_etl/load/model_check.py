"""Keeps a load from writing while the model has changes that only a migration can make, and finds what is left over."""

from dataclasses import dataclass, field

from graph_etl.changes.comparison import compare_model
from graph_etl.changes.indexes import index_changes
from graph_etl.changes.listing import Change, entity_changes
from graph_etl.changes.reading import applied_states
from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.graph.state_format import AppliedMapping, LoadState
from graph_etl.model.model import Entry, Model


class MigrationNeeded(GraphEtlError):
    """The model has changed in a way that a load cannot follow."""

    def __init__(self, changes: list[Change]) -> None:
        listed = "".join(f"  {change}\n" for change in changes)
        super().__init__(
            f"The model has changed, and this load would double or mix up what the graph has:\n{listed}"
            "Run `graph-etl migrate`, or the job `migrate` in Dagster, and load again. Nothing was written."
        )


@dataclass
class ModelCheck:
    """Compares the model with the applied one once for a whole run, and again only if a migration came between."""

    _states: dict[str, LoadState] | None = None
    _changes: list[Change] = field(default_factory=list)
    _in_model: set[str] = field(default_factory=set)

    def left_over(self, graph: Graph, model: Model, entry: Entry, saved: dict[str, LoadState]) -> list[str]:
        """What an asset warns of, given the states that it read. Raises `MigrationNeeded` for any asset's changes."""
        if self._states is None or any(
            _applied(self._states.get(name), model, entry) != _applied(state, model, entry)
            for name, state in saved.items()
        ):
            states = applied_states(graph, model)
            comparison = compare_model(model, states)
            changes = entity_changes(graph, comparison)
            # Kept only once all is compared, so that a refusal stops the run's other assets too.
            self._states, self._changes = states, changes + index_changes(graph, comparison, changes)
            self._in_model = {other.state_name for other in comparison.model.entries if not other.is_external}
        if stopping := [change for change in self._changes if change.stops_load]:
            raise MigrationNeeded(stopping)
        # What belongs to no asset any longer is reported by the first.
        names = self._in_model
        own = [change for change in self._changes if change.asset in saved or change.asset not in names]
        self._changes = [change for change in self._changes if change not in own]
        return [_warning(change, names) for change in own if change.is_left_over and change.entities != 0]


def _applied(state: LoadState | None, model: Model, entry: Entry) -> list[AppliedMapping]:
    asset = state.asset(model.state_name, entry.part) if state else None
    return asset.applied if asset else []


def _warning(change: Change, in_model: set[str]) -> str:
    if change.kind == "entry_dropped" and change.asset in in_model:  # A type that now has other ends.
        fix = "deletes it."
    elif change.kind == "entry_dropped" and change.group:
        fix = f"deletes it. If it was renamed, give the new entry `renamed_from: {change.group.name}`."
    else:
        fix = "moves the values." if change.kind == "property_renamed" else "removes it."
    return f"Left over in the graph: {change}. `graph-etl {change.command}` {fix}"
