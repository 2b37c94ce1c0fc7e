"""What one asset may trust of the saved load state."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.model.mappings import NodeMapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import sharing_entries
from graph_etl.safe_names import digest

OWN_LOSSES = ""  # The name in `LoadState.losses` of the label's or type's own entities.


@dataclass(frozen=True)
class Memory:
    """One asset's view of the load state."""

    saved: LoadState  # The state of the whole label or type, as it was read.
    shared: LoadState  # The same, migrated, and with a new loss if someone else has deleted entities.
    own: AssetState  # The asset's part of that, less the watermarks that no longer hold.
    others: dict[Entry, AssetState]  # The state of the other assets that load the same entities.
    end_losses: list[str]  # For a type: the tokens of its relationships that went with deleted nodes.

    def claimed(self, own: AssetState, losses: Iterable[str]) -> LoadState:
        """The state to save before the data. `losses` names what is about to be deleted, as `LoadState` does."""
        tokens = {name: uuid.uuid4().hex for name in losses}
        return self.shared.with_asset(own).updated(losses=self.shared.losses | tokens)

    def finished(self, claimed: LoadState, own: AssetState, count: int) -> LoadState:
        """The state to save after the data, which left `count` entities."""
        state = claimed.with_asset(own.updated(losses=_digest(claimed, self.end_losses) if own.marks else ""))
        return state.updated(count=count if any(asset.marks for asset in state.assets) else 0)


def recall(model: Model, entry: Entry, read: Callable[[str], LoadState], count: int) -> Memory:
    """An asset's memory, given what reads the state of a label or type, and how many entities there are now."""
    shared = _adopted(model, saved := read(entry.state_name))
    if count < shared.count:  # Someone else deleted entities.
        shared = shared.updated(losses=shared.losses | {OWN_LOSSES: uuid.uuid4().hex})
    own = shared.asset(model.state_name, entry.part)
    inherited = {label for asset in shared.assets if _is_predecessor(asset, entry, own) for label in asset.labels}
    if not own:
        # With no record, any partition may have given the entities that are there.
        partitions = model.partitions.keys() if count and model.partitions and model.is_partitioned(entry) else []
        own = AssetState(model=model.state_name, part=entry.part, partitions=partitions)
    has_cursor = any(model.sources[name].cursor for name in entry.sources)
    ends = {end.state_name for label in entry.end_labels for end in model.nodes_with(label) if has_cursor}
    end_losses = [read(name).losses.get(entry.name, "") for name in sorted(ends)]
    marks = own.marks if own.losses == _digest(shared, end_losses) else {}
    others = {}
    for other in sharing_entries(model, entry):
        state = shared if other.state_name == entry.state_name else read(other.state_name)
        if other is not entry and (found := state.asset(model.state_name, other.part)):
            others[other] = found
    return Memory(saved, shared, own.updated(marks=marks, labels=sorted({*own.labels, *inherited})), others, end_losses)


def _adopted(model: Model, state: LoadState) -> LoadState:
    """Format 1 did not record a model without a `name`. The first such model to come takes that state over."""
    if model.file.name or not model.is_file:
        return state
    return state.updated(assets=[asset.updated(model=asset.model or model.state_name) for asset in state.assets])


def _is_predecessor(asset: AssetState, entry: Entry, own: AssetState | None) -> bool:
    """Whether an asset took labels from the same columns as an entry does, perhaps under the model's earlier name."""
    ours = {
        (mapping.source, label.column)
        for mapping in entry.mappings
        if isinstance(mapping, NodeMapping)
        for label in mapping.labels
        if label.column
    }
    if asset.model is None:
        return bool(ours) and not own and asset.part == entry.part
    return any((old.source, column) in ours for old in asset.applied for column in old.label_columns)


def _digest(state: LoadState, end_losses: list[str]) -> str:
    tokens = "".join([state.losses.get(OWN_LOSSES, ""), *end_losses])
    return tokens and digest(tokens, 16)
