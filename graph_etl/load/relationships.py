"""The changes of one type between two labels."""

from graph_etl.errors import GraphEtlError
from graph_etl.graph import statements
from graph_etl.graph.entities import Relationships
from graph_etl.load import sql
from graph_etl.load.cardinality import breaches, claims, single_sides
from graph_etl.load.collapse import Disagreement, collapse, merge
from graph_etl.load.compare import compare, write_updates
from graph_etl.load.deletes import may_delete_missing, needs_whole_graph, settle_absent
from graph_etl.load.ends import Side, end_of
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed, Layout
from graph_etl.load.ledger import SHOWN_ROWS, described, plural
from graph_etl.load.mapped import ACCEPTED, FILTERED, NO_REFERENCE, Mapped, MappedRows
from graph_etl.load.tiles import Sender
from graph_etl.load.window import NO_PARTITION
from graph_etl.model.mappings import RelationshipMapping


class RelationshipChanges:
    """Stages and compares on creation; `write` does the rest."""

    def __init__(self, job: Job, feeds: list[Feed]) -> None:
        self.job, self.layout = job, Layout.of(feeds)
        self.sides = {name: Side.of(job, feeds[0], name) for name in "ab"}
        self.relationships = Relationships(job.entry.name, self.sides["a"].label, self.sides["b"].label)
        self.single = single_sides(job, feeds)
        self._identity = ["a", "b", *(each.column for each in self.layout.key)]
        self._claims: dict[str, str] = {}
        self._stale: str | None = None
        mapped = [self._map(feed) for feed in feeds]
        for side in self.sides.values():
            side.look_up(
                job,
                [f"{each.rows} WHERE status <> {FILTERED}" for each in mapped],
                whole=needs_whole_graph(self.layout),
            )
        resolved = [self._resolve(each) for each in mapped]
        seen = f"({' UNION ALL '.join(f'SELECT {sql.listed(self._identity)}, status, part FROM {each}' for each in resolved)})"
        entities = merge(
            job.ledger,
            self.layout,
            [self._collapse(*each) for each in zip(feeds, resolved, strict=True)],
            self._identity,
        )
        wanted = self._with_one_neighbour(f"(FROM {entities} WHERE NOT gone)", resolved)
        near = dict.fromkeys(self.single or ["ab"], seen)
        current, is_whole = job.holdings.relationships(
            self.relationships, self.layout.key + self.layout.values, None if needs_whole_graph(self.layout) else near
        )
        self.difference = compare(
            job.ledger,
            self.relationships,
            self.layout,
            self._identity,
            f"(FROM {wanted} WHERE part IS NOT NULL)",
            current,
        )
        self._settle_the_rest(mapped, entities, seen)
        if not is_whole and job.sees_everything:
            job.ledger.add(
                NO_PARTITION, "only_in_graph", job.holdings.count(self.relationships) - job.workspace.count(current)
            )

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
        return f"(SELECT *, {self._name()} AS entity FROM {rows})"

    def write(self, sender: Sender) -> None:
        """Replace and create, update, and last delete."""
        difference, created, deleted = self.difference, self.difference.created, self.difference.deleted
        if self._stale:
            replaced = self._pair_stale()
            swaps = f"(SELECT n.*, stale FROM {created} n JOIN (SELECT successor, list(id) AS stale FROM {replaced} GROUP BY 1) ON successor = {self._tag('n')})"
            # One writer, since the old neighbours lie outside any tile.
            sender.in_order(self._create(replacing=True), self._sendable(swaps, "stale"), "a, b", parallel=False)
            created = f"(FROM {created} n ANTI JOIN {replaced} ON successor = {self._tag('n')})"
            deleted = f"(FROM {deleted} ANTI JOIN {replaced} USING (id))"
        if difference.sizes["created"]:
            sender.in_tiles(self._create(), self._sendable(created))
        write_updates(sender, difference)
        if difference.sizes.get("deleted"):
            sender.in_tiles(statements.delete(self.relationships, []), f"(SELECT id, a, b FROM {deleted})")

    def _create(self, *, replacing: bool = False) -> statements.Statement:
        keys = self.sides["a"].key, self.sides["b"].key
        return statements.create_relationships(
            self.relationships, keys, self.layout.key + self.layout.values, replacing=replacing
        )

    def _sendable(self, rows: str, *more: str) -> str:
        """Rows to create, with their ends' keys for the guard."""
        start, end = self.sides.values()
        columns = [*self._identity, *start.columns, *end.columns, *(each.column for each in self.layout.values), *more]
        return f"(SELECT {sql.listed(columns)} FROM {rows} JOIN {start.keyed} USING (a) JOIN {end.keyed} USING (b))"

    def _tag(self, table: str) -> str:
        return f"struct_pack({sql.listed(f'{table}.{column}' for column in self._identity)})"

    def _pair_stale(self) -> str:
        """For each stale relationship that has one, the new one in whose transaction it goes."""
        pairs = " UNION ALL ".join(
            f"SELECT o.id, {self._tag('n')} AS successor FROM {self._stale} o JOIN {self.difference.created} n USING ({side})"
            for side in self.single
        )
        return self.job.workspace.table(
            "replaced", f"SELECT id, min(successor) AS successor FROM ({pairs}) GROUP BY id"
        )

    def _name(self) -> str:
        start, end = (side.shown_by_id() for side in self.sides.values())
        key = described({each.name: each.column for each in self.layout.key})
        return f"concat_ws(', ', {start} || ' to ' || {end}, nullif({key}, ''))"

    def _map(self, feed: Feed) -> Mapped:
        rows = MappedRows(self.job.workspace, feed, self.job.window)
        no_reference = sql.some(
            test for side in self.sides.values() for test in rows.select_key(side.key, end_of(feed, side.name).key)
        )
        no_key = sql.some(rows.select_key(self.layout.key, feed.mapping.key))
        rows.select_values(self.layout)
        rows.refuse(f"{no_key} AND NOT {no_reference}", f"the key {sql.listed(feed.mapping.key.values())} is empty.")
        for index in feed.mapping.indexes:
            rows.limit_size([each for each in map(self.layout.named, index) if each])
        return rows.finish(self.job.ledger, no_reference)

    def _resolve(self, mapped: Mapped) -> str:
        """The rows with their ends' ids. `lacks` says which end is not in the graph."""
        job, (start, end) = self.job, self.sides.values()
        lacks = sql.listed(
            f"CASE WHEN {side.name} IS NULL AND {side.is_given} THEN 'there is no ' || {side.shown} END"
            for side in (start, end)
        )
        joins = " ".join(f"LEFT JOIN {side.keyed} USING ({sql.listed(side.columns)})" for side in (start, end))
        rows = job.workspace.table(
            "resolved",
            f"SELECT * EXCLUDE (why, {sql.listed(start.columns + end.columns)}), "
            f"CASE WHEN a IS NULL OR b IS NULL THEN concat_ws(', and ', {lacks}) END AS lacks "
            f"FROM (FROM {mapped.rows} WHERE status <> {FILTERED}) {joins}",
        )
        lacking = f"{rows} WHERE status = {ACCEPTED} AND lacks IS NOT NULL AND part IS NOT NULL"
        if mapped.feed.mapping.delete:  # A deleted row's end may be gone too.
            job.ledger.tally(f"{lacking} AND gone", "filtered", out_of="duplicates")
        if missing := job.ledger.tally(f"{lacking} AND NOT gone", "missing_node", out_of="duplicates"):
            job.waiting[mapped.feed.number] = f"SELECT row, lacks || '.' AS why FROM {lacking} AND NOT gone"
            self._reject_missing(mapped.feed, missing)
        return rows

    def _reject_missing(self, feed: Feed, missing: int) -> None:
        assert isinstance(feed.mapping, RelationshipMapping)
        problem = f"{feed.mapping.source} has {plural(missing, 'row')} with an end that is not in the graph:"
        fix = (
            "Load those nodes first, give their label one more mapping that makes them, or set `on_missing_node: skip`."
        )
        fails = feed.mapping.on_missing_node == "fail"
        self.job.ledger.reject(feed.source, self.job.waiting[feed.number], problem if fails else None, fix)

    def _collapse(self, feed: Feed, resolved: str) -> str:
        rows = f"(FROM {resolved} WHERE status = {ACCEPTED} AND lacks IS NULL)"
        return collapse(self.job.ledger, [feed], rows, self._identity, Disagreement.over(self.layout, self._name()))

    def _with_one_neighbour(self, wanted: str, resolved: list[str]) -> str:
        """Settle each to-one side. A null reference claims that there is no neighbour."""
        feeds = self.layout.feeds
        for name in self.single:
            other = "ab".replace(name, "")
            rows = [f"SELECT mapping, row, part, turn, latest, a, b FROM {wanted}"]
            for each in resolved:
                # Among mappings a value beats a null; and a node with a skipped row keeps what it has.
                rows.append(
                    f"SELECT {'mapping' if len(feeds) == 1 else '-1'}, row, part, turn, {'latest' if len(feeds) == 1 else 'NULL'}, a, b "
                    f"FROM (FROM {each} WHERE status = {NO_REFERENCE} AND {name} IS NOT NULL AND {other} IS NULL AND lacks = '' AND NOT gone) "
                    f"ANTI JOIN (FROM {each} WHERE status <> {NO_REFERENCE} AND (lacks <> '' OR status <> {ACCEPTED})) USING ({name})"
                )
            self._claims[name] = claims(
                self.job, feeds, self.sides[name], self.sides[other], f"({' UNION ALL '.join(rows)})"
            )
            wanted = self.job.workspace.table("single", f"FROM {wanted} SEMI JOIN {self._claims[name]} USING (a, b)")
        return wanted

    def _settle_the_rest(self, mapped: list[Mapped], entities: str, seen: str) -> None:
        """Deal with what the graph has beyond the wanted relationships."""
        job, difference, by = self.job, self.difference, sql.listed(self._identity)
        absent = marked = None
        has_tombstones = any(each.feed.mapping.delete and each.feed.mapping.delete.when for each in mapped)
        tombstones = f"(FROM {entities} WHERE gone AND part IS NOT NULL)"
        if has_tombstones:
            job.ledger.tally(tombstones, "filtered", out_of="duplicates")
        if has_more := job.workspace.count(difference.current) > difference.matched:
            self._check_distinguishable(seen)
            rest = self._without_stale(difference.current)
            absent = f"(FROM {rest} ANTI JOIN {seen} USING ({by}))"
            marked = f"(SELECT c.*, part FROM {rest} c JOIN {tombstones} USING ({by}))" if has_tombstones else None
        references = [*self.sides["a"].columns, *self.sides["b"].columns, *self._identity[2:]]
        settle_absent(job, difference, absent, marked, self.named, deleting=may_delete_missing(job, mapped, references))
        if has_more and self.single:
            kept = f"SELECT a, b FROM {rest} ANTI JOIN {difference.deleted} USING (id)"
            after = f"({kept} UNION ALL SELECT a, b FROM {difference.created})"
            for name in self.single:
                job.ledger.outcome.cardinality_breaches += breaches(
                    job, self.sides[name], self.sides["ab".replace(name, "")], after
                )
        if self._stale:
            difference.sizes["deleted"] = difference.sizes.get("deleted", 0) + job.ledger.tally(self._stale, "deleted")
            difference.deleted = f"(FROM {difference.deleted} UNION ALL BY NAME FROM {self._stale})"

    def _without_stale(self, current: str) -> str:
        """Set aside the relationships whose to-one reference has changed."""
        stale = " UNION ALL ".join(
            f"SELECT c.*, part FROM {current} c JOIN {claimed} n USING ({side}) "
            f"WHERE part IS NOT NULL AND (c.a, c.b) IS DISTINCT FROM (n.a, n.b)"
            for side, claimed in self._claims.items()
        )
        if not stale or not self.job.workspace.count(
            table := self.job.workspace.table("stale", f"SELECT DISTINCT ON (id) * FROM ({stale})")
        ):
            return current
        self._stale = table
        return f"(FROM {current} ANTI JOIN {table} USING (id))"

    def _check_distinguishable(self, seen: str) -> None:
        current, rows = self.difference.current, self.job.workspace.rows
        by = sql.listed(self._identity)
        twins = f"(SELECT {by}, count(*) AS n FROM {current} SEMI JOIN {seen} USING ({by}) GROUP BY ALL HAVING n > 1 LIMIT {SHOWN_ROWS})"
        if found := rows(f"SELECT n, entity FROM {self.named(twins)}"):
            raise GraphEtlError(
                f"The graph has parallel {self.relationships} relationships that the mapping cannot tell apart: "
                f"{'; '.join(f'{n} from {entity}' for n, entity in found)}. Give the mapping a `key`, or delete the extra ones."
            )
        others = sql.some(f"other_{each.column}" for each in self.layout.key)
        unlike = f"(FROM (FROM {current} WHERE {others}) SEMI JOIN {seen} USING (a, b) LIMIT {SHOWN_ROWS})"
        if self.layout.key and (found := rows(f"SELECT entity FROM {self.named(unlike)}")):
            raise GraphEtlError(
                f"The graph has {self.relationships} relationships whose key has another type than the mapping's: "
                f"{'; '.join(entity for (entity,) in found)}. Give the column that type under `columns`, or convert or delete them."
            )
