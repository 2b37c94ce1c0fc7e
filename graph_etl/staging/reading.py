"""The read step: each mapping of an asset gets its staged rows."""

from collections.abc import Mapping as Lookup
from dataclasses import replace
from itertools import groupby

from graph_etl.graph.state_format import AssetState
from graph_etl.model.faults import Place
from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import UNREADABLE_LENDER, same_entities, sharing_entries
from graph_etl.sources.reader import Spellings
from graph_etl.staging.context import AssetContext
from graph_etl.staging.cursors import slice_after_watermark, state_key
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.offsets import topic_slices
from graph_etl.staging.window import Slice


def read_inputs(
    context: AssetContext, state: AssetState, other_states: Lookup[Entry, AssetState]
) -> list[MappingInput]:
    """An asset's mappings, and those of other assets that give some of the same values, in the order that they win."""
    entries = sharing_entries(context.model, context.entry)
    mappings = {
        place: mapping for entry in entries for place, mapping in zip(entry.places, entry.mappings, strict=True)
    }
    own = {place: _own_input(context, place, mappings[place], state) for place in context.entry.places}
    borrowed = {
        place: _borrowed_input(context, place, mappings[place], other_state, list(own.values()))
        for entry, other_state in other_states.items()
        for place in entry.places
    }
    runs = groupby(mappings, lambda place: mappings[place].source)
    tiers = [(place, tier) for tier, (_, places) in enumerate(runs) for place in places]
    found = ((own.get(place) or borrowed.get(place), number, tier) for number, (place, tier) in enumerate(tiers))
    return [
        replace(input, number=number, tier=tier, latest_ranks=_latest_ranks(entries, input))
        for input, number, tier in found
        if input
    ]


def _latest_ranks(entries: list[Entry], input: MappingInput) -> tuple[bool, ...]:
    """Taken from the model alone, so that the winner does not depend on which assets have been loaded."""
    earlier = entries[: 1 + next(number for number, entry in enumerate(entries) if input.place in entry.places)]
    assets = ([other for other in entry.mappings if same_entities(other, input.mapping)] for entry in earlier)
    return tuple(all(other.on_conflict.latest for other in mappings) for mappings in assets if mappings)


def next_spellings(context: AssetContext) -> dict[str, Spellings]:
    """How the columns of the sliced sources were read, to be saved so that later slices are read the same way."""
    return {
        state_key(context.model, input.mapping): (input.earlier_spellings if input.source.is_partial else {})
        | input.source.spellings
        for input in context.own_inputs
        if input.source.settings.is_sliced
    }


def _own_input(context: AssetContext, place: Place, mapping: Mapping, state: AssetState) -> MappingInput:
    model, window, name, source = context.model, context.window, str(mapping.source), context.model.source_of(mapping)
    chosen = Slice(tuple(window.keys(source.partition)) if source.partition else ())
    is_backfill = bool(source.partition and window.partitions is not None)
    rows = chosen if window.full or is_backfill else slice_after_watermark(model, mapping, state, chosen)
    if source.kafka:
        chosen, rows = topic_slices(model, mapping, state, full=window.full)
    earlier = state.spellings.get(state_key(model, mapping), {}) if source.is_sliced else {}
    input = MappingInput(
        model,
        place,
        mapping,
        context.sources.staged(name, rows, context.progress, earlier),
        slice=rows,
        loaded_partitions=tuple(state.partitions),
        earlier_columns=tuple(state.columns.get(name, ())),
        earlier_spellings=earlier,
    )
    if not _contradicts(input.source.spellings, earlier):
        return input
    # The rows that were loaded before may now read differently, so all of them are read again.
    staged = context.sources.staged(name, chosen.with_partitions(source, state.partitions), context.progress)
    return replace(input, source=staged, slice=chosen, picks_all=_contradicts(staged.spellings, earlier))


def _contradicts(found: Spellings, earlier: Spellings) -> bool:
    pairs = (pair for column in found.keys() & earlier for pair in zip(found[column], earlier[column], strict=True))
    # Whole numbers in a column of floats make it `decimal`, which is stored as floats too.
    return any(new and old and new.replace("decimal", "float") != old.replace("decimal", "float") for new, old in pairs)


def _borrowed_input(
    context: AssetContext, place: Place, mapping: Mapping, state: AssetState, own: list[MappingInput]
) -> MappingInput | None:
    """Another asset's mapping, if that has been loaded and gives a property or label that `own` gives too."""
    model, name, source = context.model, str(mapping.source), context.model.source_of(mapping)
    own = [input for input in own if same_entities(input.mapping, mapping)]
    given = frozenset([*mapping.fields(state.columns.get(name, ())), *mapping.scope])
    shared = given.intersection(field for input in own for field in (*input.fields, *input.constants))
    loaded = Slice().with_partitions(source, state.partitions)
    is_loaded = state.applied and (loaded.partitions or not source.partition)
    if not is_loaded or not (shared or _may_share_labels(model, mapping, own)):
        return None
    if any(model.sources[read].asset and read not in context.sources.upstream for read in model.with_upstream([name])):
        raise model.error(place, UNREADABLE_LENDER)
    staged = context.sources.staged(name, loaded if source.is_split else Slice.all_of(source), context.progress)
    return MappingInput(model, place, mapping, staged, loaded_partitions=loaded.partitions, borrowed=shared)


def _may_share_labels(model: Model, mapping: Mapping, own: list[MappingInput]) -> bool:
    """A label from a column is taken off the nodes whose rows lack it, unless another mapping gives it."""
    has_label_columns = any(input.mapping.label_columns for input in own)
    return has_label_columns and bool(mapping.label_columns or set(mapping.fixed_labels) - set(model.file.nodes))
