"""One asset's load state: what it may trust of the saved state, and what it saves before and after its data.

A watermark holds only while nothing was deleted that the rows behind it gave. So each delete changes a token in the
state of its label or type, a watermark is saved with the digest of the tokens that it has seen, and a changed digest
drops the watermark. What a load is about to claim, such as a label or a partition, is saved before the data: a crash
then leaves a claim without data, which is harmless.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from graph_etl.changes.applied import as_applied, indexed, retire
from graph_etl.changes.indexes import indexes_of
from graph_etl.graph import indexes
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.state_format import AppliedMapping, AssetState, Footprint, LoadState
from graph_etl.load.departures import EndEvents, end_events, with_departures
from graph_etl.load.difference import Difference
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import sharing_entries
from graph_etl.safe_names import digest
from graph_etl.staging.context import AssetContext
from graph_etl.staging.cursors import next_watermarks
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.offsets import next_offsets, outdated
from graph_etl.staging.reading import next_spellings

OWN_DELETIONS = ""  # Where `LoadState.losses` has the token for the label's or type's own entities.


@dataclass(frozen=True)
class RecalledState:
    """The load state as one asset found it."""

    entities: Entities  # All of the label or type.
    saved: dict[str, LoadState]  # By its name, the state of the whole label or type, as it was read.
    shared: LoadState  # The same, migrated, and with a new token if someone else has deleted entities.
    own: AssetState  # The asset's part of that, less the watermarks that no longer hold.
    others: dict[Entry, AssetState]  # The state of the other assets that load the same entities.
    end_tokens: list[str]  # For a type: the tokens of its relationships that went with deleted nodes.
    end_events: EndEvents = field(default_factory=EndEvents, kw_only=True)

    def entries(self, entry: Entry) -> list[Entry]:
        """An entry for each label or type that the asset loads."""
        return [entry]

    def claimed(self, context: AssetContext, state: NextState) -> dict[str, LoadState]:
        """By their names, the states to save before the data."""
        return {context.entry.state_name: state.before_write}

    def finished(
        self, context: AssetContext, state: NextState, _claimed: Mapping[str, LoadState], count: int, /
    ) -> dict[str, LoadState]:
        """By their names, the states to save after the data, which left `count` entities."""
        return {context.entry.state_name: state.after_write(count)}


@dataclass(frozen=True)
class NextState:
    """The load state to save around one asset's write."""

    before_write: LoadState
    finished: AssetState  # The asset's own part, once its data is written.
    end_tokens: list[str]
    new_columns: list[str]

    def after_write(self, count: int) -> LoadState:
        """The state to save after the data, which left `count` entities."""
        seen = losses_digest(self.before_write, self.end_tokens) if self.finished.marks else ""
        state = self.before_write.with_asset(self.finished.updated(losses=seen))
        return state.updated(count=count if any(asset.marks for asset in state.assets) else 0)


def recall(model: Model, entry: Entry, read: Callable[[str], LoadState], count: int) -> RecalledState:
    """An asset's state, given what reads the state of a label or type, and how many entities there are now."""
    shared = _adopted(model, saved := read(entry.state_name))
    own, events = shared.asset(model.state_name, entry.part), end_events(model, entry, read)
    seen = EndEvents(*own.end_events) if own else events
    if count < shared.count and seen.detached == events.detached:  # Someone else deleted entities.
        shared = shared.updated(losses=shared.losses | {OWN_DELETIONS: uuid.uuid4().hex})
    inherited = {label for asset in shared.assets if _is_predecessor(asset, entry, own) for label in asset.labels}
    if not own:
        # With no record, any partition may have given the entities that are there.
        partitions = model.partitions.keys() if count and model.partitions and model.is_partitioned(entry) else []
        own = AssetState(model=model.state_name, part=entry.part, partitions=partitions)
    at_ends = (read(f"node/{label}").losses for label in watched_ends(model, entry))
    end_tokens = ["".join(losses.get(name, "") for name in (entry.name, entry.listed_in) if name) for losses in at_ends]
    marks = own.marks if own.losses == losses_digest(shared, end_tokens) else outdated(own.marks)
    marks = marks if seen.returned == events.returned else marks | outdated(marks)
    others = {}
    for other in sharing_entries(model, entry):
        state = shared if other.state_name == entry.state_name else read(other.state_name)
        if other is not entry and (found := state.asset(model.state_name, other.part)):
            others[other] = found
    own = own.updated(marks=marks, labels=sorted({*own.labels, *inherited}))
    return RecalledState(
        entities_of_entry(entry), {entry.state_name: saved}, shared, own, others, end_tokens, end_events=events
    )


def entities_of_entry(entry: Entry) -> Entities:
    """All of an entry's label or type."""
    return Nodes(entry.name) if entry.kind == "node" else Relationships(entry.name)


