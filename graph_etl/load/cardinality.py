"""To-one relationships: one neighbour for each node, which replaces an earlier one."""

from collections.abc import Iterator
from dataclasses import dataclass

from graph_etl.graph import read
from graph_etl.graph.entities import Relationships
from graph_etl.load import sql
from graph_etl.load.collapse import BOOKKEEPING, Disagreement, collapse
from graph_etl.load.compare import Difference
from graph_etl.load.deletes import count_in_scope, in_scope_sql, refuse_above
from graph_etl.load.job import Job
from graph_etl.load.ledger import SHOWN_ROWS, plural
from graph_etl.load.mapped import ACCEPTED, NO_REFERENCE
from graph_etl.load.pairs import Pair
from graph_etl.load.repeats import may_repeat
from graph_etl.load.window import NO_PARTITION
from graph_etl.model.parts import allowed
from graph_etl.model.sharing import sharing_entries

FREE_REMOVALS = 100  # Without `max_delete`, so many references may always become empty, or else a tenth.
_OTHER = {"a": "b", "b": "a"}


@dataclass(frozen=True)
class Claims:
    """What rows say of to-one nodes.

    `live` has each pair's wanted relationships. `neighbours` has, for each single side, a relation of `a` and `b`
    with a row for each node there that the rows decide, whose other side is NULL if it has no neighbour.
    """

    live: dict[Pair, str]
    neighbours: dict[str, str]


def settle_claims(job: Job, wanted: dict[Pair, str], resolved: list[str]) -> Claims:
    """Keep those of a group's wanted relationships that lead to a node's one neighbour. The others are duplicates."""
    workspace, live, neighbours = job.workspace, dict(wanted), {}
    (first, *others), feeds = (
        wanted,
        sorted((feed for pair in wanted for feed in pair.layout.own), key=lambda feed: feed.number),
    )
    # The `latest` columns of different mappings may have different types.
    has_latest = all(feed.mapping.on_conflict.latest for feed in feeds)
    columns = BOOKKEEPING if has_latest else BOOKKEEPING.replace("latest", "NULL::BOOLEAN AS latest")
    for name in first.single:
        side, other = first.sides[name], first.sides[_OTHER[name]]
        labels = " or ".join(dict.fromkeys(pair.sides[other.name].label for pair in wanted))
        told = Disagreement(
            f"a {side.label} has several {labels} nodes, against its `cardinality`",
            "Correct the rows, change `cardinality`, or set `on_conflict`: first, last or {latest: column}.",
            side.shown_by_id(*(pair.sides[name] for pair in others)),
            {other.name: other.shown_by_id(*(pair.sides[other.name] for pair in others))},
        )
        rows = [f"SELECT {columns}, a, b FROM {each}" for each in live.values()]
        empty = _empty_references(resolved, name, columns, len(feeds), len({feed.mapping.source for feed in feeds}))
        claims = sql.union([*rows, empty])
        # A primary key allows each mapping one neighbour, so one row may give a node several.
        if not (first.is_implied and others) and may_repeat(workspace, claims, name):
            claims = collapse(job.ledger, feeds, claims, [name], told)
            for pair, candidates in live.items():
                job.ledger.tally(f"{candidates} ANTI JOIN {claims} USING (a, b)", "duplicates")
                live[pair] = workspace.table("single", f"FROM {candidates} SEMI JOIN {claims} USING (a, b)")
        neighbours[name] = f"(SELECT part, a, b FROM {claims})"
    return Claims(live, neighbours)


def stale_relationships(job: Job, pair: Pair, claims: Claims, current: str) -> str | None:
    """A table of a pair's relationships in scope whose to-one reference has changed, if there are any.

    `is_replaced` says whether their node gets another neighbour.
    """
    if not pair.single:
        return None
    wanted = sql.union(f"SELECT a, b FROM {each}" for each in claims.live.values())
    unwanted = f"(FROM (FROM {current} WHERE {_is_ours(job, pair)}) ANTI JOIN {wanted} USING (a, b))"
    found = sql.union(
        f"SELECT c.*, coalesce(part, {NO_PARTITION}) AS part, n.{_OTHER[name]} IS NOT NULL AS is_replaced "
        f"FROM {unwanted} c JOIN {rows} n USING ({name})"
        for name, rows in claims.neighbours.items()
    )
    table = job.workspace.table("stale", f"SELECT DISTINCT ON (id) * FROM {found} ORDER BY id, is_replaced DESC")
    return table if job.workspace.count(table) else None


