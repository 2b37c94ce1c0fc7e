"""The one rule for slices: a slice only picks entities, and all the rows of those entities decide their values.

A row outside the slice has no `part`, so it is not counted. It takes part in the decision unless its partition has
never been loaded. A file is read whole anyway. A database, or a path for each partition, gives only the slice at
first, and is read again where other rows could change the result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from graph_etl.graph.entities import Field
from graph_etl.graph.values import INTEGER, STRING
from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.mapped import Mapped
from graph_etl.load.source_cache import SourceCache
from graph_etl.load.window import Slice
from graph_etl.load.workspace import Workspace
from graph_etl.model.columns import Column
from graph_etl.sources.reader import Bounds

MOST_ASKED_KEYS = 20_000  # For more keys than these, a database is read whole.


@dataclass(frozen=True)
class Picks:
    """The entities that some mappings' slices pick: a relation of `fields`, or None for all entities.

    `columns` has, for each mapping, the source's columns that those fields come from.
    """

    rows: str | None
    fields: Sequence[Field]
    columns: dict[Feed, list[str]]


def pick(workspace: Workspace, mapped: list[Mapped], fields: Sequence[Field], columns: list[list[str]]) -> Picks:
    """The entities that have a row in a slice. With no `fields` to tell them by, all entities."""
    feeds, rows = [each.feed for each in mapped], None
    if fields and any(feed.is_slice for feed in feeds) and not any(feed.picks_all for feed in feeds):
        selected = sql.listed(field.column for field in fields)
        in_slices = sql.union(f"SELECT {selected} FROM {each.rows} WHERE part IS NOT NULL" for each in mapped)
        rows = workspace.table("picks", f"SELECT DISTINCT * FROM {in_slices}")
    return Picks(rows, fields, dict(zip(feeds, columns, strict=True)))


def deciding_rows(workspace: Workspace, mapped: Mapped, picks: Picks) -> str:
    """A mapping's rows in the slice, and its other rows of the picked entities."""
    feed = mapped.feed
    if not feed.is_slice:
        return mapped.rows
    is_loaded = feed.in_partitions_sql((*feed.slice.partitions, *feed.loaded_partitions))
    others = f"(FROM {mapped.rows} WHERE part IS NULL AND {is_loaded})"
    if picks.rows:
        others += f" SEMI JOIN {picks.rows} USING ({sql.listed(field.column for field in picks.fields)})"
    return workspace.table("deciding", f"FROM {mapped.rows} WHERE part IS NOT NULL UNION ALL BY NAME FROM {others}")


def with_other_rows(sources: SourceCache, picks: Picks, partitions: Iterable[str]) -> dict[Feed, Feed]:
    """The feeds that lack rows of the picked entities, each with a feed that has them.

    Those rows lie before a cursor's mark, or in these `partitions`.
    """
    found: dict[Feed, Feed] = {}
    if _are_only_rows(picks) or (picks.rows and not sources.workspace.count(picks.rows)):
        return found
    for feed in (feed for feed in picks.columns if feed.source.is_partial and feed.lent is None):
        rows = Slice(feed.slice.partitions).with_partitions(feed.settings, partitions)
        if rows != feed.slice:
            keys = _keys_to_ask_for(sources.workspace, picks, feed) if feed.settings.database_name else None
            found[feed] = read_again(sources, feed, replace(rows, keys=keys))
    return found


def read_again(sources: SourceCache, feed: Feed, rows: Slice) -> Feed:
    """The same slice of a mapping, among more of its source's rows."""
    staged = sources.staged(str(feed.mapping.source), rows, {**feed.source.request.spellings, **feed.source.spellings})
    return replace(feed, source=staged, first_read=feed.source)


def _are_only_rows(picks: Picks) -> bool:
    """Whether a table's primary key shows that each entity has one row."""
    (feed, columns), *others = (each for each in picks.columns.items() if each[0].lent is None)
    if not picks.rows or any((other.source, theirs) != (feed.source, columns) for other, theirs in others):
        return False
    intact = {
        column
        for field, column in zip(picks.fields, columns, strict=True)
        if _is_intact(feed, column, field)
        and not feed.settings.columns.get(column, Column()).given("type", "trim", "case")
    }
    return bool(feed.source.primary_key) and feed.source.primary_key <= intact


def _is_intact(feed: Feed, column: str, field: Field) -> bool:
    """Whether different values of a column stay different in a key."""
    return column != feed.mapping.explode and feed.kind(column) in (field.kind, INTEGER)


def _keys_to_ask_for(workspace: Workspace, picks: Picks, feed: Feed) -> Bounds | None:
    for field, column in zip(picks.fields, picks.columns[feed], strict=True):
        if picks.rows and field.kind in (INTEGER, STRING) and _is_intact(feed, column, field):
            distinct = f"SELECT DISTINCT {field.column} FROM {picks.rows} ORDER BY 1 LIMIT {MOST_ASKED_KEYS + 1}"
            values = [str(value) for (value,) in workspace.rows(distinct) if value is not None]
            if 0 < len(values) <= MOST_ASKED_KEYS:
                return Bounds(column, values=tuple(values))
    return None
