"""The changes of one type between two labels."""

from graph_etl.errors import GraphEtlError
from graph_etl.graph import statements
from graph_etl.graph.entities import Relationships
from graph_etl.load import sql
from graph_etl.load.cardinality import Cardinality
from graph_etl.load.collapse import Disagreement, collapse, merge
from graph_etl.load.compare import compare, write_updates
from graph_etl.load.deletes import needs_whole_graph, settle_rest
from graph_etl.load.ends import Ends, end_of
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed, Layout
from graph_etl.load.ledger import SHOWN_ROWS, described
from graph_etl.load.mapped import ACCEPTED, Mapped, MappedRows
from graph_etl.load.tiles import Sender
from graph_etl.load.wanted import Wanted


class RelationshipChanges:
    """Stages and compares on creation; `write` does the rest."""

    def __init__(self, job: Job, feeds: list[Feed]) -> None:
        self.job, self.layout, self.ends = job, Layout.of(feeds), Ends(job, feeds[0])
        self.cardinality = Cardinality(job, feeds, self.ends)
        self.relationships = Relationships(job.entry.name, *(side.label for side in self.ends.sides.values()))
        self._identity = ["a", "b", *(each.column for each in self.layout.key)]
        self._stale: str | None = None
        wanted = self._wanted([self._map(feed) for feed in feeds])
        near = None if needs_whole_graph(self.layout) else dict.fromkeys(self.cardinality.single or ["ab"], wanted.seen)
        current, is_whole = job.holdings.relationships(self.relationships, self.layout.key + self.layout.values, near)
        self.difference = compare(job.ledger, wanted, current, is_whole)
        self._settle_rest(wanted)

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
        return f"(SELECT *, {self._name()} AS entity FROM {rows})"

    def write(self, sender: Sender) -> None:
        """Replace and create, update, and last delete."""
        difference, created, deleted = self.difference, self.difference.created, self.difference.deleted
        if self._stale:
            tag = f"struct_pack({sql.listed(f'n.{column}' for column in self._identity)})"
            replaced = self._successors(tag)
            lists = f"(SELECT successor, list(id) AS stale FROM {replaced} GROUP BY 1)"
            swaps = self._sendable(f"(FROM {created} n JOIN {lists} ON successor = {tag})", "stale")
            # One writer, since the old neighbours lie outside any tile.
            sender.in_order(self._create(replacing=True), swaps, "a, b", parallel=False)
            created = f"(FROM {created} n ANTI JOIN {replaced} ON successor = {tag})"
            deleted = f"(FROM {deleted} ANTI JOIN {replaced} USING (id))"
        if difference.sizes["created"]:
            sender.by_ends(self._create(), self._sendable(created), created)
        write_updates(sender, difference)
        if difference.sizes.get("deleted"):
            sender.by_ends(statements.delete(self.relationships, []), f"(SELECT id, a, b FROM {deleted})")

    def _map(self, feed: Feed) -> Mapped:
        rows = MappedRows(self.job.workspace, feed, self.job.window)
        sides = self.ends.sides.values()
        no_reference = sql.some(
            test for side in sides for test in rows.select_key(side.key, end_of(feed, side.name).key)
        )
        no_key = sql.some(rows.select_key(self.layout.key, feed.mapping.key))
        rows.select_values(self.layout)
        for column in self.ends.deletion_marks(feed):
            rows.leave_out_marked(column)
        rows.refuse(f"{no_key} AND NOT {no_reference}", f"the key {sql.listed(feed.mapping.key.values())} is empty.")
        return rows.finish(self.job.ledger, no_reference)

    def _wanted(self, mapped: list[Mapped]) -> Wanted:
        ledger, identity = self.job.ledger, self._identity
        resolved = self.ends.resolve(mapped, whole=needs_whole_graph(self.layout))
        told = Disagreement.over(self.layout, self._name())
        collapsed = [
            collapse(ledger, [each.feed], f"(FROM {rows} WHERE status = {ACCEPTED} AND NOT lacks)", identity, told)
            for each, rows in zip(mapped, resolved, strict=True)
        ]
        merged = merge(ledger, self.layout, collapsed, identity)
        live = self.cardinality.narrowed(f"(FROM {merged} WHERE NOT gone)", resolved)
        seen = sql.union(f"SELECT {sql.listed(identity)} FROM {each}" for each in resolved)
        key_columns = [*self.ends.columns, *identity[2:]]
        tombstones = f"(FROM {merged} WHERE gone)"
        return Wanted(self.relationships, self.layout, mapped, identity, key_columns, live, tombstones, seen)

    def _settle_rest(self, wanted: Wanted) -> None:
        """Deal with what the graph has beyond the wanted relationships."""
        job, difference = self.job, self.difference
        if difference.has_more:
            self._check_distinguishable(wanted.seen)
            self._stale = self.cardinality.stale(difference.current)
        rest = f"(FROM {difference.current} ANTI JOIN {self._stale} USING (id))" if self._stale else difference.current
        settle_rest(job, wanted, difference, rest, self.named)
        if difference.has_more:
            kept = f"SELECT a, b FROM {rest} ANTI JOIN {difference.deleted} USING (id)"
            after = sql.union([kept, f"SELECT a, b FROM {difference.created}"])
            job.ledger.outcome.cardinality_breaches += self.cardinality.breaches(after)
        if self._stale:
            difference.sizes["deleted"] = difference.sizes.get("deleted", 0) + job.ledger.tally(self._stale, "deleted")
            difference.deleted = f"(FROM {difference.deleted} UNION ALL BY NAME FROM {self._stale})"

    def _check_distinguishable(self, seen: str) -> None:
        current, rows, by = self.difference.current, self.job.workspace.rows, sql.listed(self._identity)
        twins = f"SELECT {by}, count(*) AS n FROM {current} SEMI JOIN {seen} USING ({by}) GROUP BY ALL HAVING n > 1"
        if found := rows(f"SELECT n, entity FROM {self.named(f'({twins} LIMIT {SHOWN_ROWS})')}"):
            raise GraphEtlError(
                f"The graph has parallel {self.relationships} relationships that the mapping cannot tell apart: "
                f"{'; '.join(f'{n} from {entity}' for n, entity in found)}. "
                "Give the mapping a `key`, or delete the extra ones."
            )
        others = sql.some(f"other_{each.column}" for each in self.layout.key)
        unlike = f"(FROM (FROM {current} WHERE {others}) SEMI JOIN {seen} USING (a, b) LIMIT {SHOWN_ROWS})"
        if self.layout.key and (found := rows(f"SELECT entity FROM {self.named(unlike)}")):
            raise GraphEtlError(
                f"The graph has {self.relationships} relationships whose key has another type than the mapping's: "
                f"{'; '.join(entity for (entity,) in found)}. "
                "Give the column that type under `columns`, or convert or delete them."
            )

    def _create(self, *, replacing: bool = False) -> statements.Statement:
        keys, fields = (self.ends.sides["a"].key, self.ends.sides["b"].key), self.layout.key + self.layout.values
        return statements.create_relationships(self.relationships, keys, fields, replacing=replacing)

    def _sendable(self, rows: str, *more: str) -> str:
        """Rows to create, with their ends' keys for the guard."""
        columns = [*self._identity, *self.ends.columns, *(each.column for each in self.layout.values), *more]
        joins = " ".join(f"JOIN {side.keyed} USING ({name})" for name, side in self.ends.sides.items())
        return f"(SELECT {sql.listed(columns)} FROM {rows} {joins})"

    def _successors(self, tag: str) -> str:
        """For each stale relationship that has one, the tag of the new one `n` in whose transaction it goes."""
        pairs = sql.union(
            f"SELECT o.id, {tag} AS successor FROM {self._stale} o JOIN {self.difference.created} n USING ({side})"
            for side in self.cardinality.single
        )
        return self.job.workspace.table("replaced", f"SELECT id, min(successor) AS successor FROM {pairs} GROUP BY id")

    def _name(self) -> str:
        start, end = (side.shown_by_id() for side in self.ends.sides.values())
        key = described({each.name: each.column for each in self.layout.key})
        return f"concat_ws(', ', {start} || ' to ' || {end}, nullif({key}, ''))"
