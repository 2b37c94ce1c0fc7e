"""Which entities the source no longer has, and whether they may go."""

from collections.abc import Callable
from dataclasses import replace

from graph_etl.graph.entities import Entities
from graph_etl.load import sql
from graph_etl.load.compare import Difference
from graph_etl.load.feed import Feed
from graph_etl.load.job import Job
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import SHOWN_ROWS
from graph_etl.load.mapped import INVALID
from graph_etl.load.wanted import Wanted
from graph_etl.load.window import NO_PARTITION, numbers
from graph_etl.model.parts import allowed


def needs_whole_graph(layout: Layout) -> bool:
    """Whether entities that the rows do not mention have to be looked at."""
    return any(feed.since is None and (feed.mapping.deletes_missing or feed.mapping.scope) for feed in layout.own)


def with_lost_values(job: Job, wanted: Wanted) -> Wanted:
    """Under `delete: missing`, a mapping that has lost an entity which others still give takes its values off it."""
    layout, live = wanted.layout, wanted.live
    if len(layout.own) == 1 or not job.sees_everything:
        return wanted
    for feed, mentioned in zip(layout.own, wanted.mentioned, strict=True):
        fields = [
            each.column for each in layout.values if layout.is_partial(each) and feed in layout.owners[each.column]
        ]
        # A partition whose file is absent has lost nothing, and with a scope the values may be another's.
        is_sure = (
            feed.mapping.deletes_missing and not feed.mapping.scope and feed.partitions == list(feed.slice.partitions)
        )
        if fields and is_sure and not _why_not_whole(job, wanted):
            touches = sql.listed(f"touches_{column} OR is_held IS NULL AS touches_{column}" for column in fields)
            held = f"(SELECT DISTINCT *, true AS is_held FROM ({mentioned}))"
            joined = f"{live} LEFT JOIN {held} USING ({sql.listed(wanted.identity)})"
            live = f"(SELECT * EXCLUDE (is_held) REPLACE ({touches}) FROM {joined})"
    return replace(wanted, live=live)


def settle_rest(job: Job, wanted: Wanted, difference: Difference, rest: str, named: Callable[[str], str]) -> None:
    """Of the `rest` of the graph's entities, delete those that are missing or marked, and count the others."""
    layout, ledger, by, doomed = wanted.layout, job.ledger, sql.listed(wanted.identity), []
    deleters = [feed for feed in layout.own if feed.mapping.deletes_missing]
    if deleters and (cause := _why_not_whole(job, wanted)):
        ledger.outcome.warnings.append(f"Nothing counts as missing, because {cause}.")
        deleters = []
    missing = sql.some(in_scope_sql(job, layout, feed) for feed in deleters)
    absent = f"(FROM {rest} ANTI JOIN {sql.union(wanted.mentioned)} USING ({by}))"
    if difference.has_more and deleters:
        doomed.append(f"SELECT *, {_part(layout, deleters[0])} AS part FROM {absent} WHERE {missing}")
    if job.sees_everything and not difference.is_whole:
        unread = job.holdings.count(wanted.entities) - job.workspace.count(difference.current)
        ledger.add(NO_PARTITION, "only_in_graph", unread)
    if job.sees_everything and difference.has_more:
        own = sql.some(in_scope_sql(job, layout, feed, by_partition=False) for feed in layout.own)
        ledger.add(NO_PARTITION, "only_in_graph", job.workspace.count(f"{absent} WHERE {own} AND NOT {missing}"))
    if markers := [feed for feed in layout.own if feed.mapping.deleted_when]:
        ledger.tally(wanted.tombstones, "filtered")
        marked = (
            f"(SELECT c.*, coalesce(part, {NO_PARTITION}) AS part FROM {rest} c JOIN {wanted.tombstones} USING ({by}))"
        )
        own = sql.some(in_scope_sql(job, layout, feed, by_partition=False) for feed in markers)
        doomed.append(f"FROM {marked} WHERE {own}")
    if doomed:
        difference.deleted = job.workspace.table("doomed", " UNION ALL BY NAME ".join(doomed))
        difference.sizes["deleted"] = ledger.tally(difference.deleted, "deleted")
        _check_limit(job, difference, deleters + markers, named)


