"""A relationship type's changes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from graph_etl.errors import GraphEtlError
from graph_etl.graph import statements
from graph_etl.load import cardinality, sql
from graph_etl.load.collapse import Disagreement, one_row_each
from graph_etl.load.compare import Difference, compare, write_updates
from graph_etl.load.deletes import in_scope_sql, needs_whole_graph, settle_rest, with_lost_values
from graph_etl.load.ends import deletion_marks, end_of, resolve, with_ids
from graph_etl.load.feed import Feed
from graph_etl.load.job import Job
from graph_etl.load.key_changes import relationship_key_changes
from graph_etl.load.ledger import SHOWN_ROWS
from graph_etl.load.mapped import ACCEPTED, FILTERED, Mapped, MappedRows
from graph_etl.load.memory import OWN_LOSSES
from graph_etl.load.named_mappings import leave_creation_to_others
from graph_etl.load.pairs import Pair, column_of, grouped_pairs, is_foreign_sql, picked_by
from graph_etl.load.picking import Picks, deciding_rows, pick
from graph_etl.load.tiles import Sender
from graph_etl.load.wanted import Wanted
from graph_etl.model.sharing import sharing_entries


@dataclass(frozen=True)
class RelationshipChanges:
    """The changes of a type between two labels.

    `replaced` has the `id` of each stale relationship of the pair's group that goes in the transaction of a new one:
    the one with the ends `a` and `b`, in the pair whose position is `successor`. This pair's is `position`.
    """

    job: Job
    pair: Pair
    difference: Difference
    picks: Picks
    replaced: str | None
    position: int

    @property
    def is_to_one(self) -> bool:
        """Whether a new relationship may replace another."""
        return bool(self.pair.single)

    @property
    def losses(self) -> list[str]:
        """What the changes delete, as `LoadState.losses` names it."""
        return [OWN_LOSSES] if self.difference.sizes.get("deleted") else []

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
        return self.pair.named(rows)

    def write(self, sender: Sender) -> None:
        """Replace and create, update, and last delete."""
        difference, created, deleted = self.difference, self.difference.created, self.difference.deleted
        if self.replaced:
            identity = sql.listed(self.pair.identity)
            own = f"SELECT a, b, list(id) AS stale FROM {self.replaced} WHERE successor = {self.position} GROUP BY a, b"
            swaps = f"SELECT DISTINCT ON (a, b) * FROM {created} JOIN ({own}) USING (a, b)"
            swaps = sender.workspace.table("swaps", swaps)
            # One writer, since the old neighbours lie outside any tile.
            sender.in_order(self._create(replacing=True), self._sendable(swaps, "stale"), "a, b", parallel=False)
            created = f"(FROM {created} ANTI JOIN {swaps} USING ({identity}))"
            deleted = f"(FROM {deleted} ANTI JOIN {self.replaced} USING (id))"
        if difference.sizes["created"]:
            sender.by_ends(self._create(), self._sendable(created), created)
        write_updates(sender, difference)
        if difference.sizes.get("deleted"):
            sender.by_ends(statements.delete(self.pair.relationships, []), f"(SELECT id, a, b FROM {deleted})")

    def pretend(self) -> None:
        """Let the rest of a plan see these changes as made. Only a type's other assets look at its relationships."""
        self.job.holdings.pretend(
            self.difference, is_read_later=len(sharing_entries(self.job.model, self.job.entry)) > 1
        )

    def _create(self, *, replacing: bool = False) -> statements.Statement:
        sides, layout = self.pair.sides, self.pair.layout
        keys, fields = (sides["a"].key, sides["b"].key), layout.key + layout.values
        return statements.create_relationships(self.pair.relationships, keys, fields, replacing=replacing)

    def _sendable(self, rows: str, *more: str) -> str:
        """Rows to create, with their ends' keys for the guard."""
        pair = self.pair
        columns = [*pair.identity, *(each.column for each in pair.end_fields + pair.layout.values), *more]
        joins = " ".join(f"JOIN {side.keyed} USING ({name})" for name, side in pair.sides.items())
        return f"(SELECT {sql.listed(columns)} FROM {rows} {joins})"


def relationship_changes(job: Job) -> list[RelationshipChanges]:
    """Stage a type's rows, and compare them with the graph."""
    return [changes for group in grouped_pairs(job) for changes in _group_changes(job, group)]


