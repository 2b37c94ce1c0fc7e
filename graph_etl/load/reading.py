"""Gives each mapping of an asset its staged rows."""

from collections.abc import Mapping as Lookup
from dataclasses import replace
from itertools import groupby

from graph_etl.graph.state_format import AssetState
from graph_etl.load.cursors import mark_name, slice_after_mark
from graph_etl.load.feed import Feed
from graph_etl.load.source_cache import SourceCache
from graph_etl.load.window import Slice, Window
from graph_etl.model.faults import Place
from graph_etl.model.mappings import Mapping, NodeMapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import UNREADABLE_LENDER, same_entities, sharing_entries
from graph_etl.sources.reader import Spellings


def read_feeds(
    sources: SourceCache, entry: Entry, window: Window, state: AssetState, others: Lookup[Entry, AssetState]
) -> list[Feed]:
    """An asset's mappings, and those of `others` that give some of the same values, in the order in which they win."""
    model = sources.model
    placed = [
        (each, *pair) for each in sharing_entries(model, entry) for pair in zip(each.places, each.mappings, strict=True)
    ]
    runs = groupby(placed, lambda each: each[2].source)
    tiers = [tier for tier, (_, run) in enumerate(runs) for _ in run]
    own = {
        number: _own_feed(sources, place, mapping, window, state)
        for number, (owner, place, mapping) in enumerate(placed)
        if owner is entry
    }
    lent = {
        number: feed
        for number, (owner, place, mapping) in enumerate(placed)
        if owner in others and (feed := _lent_feed(sources, place, mapping, others[owner], list(own.values())))
    }
    return [replace(feed, number=number, tier=tiers[number]) for number, feed in sorted((own | lent).items())]


def next_spellings(model: Model, feeds: list[Feed], state: AssetState) -> dict[str, Spellings]:
    """How the columns of the sliced sources were read, for later slices to be read the same way."""
    found = {}
    for feed in (feed for feed in feeds if feed.settings.is_sliced and feed.lent is None):
        name = mark_name(model, feed.mapping)
        found[name] = {**(state.spellings.get(name, {}) if feed.source.is_partial else {}), **feed.source.spellings}
    return found


def _own_feed(sources: SourceCache, place: Place, mapping: Mapping, window: Window, state: AssetState) -> Feed:
    model, name = sources.model, str(mapping.source)
    source = model.source_of(mapping)
    chosen = Slice(tuple(window.keys(source.partition)) if source.partition else ())
    is_backfill = bool(source.partition and window.partitions is not None)
    rows = chosen if window.full or is_backfill else slice_after_mark(model, mapping, state, chosen)
    settled = state.spellings.get(mark_name(model, mapping), {}) if source.is_sliced else {}
    feed = Feed(
        0,
        place,
        mapping,
        sources.staged(name, rows, settled),
        slice=rows,
        loaded_partitions=tuple(state.partitions),
        earlier_columns=tuple(state.columns.get(name, ())),
    )
    if not _contradicts(feed.source.spellings, settled):
        return feed
    # The rows that were loaded before now read differently, so all of them are loaded again.
    staged = sources.staged(name, chosen.with_partitions(source, state.partitions))
    return replace(feed, source=staged, slice=chosen, picks_all=_contradicts(staged.spellings, settled))


def _contradicts(found: Spellings, settled: Spellings) -> bool:
    pairs = (
        pair for column in found.keys() & settled.keys() for pair in zip(found[column], settled[column], strict=True)
    )
    return any(new and old and new != old for new, old in pairs)


def _lent_feed(sources: SourceCache, place: Place, mapping: Mapping, state: AssetState, own: list[Feed]) -> Feed | None:
    """Another asset's mapping, if it has been loaded and gives a property or label that these feeds give too."""
    model, name = sources.model, str(mapping.source)
    source, own = model.source_of(mapping), [feed for feed in own if same_entities(feed.mapping, mapping)]
    given = {*mapping.fields(state.columns.get(name, ())), *mapping.scope}
    shared = frozenset(given.intersection(each for feed in own for each in (*feed.fields, *feed.stamps)))
    if not state.applied or not (shared or _may_share_labels(model, mapping, own)):
        return None
    if source.asset and name not in sources.upstream:
        raise model.error(place, UNREADABLE_LENDER)
    rows = Slice().with_partitions(source, state.partitions)
    if source.partition and not rows.partitions:
        return None
    staged = sources.staged(name, rows if source.is_split else Slice.all_of(source))
    return Feed(0, place, mapping, staged, loaded_partitions=rows.partitions, lent=shared)


def _may_share_labels(model: Model, mapping: Mapping, own: list[Feed]) -> bool:
    """A label from a column is taken off the nodes whose rows lack it, unless another mapping gives it."""
    ours = (label for feed in own if isinstance(feed.mapping, NodeMapping) for label in feed.mapping.labels)
    theirs = mapping.labels if isinstance(mapping, NodeMapping) else ()
    return any(label.column for label in ours) and any(label.name not in model.file.nodes for label in theirs)