def _why_not_whole(job: Job, wanted: Wanted) -> str | None:
    """Only a whole read shows what is missing. Gives the reason if this one was not."""
    unreadable = f"status = {INVALID} AND part IS NOT NULL AND {sql.some(f'{c} IS NULL' for c in wanted.key_columns)}"
    for each in (each for each in wanted.mapped if each.feed.lent is None):
        feed = each.feed
        if feed.since is not None:
            return f"{feed.mapping.source} was read from its cursor on; `--full` reads all of it"
        if not each.read and not _has_other_partitions(job, feed):
            return f"{feed.mapping.source} is empty"
        if each.invalid and job.workspace.count(f"{each.rows} WHERE {unreadable}"):
            return f"{feed.mapping.source} has a refused row whose key cannot be read"
    return None


def _has_other_partitions(job: Job, feed: Feed) -> bool:
    """A column's partition may rightly be empty. A database that gave only that is read whole before a delete."""
    if not feed.settings.partition or feed.settings.is_split:
        return False
    return feed.source.is_partial or job.workspace.count(feed.source.rows) > 0


def _check_limit(job: Job, difference: Difference, deleters: list[Feed], named: Callable[[str], str]) -> None:
    if difference.sizes["deleted"]:
        in_scope = count_in_scope(job, difference, deleters)
        limit = min((feed.mapping.max_delete for feed in deleters), key=lambda amount: allowed(amount, in_scope))
        refuse_above(job, difference.entities, named, difference.deleted, in_scope, limit)


def count_in_scope(job: Job, difference: Difference, feeds: list[Feed]) -> int:
    """How many entities a share in `max_delete` is taken of."""
    if not needs_whole_graph(difference.layout):
        return job.holdings.count(difference.entities)
    scopes = (in_scope_sql(job, difference.layout, feed, by_partition=feed.mapping.deletes_missing) for feed in feeds)
    return job.workspace.count(f"{difference.current} WHERE {sql.some(scopes)}")


def refuse_above(
    job: Job, entities: Entities, named: Callable[[str], str], doomed: str, in_scope: int, limit: str
) -> None:
    """Make it a problem if more entities are doomed than a `max_delete` allows."""
    if (number := job.workspace.count(doomed)) > allowed(limit, in_scope):
        some = job.workspace.rows(f"SELECT entity FROM {named(f'(FROM {doomed} LIMIT {SHOWN_ROWS})')} ORDER BY 1")
        job.ledger.problems.append(
            f"This load would delete {number:,} of {in_scope:,} {entities}, more than `max_delete` "
            f"({limit}) allows. Among them: {'; '.join(entity for (entity,) in some)}.\n"
            f"If the source is right, allow it with `max_delete: {number}` on the mapping."
        )


def _part(layout: Layout, feed: Feed) -> str:
    """The number of the partition that an entity of the graph is in."""
    partition = feed.source.request.source.partition
    stored = layout.named(feed.stored_as(partition.column)) if partition else None
    if not partition or not stored:
        return str(NO_PARTITION)
    return sql.partition_number(stored.column, stored.kind, partition)


def in_scope_sql(job: Job, layout: Layout, feed: Feed, *, by_partition: bool = True) -> str:
    """Whether an entity of the graph is a mapping's own; never NULL. One without a key is nobody's."""
    tests = [f"{each.column} IS NOT NULL" for each in layout.key]
    for name, text in feed.mapping.scope.items():
        stored = layout.named(name)
        assert stored
        try:
            tests.append(f"{sql.ordered(stored.column, stored.kind)} = {sql.ordered_literal(text, stored.kind)}")
        except ValueError as error:
            raise job.model.error((*feed.place, "scope", name), str(error)) from None
    if by_partition and (partition := feed.source.request.source.partition):
        keys = set(feed.partitions).intersection(*(each.partitions for each in layout.own))
        tests.append(sql.among(_part(layout, feed), numbers(partition, keys)))
        if feed.source.request.source.is_split:  # An empty file is an empty source.
            tests.append(f"{_part(layout, feed)} IN (SELECT turn FROM {feed.source.rows})")
    return f"coalesce({sql.every(tests)}, false)"