def _group_changes(job: Job, group: list[Pair]) -> Iterator[RelationshipChanges]:
    mapped = {feed: _map(job, pair, feed) for pair in group for feed in pair.layout.feeds}
    fields = picked_by(group)
    picks = pick(
        job.workspace, list(mapped.values()), fields, [[column_of(feed, each) for each in fields] for feed in mapped]
    )
    deciding = {feed: deciding_rows(job.workspace, each, picks) for feed, each in mapped.items()}
    resolved: dict[Feed, str] = {}
    for pair in group:
        _look_up_ends(job, pair, group, deciding)
        resolved |= {
            feed: resolve(job, list(pair.sides.values()), mapped[feed], deciding[feed]) for feed in pair.layout.feeds
        }
    wanted = {pair: _wanted(job, pair, mapped, resolved) for pair in group}
    own_rows = [rows for feed, rows in resolved.items() if feed.lent is None]
    claims = cardinality.settle_claims(job, {pair: each.live for pair, each in wanted.items()}, own_rows)
    seen = sql.union(f"SELECT a, b FROM {rows}" for rows in own_rows)
    differences: dict[Pair, Difference] = {}
    stale: list[str] = []
    for pair in group:
        narrowed = with_lost_values(job, replace(wanted[pair], live=claims.live[pair]))
        differences[pair] = _compare(job, pair, narrowed, seen)
        stale += filter(None, [_settle_rest(job, pair, narrowed, differences[pair], claims, stale)])
    if any(difference.has_more for difference in differences.values()) and group[0].single:
        after = {pair: cardinality.remaining(job, pair, difference) for pair, difference in differences.items()}
        job.ledger.outcome.cardinality_breaches += cardinality.breaches(job, after)
    replaced = _successors(job, differences, stale) if stale else None
    for position, pair in enumerate(group):
        yield RelationshipChanges(job, pair, differences[pair], picks, replaced, position)


def _map(job: Job, pair: Pair, feed: Feed) -> Mapped:
    rows = MappedRows(job.workspace, feed)
    no_reference = sql.some(
        test for name, side in pair.sides.items() for test in rows.select_key(side.key, end_of(feed, name).key)
    )
    no_key = sql.some(rows.select_key(pair.layout.key, feed.mapping.key))
    rows.select_values(pair.layout)
    for name in pair.sides:
        if columns := deletion_marks(job, feed, name):
            rows.leave_out_marked(f"deletes_{name}", columns)
    rows.refuse(f"{no_key} AND NOT {no_reference}", f"the key {sql.listed(feed.mapping.key.values())} is empty.")
    return rows.finish(job.ledger, no_reference)


def _look_up_ends(job: Job, pair: Pair, group: list[Pair], deciding: dict[Feed, str]) -> None:
    """A to-one node may lose a relationship of this pair to a row of another pair in the group."""
    for name, side in pair.sides.items():
        pairs = [each for each in group if each is pair or (name in pair.single and each.sides[name].key == side.key)]
        rows = [f"{deciding[feed]} WHERE status <> {FILTERED}" for each in pairs for feed in each.layout.feeds]
        side.look_up(job, rows, whole=needs_whole_graph(pair.layout))


def _wanted(job: Job, pair: Pair, mapped: dict[Feed, Mapped], resolved: dict[Feed, str]) -> Wanted:
    layout, identity, by = pair.layout, pair.identity, sql.listed(pair.identity)
    accepted = [f"(FROM {resolved[feed]} WHERE status = {ACCEPTED} AND NOT lacks)" for feed in layout.feeds]
    merged = one_row_each(job.ledger, layout, accepted, identity, Disagreement.over(layout, pair.name))
    return Wanted(
        pair.relationships,
        layout,
        [mapped[feed] for feed in layout.feeds],
        identity,
        key_columns=[each.column for each in pair.end_fields + layout.key],
        live=f"(FROM {merged} WHERE NOT gone)",
        tombstones=f"(FROM {merged} WHERE gone)",
        seen=sql.union(f"SELECT {by} FROM {resolved[feed]}" for feed in layout.own),
        mentioned=[
            f"SELECT {by} FROM {with_ids(pair.sides.values(), mapped[feed].rows) if feed.is_slice else resolved[feed]}"
            for feed in layout.own
        ],
    )