def watched_ends(model: Model, entry: Entry) -> list[str]:
    """The labels whose deleted nodes end the watermarks of a type, in order."""
    has_cursor = any(model.sources[name].cursor for name in entry.sources)
    return sorted({end.name for label in entry.end_labels for end in model.nodes_with(label) if has_cursor})


def next_state(
    context: AssetContext,
    recalled: RecalledState,
    differences: list[Difference],
    column_labels: list[str],
    detached_types: list[str],
    graph: Graph | None,
    *,
    moved_ends: Sequence[str] = (),
) -> NextState:
    """What to save around these differences.

    `detached_types` lose relationships with deleted nodes, and the old rows of `moved_ends` may mean other nodes.
    """
    state, inputs = recalled.own, context.own_inputs
    headers = {input.source.name: input.source.header for input in inputs if input.source.filled}
    fields = {input: difference.fields for difference in differences for input in difference.fields.own_inputs}
    applied = [_applied(input, fields[input], state) for input in inputs if context.model.is_file]
    claims = state.updated(
        applied=applied,
        retired=retire(state.retired + state.applied, applied),
        found_indexes=found_indexes(context, recalled, graph),
        open_set=None,
        partitions=sorted({*state.partitions, *(key for input in inputs for key in input.partitions)}),
        labels=column_labels,
        columns=state.columns | {name: sorted({*state.columns.get(name, ()), *new}) for name, new in headers.items()},
    )
    deletes = any(difference.sizes["deleted"] for difference in differences)
    tokens = {name: uuid.uuid4().hex for name in [OWN_DELETIONS, *detached_types] * deletes + [*moved_ends]}
    shared = recalled.shared
    if context.entry.kind == "node":
        shared = with_departures(context, shared, differences[0], detached_types)
    return NextState(
        shared.with_asset(claims).updated(losses=recalled.shared.losses | tokens),
        claims.updated(
            marks=next_watermarks(context, state) | next_offsets(context),
            spellings=next_spellings(context),
            end_events=tuple(recalled.end_events),
        ),
        recalled.end_tokens,
        [
            f"{name}.{column}"
            for name, new in headers.items()
            for column in new
            if column not in state.columns.get(name, new)
        ],
    )


def _applied(input: MappingInput, fields: EntityFields, state: AssetState) -> AppliedMapping:
    """A mapping as it is about to be loaded. It keeps the columns and types that a slice does not show."""
    applied = as_applied(input.mapping, [*state.columns.get(input.source.name, ()), *input.source.own_columns])
    columns = applied.key | applied.properties
    types = {
        name: kind
        for old in state.applied
        for name, kind in old.types.items()
        if (old.source, old.ends) == (applied.source, applied.ends)
        and (old.key | old.properties).get(name) == columns.get(name)
    }
    stored = (field for field in fields.key + fields.values if not field.is_label)
    types |= {field.name: str(field.kind) for field in stored if columns.get(field.name) in input.source.filled}
    return applied.updated(types=types)


def found_indexes(context: AssetContext, recalled: RecalledState, graph: Graph | None) -> list[Footprint]:
    """The indexes that the asset asks for and that were there before any model did. No migration drops those."""
    own, entry = recalled.own, context.entry
    claimed = indexed(mapping for asset in recalled.shared.assets for mapping in asset.applied + asset.retired)
    new = [index for index in indexes_of(entry) if index.footprint not in claimed]
    made_by_format_1 = own in recalled.shared.assets and not own.applied
    if not graph or not context.model.is_file or made_by_format_1:
        return own.found_indexes
    return own.found_indexes + [index.footprint for index in new if indexes.exists(graph, index.definition)]


def _adopted(model: Model, state: LoadState) -> LoadState:
    """Format 1 did not record a model without a `name`. The first such model to come takes that state over."""
    if model.file.name or not model.is_file:
        return state
    return state.updated(assets=[asset.updated(model=asset.model or model.state_name) for asset in state.assets])


def _is_predecessor(asset: AssetState, entry: Entry, own: AssetState | None) -> bool:
    """Whether an asset took labels from the same columns as an entry does, perhaps under the model's earlier name."""
    ours = {(mapping.source, column) for mapping in entry.mappings for column in mapping.label_columns}
    if asset.model is None:
        return bool(ours) and not own and asset.part == entry.part
    return any((old.source, column) in ours for old in asset.applied for column in old.label_columns)


def losses_digest(state: LoadState, end_tokens: list[str]) -> str:
    """What an asset's watermarks are saved with, and must still match to hold."""
    tokens = "".join([state.losses.get(OWN_DELETIONS, ""), *end_tokens])
    return tokens and digest(tokens, 16)
