"""The load state of an open set, the one asset that loads whatever types a column holds.

Each type keeps the set's state, as if it were an entry of its own. So a migration, another model and each file of an
export see plain types. The set's watermarks hold only while all its types have the same ones, and none is missing.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

from graph_etl.changes.applied import as_applied, retire
from graph_etl.changes.open_sets import claimed_types, owns_type
from graph_etl.graph import catalog
from graph_etl.graph.entities import Relationships, SeveralTypes
from graph_etl.graph.state import read_states
from graph_etl.graph.state_format import AssetState, LoadState, OpenSetClaim
from graph_etl.load.current_graph import CurrentGraph
from graph_etl.load.state import NextState, RecalledState, found_indexes, losses_digest, recall
from graph_etl.model.model import Entry
from graph_etl.safe_names import digest
from graph_etl.staging.context import AssetContext
from graph_etl.staging.reading import read_inputs
from graph_etl.staging.type_column import types_in

MOST_TYPES = 1000


@dataclass(frozen=True, kw_only=True)
class RecalledSet(RecalledState):
    """The states of an open set's types as one. `by_type` has the types that are claimed or that the rows have."""

    current: CurrentGraph
    by_type: dict[str, RecalledState]
    in_rows: set[str]
    owned: set[str]  # The types that were empty when the set claimed them.
    taken: set[str]  # The types of the model's other entries.

    def entries(self, entry: Entry) -> list[Entry]:
        return [entry.of_type(name) for name in self.by_type]

    def claimed(self, context: AssetContext, state: NextState) -> dict[str, LoadState]:
        (claims,), tokens, states = state.before_write.assets, state.before_write.losses, {}
        all_types = _digest(self.by_type)
        for name, found in self.by_type.items():
            entry = context.entry.of_type(name)
            applied = [
                whole.updated(where=as_applied(mapping, ()).where)
                for whole, mapping in zip(claims.applied, entry.mappings, strict=False)  # The Python API applies none.
            ]
            own = claims.updated(
                applied=applied,
                retired=retire(found.own.retired + found.own.applied, applied),
                found_indexes=found_indexes(replace(context, entry=entry), found, self.current.graph),
                losses=losses_digest(found.shared, found.end_tokens) if claims.marks else "",
                open_set=OpenSetClaim(entry=context.entry.name, was_empty=name in self.owned, types=all_types),
            )
            states[entry.state_name] = found.shared.with_asset(own).updated(losses=found.shared.losses | tokens)
        return states

    def finished(
        self, context: AssetContext, state: NextState, claimed: Mapping[str, LoadState], _count: int, /
    ) -> dict[str, LoadState]:
        """A type that is gone from both the rows and the graph is given up, since someone else may come to use it."""
        gone = {name for name in self.by_type.keys() - self.in_rows if not self.current.count(Relationships(name))}
        # The set's partitions have to stay somewhere.
        staying = self.by_type.keys() - gone or self.by_type.keys()
        all_types, states = _digest(staying), {}
        for name, found in self.by_type.items():
            before = claimed[f"relationship/{name}"]
            claims = before.asset(state.finished.model, None)
            assert claims and claims.open_set
            own = state.finished.updated(
                applied=claims.applied,
                retired=claims.retired,
                found_indexes=claims.found_indexes,
                open_set=claims.open_set.updated(was_empty=name in self.owned - gone, types=all_types),
            )
            has_marks = any(asset.marks for asset in (own, *before.assets))
            after = NextState(before, own, found.end_tokens, []).after_write(
                self.current.count(Relationships(name)) if has_marks else 0
            )
            if name not in staying:
                others = [asset for asset in before.assets if asset is not claims]
                after = after.updated(assets=others) if others else LoadState()
            states[f"relationship/{name}"] = after
        return states


def recall_set(context: AssetContext, current: CurrentGraph) -> RecalledSet:
    """An open set's state. This reads its sources too, since only their rows tell which types it has."""
    model, entry = context.model, context.entry
    states = (read_states(current.graph) if current.graph else {}) | current.planned.states
    by_set, known = (
        claimed_types(model, states),
        set(catalog.relationship_types(current.graph) if current.graph else ()),
    )
    taken = model.fixed_types.union(*(names for other, names in by_set.items() if other is not entry))

    def read(name: str) -> LoadState:
        return states.get(name, LoadState())

    @cache
    def count(name: str) -> int:
        return current.count(Relationships(name)) if name in known else 0

    def recall_type(name: str) -> RecalledState:
        # A count costs a query. It matters only to a watermark, and to a type that is not yet the set's own.
        is_needed = read(f"relationship/{name}").count or not owns_type(model, states, name)
        return recall(model, entry.of_type(name), read, count(name) if is_needed else 0)

    by_type, in_rows = {name: recall_type(name) for name in by_set[entry]}, set[str]()
    own, unclaimed = _as_one(model.state_name, by_type), not by_type
    context.progress.start("reading")
    while new := (in_rows := _types_in_rows(context, own, taken, by_type)) - by_type.keys():
        by_type |= {name: recall_type(name) for name in new}
        # With no record, the types that are there may have come from any partition, which may hold further types.
        if not unclaimed or own == (own := _as_one(model.state_name, by_type)):
            break
    by_type = dict(sorted(by_type.items()))
    return RecalledSet(
        entities=SeveralTypes(entry.name, types=tuple(by_type)),
        saved={name: state for found in by_type.values() for name, state in found.saved.items()},
        shared=LoadState(),
        own=own,
        others={},
        end_tokens=[],
        current=current,
        by_type=by_type,
        in_rows=in_rows,
        owned={name for name in by_type if owns_type(model, states, name) or not count(name)},
        taken=taken,
    )


def _types_in_rows(context: AssetContext, state: AssetState, taken: set[str], claimed: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for input in read_inputs(context, state, {}):
        found |= types_in(context.workspace, input, MOST_TYPES + len(taken) + 1) - taken
        if len(found.union(claimed)) > MOST_TYPES:
            assert input.mapping.type_column
            cause = f"{input.mapping.type_column.column} gives this entry over {MOST_TYPES:,} types."
            raise input.error(f"{cause} Load it as a property in the `key` of one type, or use `where`.", "type")
    return found


def _as_one(model: str, by_type: Mapping[str, RecalledState]) -> AssetState:
    """What any of the types has claimed, and the watermarks that hold for all of them."""
    assets = [found.own for found in by_type.values()]
    recorded = {name: found.own for name, found in by_type.items() if found.own.open_set}
    first, all_types = next(iter([*recorded.values(), *assets]), AssetState(model=model)), _digest(recorded)
    marks_hold = bool(recorded) and all(
        asset.open_set and asset.open_set.types == all_types and asset.marks == first.marks
        for asset in recorded.values()
    )
    columns: dict[str, set[str]] = {}
    for source, names in (pair for asset in assets for pair in asset.columns.items()):
        columns.setdefault(source, set()).update(names)
    return first.updated(
        partitions=sorted({key for asset in assets for key in asset.partitions}),
        columns={source: sorted(names) for source, names in columns.items()},
        marks=first.marks if marks_hold else {},
    )


def _digest(types: Iterable[str]) -> str:
    return digest("\0".join(sorted(types)), 16)
