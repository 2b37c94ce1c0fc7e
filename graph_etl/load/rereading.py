"""Decides from a first comparison whether the rows that were not read could change its result."""

from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.job import Changes, Job
from graph_etl.load.picking import read_again, with_other_rows
from graph_etl.load.source_cache import SourceCache
from graph_etl.load.window import Slice


def completed_feeds(sources: SourceCache, job: Job, changes: list[Changes]) -> list[Feed]:
    """The job's feeds, each replaced by one with more rows where the comparison needs those."""
    partial = [feed for feed in job.own_feeds if feed.source.is_partial]
    found: dict[Feed, Feed] = {}
    for each in changes if partial else ():
        feeds = each.difference.layout.own
        if each.difference.sizes.get("deleted") and any(_may_find_missing(feed) for feed in feeds):
            # Any partition may hold a key that these have lost, even one that was never loaded.
            found = {feed: read_again(sources, feed, Slice.all_of(feed.settings)) for feed in partial}
            break
        if each.difference.layout.values or _can_remove(each):
            found = with_other_rows(sources, each.picks, _competing_partitions(job, each)) | found
    return [found.get(feed, feed) for feed in job.feeds]


def _may_find_missing(feed: Feed) -> bool:
    return feed.mapping.deletes_missing and feed.since is None


def _can_remove(changes: Changes) -> bool:
    """Whether one row can undo the entity that another row makes."""
    return changes.is_to_one or any(feed.mapping.deleted_when for feed in changes.difference.layout.own)


def _competing_partitions(job: Job, changes: Changes) -> tuple[str, ...]:
    """The loaded partitions that may hold a winning row. To read none of them keeps a daily run short."""
    scheme, difference, can_remove = job.model.partitions, changes.difference, _can_remove(changes)
    if not scheme:
        return ()
    layout, feeds = difference.layout, [feed for feed in changes.picks.columns if feed.lent is None]
    is_shared = any(len(set(owners) & set(feeds)) > 1 for owners in layout.owners.values())
    later_always_wins = (
        changes.picks.rows is not None
        and not any(feed.mapping.on_conflict.latest for feed in feeds)
        and (len(feeds) == 1 or not (is_shared or can_remove))
    )
    if later_always_wins:
        is_open = any(difference.sizes.values()) if can_remove else difference.sizes["updated"] > 0
    else:
        is_open = can_remove or _may_be_outranked(job, changes)
    if not is_open and not job.ledger.problems:
        return ()
    return job.window.outranking(scheme, job.state.partitions, any_age=not later_always_wins)


def _may_be_outranked(job: Job, changes: Changes) -> bool:
    """Only an entity that the graph has can have rows in a loaded partition. A stored `latest` tells more."""
    difference, (feed, *others) = changes.difference, changes.difference.layout.feeds
    stored = None if others else difference.layout.named(feed.stored_as(feed.mapping.on_conflict.latest))
    if not stored:
        return difference.matched > 0
    new, old = (sql.ordered(f"{side}.{stored.column}", stored.kind) for side in "wc")
    with_old = f"{difference.updated} w JOIN {difference.current} c USING (id)"
    return job.workspace.count(f"{with_old} WHERE NOT coalesce({new} > {old}, false)") > 0
