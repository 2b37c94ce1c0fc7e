"""Which entities the source no longer has, and whether they may go."""

from collections.abc import Callable

from graph_etl.load import sql
from graph_etl.load.compare import Difference
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed, Layout
from graph_etl.load.ledger import SHOWN_ROWS
from graph_etl.load.mapped import INVALID
from graph_etl.load.wanted import Wanted
from graph_etl.load.window import NO_PARTITION, numbers
from graph_etl.model.parts import allowed


def needs_whole_graph(layout: Layout) -> bool:
    """Whether entities that the rows do not mention have to be looked at."""
    return any(feed.since is None and (feed.mapping.deletes_missing or feed.mapping.scope) for feed in layout.feeds)


def settle_rest(job: Job, wanted: Wanted, difference: Difference, rest: str, named: Callable[[str], str]) -> None:
    """Of the `rest` of the graph's entities, delete those that are missing or marked, and count the others."""
    layout, ledger, by, doomed = wanted.layout, job.ledger, sql.listed(wanted.identity), []
    deleters = [feed for feed in layout.feeds if feed.mapping.deletes_missing]
    if deleters and not _was_read_whole(job, wanted):
        deleters = []
    missing = sql.some(_in_scope(job, layout, feed) for feed in deleters)
    absent = f"(FROM {rest} ANTI JOIN {wanted.seen} USING ({by}))"
    if difference.has_more and deleters:
        doomed.append(f"SELECT *, {_part(layout, deleters[0])} AS part FROM {absent} WHERE {missing}")
    if job.sees_everything and not difference.is_whole:
        unread = job.holdings.count(wanted.entities) - job.workspace.count(difference.current)
        ledger.add(NO_PARTITION, "only_in_graph", unread)
    if job.sees_everything and difference.has_more:
        own = sql.some(_in_scope(job, layout, feed, by_partition=False) for feed in layout.feeds)
        ledger.add(NO_PARTITION, "only_in_graph", job.workspace.count(f"{absent} WHERE {own} AND NOT {missing}"))
    if markers := [feed for feed in layout.feeds if feed.mapping.deleted_when]:
        ledger.tally(wanted.tombstones, "filtered", out_of="duplicates")
        marked = f"(SELECT c.*, part FROM {rest} c JOIN {wanted.tombstones} USING ({by}) WHERE part IS NOT NULL)"
        own = sql.some(_in_scope(job, layout, feed, by_partition=False) for feed in markers)
        doomed.append(f"FROM {marked} WHERE {own}")
    if doomed:
        difference.deleted = job.workspace.table("doomed", " UNION ALL BY NAME ".join(doomed))
        difference.sizes["deleted"] = ledger.tally(difference.deleted, "deleted")
        _check_limit(job, difference, deleters + markers, named)


def _was_read_whole(job: Job, wanted: Wanted) -> bool:
    """Only a whole read shows what is missing. Where it was not whole, a warning says why."""
    unreadable = f"status = {INVALID} AND part IS NOT NULL AND {sql.some(f'{c} IS NULL' for c in wanted.key_columns)}"
    for each in wanted.mapped:
        source = each.feed.source.request.source
        if each.feed.since is not None:
            why = "was read from its cursor on; `--full` reads all of it"
        elif not each.read and not (source.partition and not source.is_split):
            why = "is empty"
        elif each.invalid and job.workspace.count(f"{each.rows} WHERE {unreadable}"):
            why = "has a refused row whose key cannot be read"
        else:
            continue
        job.ledger.outcome.warnings.append(f"Nothing counts as missing, because {each.feed.mapping.source} {why}.")
        return False
    return True


def _check_limit(job: Job, difference: Difference, deleters: list[Feed], named: Callable[[str], str]) -> None:
    if not (doomed := difference.sizes["deleted"]):
        return
    in_scope = job.holdings.count(difference.entities)
    if needs_whole_graph(difference.layout):
        scopes = (
            _in_scope(job, difference.layout, feed, by_partition=feed.mapping.deletes_missing) for feed in deleters
        )
        in_scope = job.workspace.count(f"{difference.current} WHERE {sql.some(scopes)}")
    limit = min((feed.mapping.max_delete for feed in deleters), key=lambda amount: allowed(amount, in_scope))
    if doomed > allowed(limit, in_scope):
        some = job.workspace.rows(
            f"SELECT entity FROM {named(f'(FROM {difference.deleted} LIMIT {SHOWN_ROWS})')} ORDER BY 1"
        )
        job.ledger.problems.append(
            f"This load would delete {doomed:,} of {in_scope:,} {difference.entities}, more than `max_delete` "
            f"({limit}) allows. Among them: {'; '.join(entity for (entity,) in some)}.\n"
            f"If the source is right, allow it with `max_delete: {doomed}` on the mapping."
        )


def _part(layout: Layout, feed: Feed) -> str:
    """The number of the partition that an entity of the graph is in."""
    partition = feed.source.request.source.partition
    stored = layout.named(feed.stored_as(partition.column)) if partition else None
    if not partition or not stored:
        return str(NO_PARTITION)
    return sql.partition_number(stored.column, stored.kind, partition)


def _in_scope(job: Job, layout: Layout, feed: Feed, *, by_partition: bool = True) -> str:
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
        keys = set(job.window.keys(partition)).intersection(*(each.source.partitions for each in layout.feeds))
        tests.append(sql.among(_part(layout, feed), numbers(partition, list(keys))))
        if feed.source.request.source.is_split:  # An empty file is an empty source.
            tests.append(f"{_part(layout, feed)} IN (SELECT turn FROM {feed.source.rows})")
    return f"coalesce({sql.every(tests)}, false)"