def check_removals(job: Job, pair: Pair, difference: Difference, stale: str) -> None:
    """Make it a problem if too many references became empty, or if someone else wrote the stale relationships."""
    feeds, doomed = pair.layout.own, f"(SELECT {sql.listed(pair.identity)} FROM {stale} WHERE NOT is_replaced)"
    if job.workspace.count(doomed):
        in_scope = count_in_scope(job, difference, feeds)
        limits = [feed.mapping.max_delete for feed in feeds if feed.mapping.given("max_delete")]
        if limits:
            doomed = sql.union([f"FROM {doomed}", f"SELECT {sql.listed(pair.identity)} FROM {difference.deleted}"])
            limit = min(limits, key=lambda amount: allowed(amount, in_scope))
        else:
            limit = max(str(FREE_REMOVALS), "10%", key=lambda amount: allowed(amount, in_scope))
        if not job.ledger.problems:
            refuse_above(job, pair.relationships, pair.named, doomed, in_scope, limit)
    if pair.is_implied and (others := _written_by_others(job, pair, difference.current, stale)):
        shown = job.workspace.rows(f"SELECT entity FROM {pair.named(f'(FROM {others} LIMIT {SHOWN_ROWS})')} ORDER BY 1")
        cardinality = {"a": "many-to-one", "b": "one-to-many"}.get(pair.single, "one-to-one")
        job.ledger.problems.append(
            f"The primary key of {feeds[0].mapping.source} implies that {pair.relationships} is {cardinality}, so this "
            f"load would delete {plural(job.workspace.count(others), 'relationship')} that someone else seems to have "
            f"written: their node has several, or they have properties that the model does not name. Among them: "
            f"{'; '.join(entity for (entity,) in shown)}.\n"
            f"To keep them, give the mapping a `scope`, or `cardinality: many-to-many`. To delete them, set "
            f"`cardinality: {cardinality}`."
        )


def breaches(job: Job, after: dict[Pair, str]) -> Iterator[str]:
    """What to say if nodes would still have several neighbours among the relationships `after` the load."""
    first = next(iter(after))
    for pairs in [[pair] for pair in after] if first.is_implied else [list(after)]:
        rows = sql.union(f"SELECT a, b FROM {after[pair]}" for pair in pairs)
        for name in first.single:
            side, other = pairs[0].sides[name], _OTHER[name]
            crowded = f"(SELECT {name} FROM {rows} GROUP BY 1 HAVING count(DISTINCT {other}) > 1)"
            if number := job.workspace.count(crowded):
                shown = job.workspace.rows(f"SELECT {side.shown_by_id()} FROM (FROM {crowded} LIMIT {SHOWN_ROWS})")
                labels = " or ".join(dict.fromkeys(pair.sides[other].label for pair in pairs))
                yield (
                    f"Against its `cardinality`, the graph has {job.entry.name} to several {labels} nodes "
                    f"at {plural(number, f'{side.label} node')} that no row mentions: "
                    f"{sql.listed(each for (each,) in shown)}. Delete the extra relationships, or change `cardinality`."
                )


def remaining(job: Job, pair: Pair, difference: Difference) -> str:
    """A relation of `a` and `b`: the pair's relationships in scope, once the difference is written."""
    ours = f"(FROM {difference.current} WHERE {_is_ours(job, pair)})"
    kept = f"SELECT a, b FROM {ours} ANTI JOIN {difference.deleted} USING (id)"
    return sql.union([kept, f"SELECT a, b FROM {difference.created}"])


def _is_ours(job: Job, pair: Pair) -> str:
    scopes = (
        in_scope_sql(job, pair.layout, feed, by_partition=False) if feed.mapping.scope else "true"
        for feed in pair.layout.own
    )
    return sql.some(scopes)


def _empty_references(resolved: list[str], name: str, columns: str, mappings: int, sources: int) -> str:
    """Rows which claim that a node has no neighbour. A node that also has a skipped row keeps what it has."""
    # Among several mappings a value beats a null, unless the null is in a row that a rule of their source prefers.
    if sources > 1:
        columns = "-1, row, part, turn, NULL, NULL"
    elif mappings > 1:
        columns = columns.replace("mapping", "-1").replace("version", "NULL")
    is_empty = f"status = {NO_REFERENCE} AND {name} IS NOT NULL AND {_OTHER[name]} IS NULL AND NOT (lacks OR gone)"
    is_skipped = f"status <> {NO_REFERENCE} AND (lacks OR status <> {ACCEPTED})"
    skipped = sql.union(f"SELECT {name} FROM {each} WHERE {is_skipped}" for each in resolved)
    return " UNION ALL ".join(
        f"SELECT {columns}, a, b FROM (FROM {each} WHERE {is_empty}) ANTI JOIN {skipped} USING ({name})"
        for each in resolved
    )


def _written_by_others(job: Job, pair: Pair, current: str, stale: str) -> str | None:
    """A table of the stale relationships whose node has several, or that have properties which the model lacks."""
    workspace, graph = job.workspace, job.holdings.graph
    named = {each.name for each in pair.layout.key + pair.layout.values}
    named.update(name for each in job.state.applied for name in (*each.key, *each.properties, *each.scope))
    named.update(
        name for entry in sharing_entries(job.model, job.entry) for m in entry.mappings for name in m.fields(())
    )
    marked = workspace.table("marked", f"SELECT id FROM {stale} WHERE false")
    for ids in workspace.batches(f"SELECT id FROM {stale} WHERE id >= 0") if graph else ():
        assert graph
        found = read.with_other_properties(graph, Relationships(pair.relationships.type), ids[0].to_pylist(), named)
        workspace.rows(f"INSERT INTO {marked} SELECT unnest(?::BIGINT[])", found)
    crowded = (
        f"{name} IN (SELECT {name} FROM {current} WHERE {_is_ours(job, pair)} GROUP BY 1 HAVING count(*) > 1)"
        for name in pair.single
    )
    others = workspace.table("others", f"FROM {stale} WHERE {sql.some([f'id IN (FROM {marked})', *crowded])}")
    return others if workspace.count(others) else None
