"""What `plan` shows before its counts: the model's changes, and the indexes and constraints that a load would make."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from graph_etl.changes.comparison import Comparison, Succession, compare_model
from graph_etl.changes.indexes import Index, asked_for, definitions, index_changes, missing
from graph_etl.changes.listing import Change, entity_changes
from graph_etl.changes.reading import applied_states
from graph_etl.errors import GraphEtlError
from graph_etl.graph import read
from graph_etl.graph.connection import Graph
from graph_etl.graph.lock import check_finished
from graph_etl.model.model import Entry, Model
from graph_etl.staging.outcome import Outcome


class Preview(NamedTuple):
    """How a model differs from the applied one, and what the graph's schema lacks."""

    changes: list[Change]
    new_indexes: list[Index]

    def as_json(self) -> dict[str, Any]:
        """The keys that `plan --json` has for these."""
        indexes = [
            {"asset": index.state_name, "properties": list(index.properties), "unique": index.is_constraint}
            | ({} if index.type in ("range", "unique") else {"type": index.type})
            for index in self.new_indexes
        ]
        return {"model_changes": [change.as_json() for change in self.changes], "new_indexes": indexes}


def preview(
    connect: Callable[[], Graph], model: Model, entries: Sequence[Entry], outcomes: Mapping[str, Outcome]
) -> Preview:
    """Compare a model with the applied one. A model that was never loaded has no changes.

    `entries` are those that were planned, and `outcomes` their plans.
    """
    planned = {entry.state_name for entry in entries if entry.kind != "output"}
    if not planned:
        return Preview([], [])
    try:
        graph = connect()
    except GraphEtlError:  # The plan of each asset has failed with this error.
        return Preview([], [])
    check_finished(graph, ["migration"])
    comparison = compare_model(model, applied_states(graph, model))
    changes = entity_changes(graph, comparison)
    changes += index_changes(graph, comparison, changes)
    changes += [change for succession in comparison.successions for change in _additions(graph, succession)]
    wanted = [*(succession.new for succession in comparison.successions), *comparison.added]
    new_indexes = missing(asked_for(new for new in wanted if new.state_name in planned), definitions(graph))
    return Preview([*changes, *_new_entries(comparison, outcomes)], new_indexes)


def _additions(graph: Graph, succession: Succession) -> Iterator[Change]:
    old, new = succession.old, succession.new
    known = {*old.givers, *succession.moves, *new.key}
    found = [("property_added", f"{new.name}.{name}") for name in new.givers if name not in known]
    known = {old.name, *old.extra_labels, *succession.renamed_labels.values()}
    found += [("label_added", f"{new.name}'s extra label {name}") for name in new.extra_labels if name not in known]
    if not succession.changes_identity:
        found += [("index_added", str(index)) for index in asked_for([new]) if index not in asked_for([old])]
    count = read.count(graph, old.entities) if found else 0
    return (Change(kind, new.state_name, (what,), count) for kind, what in found)


def _new_entries(comparison: Comparison, outcomes: Mapping[str, Outcome]) -> Iterator[Change]:
    """A plan counts by asset, so a type that joins several pairs of labels has no number for one of them."""
    groups = Counter(new.state_name for new in (*comparison.added, *(one.new for one in comparison.successions)))
    for new in comparison.added if comparison.successions or comparison.gone else ():
        outcome = outcomes.get(new.state_name) if groups[new.state_name] == 1 else None
        yield Change("entry_added", new.state_name, (new.title,), outcome.counts["created"] if outcome else None)
