"""What one asset may trust of the saved load state, and what it saves before and after its data."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from graph_etl.graph.state_format import AppliedMapping, AssetState, LoadState
from graph_etl.load.feed import Feed
from graph_etl.load.layout import Layout
from graph_etl.model.mappings import NodeMapping, RelationshipMapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import sharing_entries
from graph_etl.safe_names import digest

OWN_LOSSES = ""


@dataclass(frozen=True)
class Memory:
    """`shared` is the state of the whole label or type, and `own` the asset's part of it, less what no longer holds.

    `others` has the state of the assets that load the same entities, and `end_losses` the tokens by which the
    labels at a type's ends tell that their deleted nodes took relationships along.
    """

    shared: LoadState
    own: AssetState
    others: dict[Entry, AssetState]
    end_losses: list[str]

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
    shared = _adopted(model, read(entry.state_name))
    if count < shared.count:  # Someone else deleted entities.
        shared = shared.updated(losses=shared.losses | {OWN_LOSSES: uuid.uuid4().hex})
    own = shared.asset(model.state_name, entry.part)
    inherited = {label for asset in shared.assets if _is_predecessor(asset, entry, own) for label in asset.labels}
    if not own:
        # With no record, any partition may have given the entities that are there.
        partitions = model.partitions.keys() if count and model.partitions and model.is_partitioned(entry) else []
        own = AssetState(model=model.state_name, part=entry.part, partitions=partitions)
    has_cursor = any(model.sources[name].cursor for name in entry.sources)
    ends = {each.state_name for label in entry.end_labels for each in model.nodes_with(label) if has_cursor}
    end_losses = [read(name).losses.get(entry.name, "") for name in sorted(ends)]
    marks = own.marks if own.losses == _digest(shared, end_losses) else {}
    others = {}
    for other in sharing_entries(model, entry):
        state = shared if other.state_name == entry.state_name else read(other.state_name)
        if other is not entry and (found := state.asset(model.state_name, other.part)):
            others[other] = found
    return Memory(shared, own.updated(marks=marks, labels=sorted({*own.labels, *inherited})), others, end_losses)


def applied_mapping(feed: Feed, layout: Layout) -> AppliedMapping:
    """A mapping as it is about to be loaded."""
    mapping, names = feed.mapping, [*feed.mapping.key, *feed.fields]
    extras = mapping.labels if isinstance(mapping, NodeMapping) else ()
    ends = (mapping.start, mapping.end) if isinstance(mapping, RelationshipMapping) else ()
    return AppliedMapping(
        source=str(mapping.source),
        key=mapping.key,
        properties=feed.fields,
        types={
            name: str(field.kind)
            for name, field in zip(names, map(layout.named, names), strict=True)
            if field and (mapping.key | feed.fields)[name] in feed.source.filled
        },
        labels=[label.name for label in extras if label.name],
        label_columns=[label.column for label in extras if label.column],
        ends=[(end.label, end.key) for end in ends],
        cardinality=getattr(mapping, "cardinality", None),
        where={
            name: each.model_dump(mode="json", by_alias=True, exclude_none=True) for name, each in mapping.where.items()
        },
        explode=mapping.explode,
        scope=mapping.scope,
        indexes=[list(index) for index in mapping.indexes],
        constraints=[list(mapping.key)] if isinstance(mapping, NodeMapping) else [],
    )


def with_earlier_types(applied: list[AppliedMapping], earlier: list[AppliedMapping]) -> list[AppliedMapping]:
    """The applied mappings, with the types and columns of earlier loads where a slice does not show them."""
    before = {each.model_dump_json(exclude={"types", "properties"}): each for each in earlier}
    merged = []
    for new in applied:
        old = before.get(new.model_dump_json(exclude={"types", "properties"}), new)
        merged.append(new.updated(properties=old.properties | new.properties, types=old.types | new.types))
    return merged


def _adopted(model: Model, state: LoadState) -> LoadState:
    """Format 1 did not record a model without a `name`. The first such model to come takes that state over."""
    if model.file.name or not model.is_file:
        return state
    return state.updated(assets=[each.updated(model=each.model or model.state_name) for each in state.assets])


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
    return any((each.source, column) in ours for each in asset.applied for column in each.label_columns)


def _digest(state: LoadState, end_losses: list[str]) -> str:
    tokens = "".join([state.losses.get(OWN_LOSSES, ""), *end_losses])
    return tokens and digest(tokens, 16)