def _compare(job: Job, pair: Pair, wanted: Wanted, seen: str) -> Difference:
    layout = pair.layout
    near = None if needs_whole_graph(layout) else dict.fromkeys(pair.single or ["ab"], seen)
    current, is_whole = job.holdings.relationships(pair.relationships, layout.key, near, layout.values)
    if all(feed.mapping.scope for feed in layout.own):
        _drop_foreign(job, pair, current)
    difference = compare(job.ledger, wanted, current, is_whole)
    leave_creation_to_others(job, difference, f"{sql.constant(f'{job.entry.name} from ')} || {pair.name}")
    job.ledger.problems += relationship_key_changes(job, difference)
    return difference


def _drop_foreign(job: Job, pair: Pair, current: str) -> None:
    """Leave alone what is in another scope, and what is in none and stands beside a relationship of ours."""
    ours = sql.some(in_scope_sql(job, pair.layout, feed, by_partition=False) for feed in pair.layout.own)
    by = sql.listed(pair.identity)
    beside = f"SELECT id FROM (FROM {current} WHERE NOT {ours}) SEMI JOIN (FROM {current} WHERE {ours}) USING ({by})"
    job.workspace.rows(f"DELETE FROM {current} WHERE {is_foreign_sql(job, pair)} OR id IN ({beside})")


def _settle_rest(
    job: Job, pair: Pair, wanted: Wanted, difference: Difference, claims: cardinality.Claims, taken: list[str]
) -> str | None:
    """Deal with what the graph has beyond the wanted relationships, and give a table of the stale ones.

    A node may have the labels of two pairs. What is stale for both is `taken` by the first.
    """
    rest, stale = difference.current, None
    for rows in taken:
        rest = f"(FROM {rest} ANTI JOIN {rows} USING (id))"
    if difference.has_more:
        _check_distinguishable(job, pair, difference.current, wanted.seen)
        stale = cardinality.stale_relationships(job, pair, claims, rest)
    settle_rest(job, wanted, difference, f"(FROM {rest} ANTI JOIN {stale} USING (id))" if stale else rest, pair.named)
    if stale:
        cardinality.check_removals(job, pair, difference, stale)
        difference.sizes["deleted"] = difference.sizes.get("deleted", 0) + job.ledger.tally(stale, "deleted")
        difference.deleted = f"(FROM {difference.deleted} UNION ALL BY NAME FROM {stale})"
    return stale


def _check_distinguishable(job: Job, pair: Pair, current: str, seen: str) -> None:
    rows, by = job.workspace.rows, sql.listed(pair.identity)
    twins = f"SELECT {by}, count(*) AS n FROM {current} SEMI JOIN {seen} USING ({by}) GROUP BY ALL HAVING n > 1"
    if found := rows(f"SELECT n, entity FROM {pair.named(f'({twins} LIMIT {SHOWN_ROWS})')}"):
        raise GraphEtlError(
            f"The graph has parallel {pair.relationships} relationships that the mapping cannot tell apart: "
            f"{'; '.join(f'{n} from {entity}' for n, entity in found)}. "
            "Give the mapping a `key`, or delete the extra ones."
        )
    others = sql.some(f"other_{each.column}" for each in pair.layout.key)
    unlike = f"(FROM (FROM {current} WHERE {others}) SEMI JOIN {seen} USING (a, b) LIMIT {SHOWN_ROWS})"
    if pair.layout.key and (found := rows(f"SELECT entity FROM {pair.named(unlike)}")):
        raise GraphEtlError(
            f"The graph has {pair.relationships} relationships whose key has another type than the mapping's: "
            f"{'; '.join(entity for (entity,) in found)}. "
            "Give the column that type under `columns`, or convert or delete them."
        )


def _successors(job: Job, differences: dict[Pair, Difference], stale: list[str]) -> str:
    """The table that `RelationshipChanges.replaced` describes."""
    old = sql.union(f"SELECT id, a, b FROM {rows}" for rows in stale)
    candidates = sql.union(
        f"SELECT o.id, {position} AS successor, n.a, n.b FROM {old} o JOIN {difference.created} n USING ({side})"
        for position, (pair, difference) in enumerate(differences.items())
        for side in pair.single
    )
    return job.workspace.table("replaced", f"SELECT DISTINCT ON (id) * FROM {candidates} ORDER BY ALL")
