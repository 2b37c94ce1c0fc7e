"""A label's changes."""

from graph_etl.graph import statements
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.load import sql
from graph_etl.load.attached import stage_attached
from graph_etl.load.collapse import Disagreement, collapse, merge
from graph_etl.load.compare import compare, write_updates
from graph_etl.load.deletes import needs_whole_graph, settle_rest
from graph_etl.load.holdings import Planned
from graph_etl.load.job import Job
from graph_etl.load.labels import ExtraLabels
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import described
from graph_etl.load.mapped import ACCEPTED, FILTERED, Mapped, MappedRows
from graph_etl.load.tiles import Sender
from graph_etl.load.wanted import Wanted

MOST_SORTED_FIELDS = 20


class NodeChanges:
    """Stages and compares on creation; `write` does the rest."""

    def __init__(self, job: Job) -> None:
        self.job, self.nodes = job, Nodes(job.entry.name)
        self.layout = layout = self._layout()
        self._identity = [each.column for each in layout.key]
        builders = [MappedRows(job.workspace, feed, job.window) for feed in job.feeds]
        self.extra_labels = ExtraLabels(job, layout, builders)
        wanted = self._wanted([self._map(builder) for builder in builders])
        keys = None if needs_whole_graph(layout) else wanted.seen
        current, is_whole = job.holdings.nodes(job.entry.name, layout.key, layout.values, keys)
        self.difference = compare(job.ledger, wanted, current, is_whole)
        self._skip_nodes_that_would_be_deleted()
        settle_rest(job, wanted, self.difference, current, self.named)
        will_delete = self.difference.sizes.get("deleted") and not job.ledger.problems
        self._attached = stage_attached(job, self.difference.deleted) if will_delete else None

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
        return f"(SELECT *, {self._name()} AS entity FROM {rows})"

    def write(self, sender: Sender) -> None:
        """Create, update, and last delete."""
        difference, key, on_all = self.difference, self.layout.key, self.extra_labels.on_all
        identity = sql.listed(self._identity)
        if difference.sizes["created"] or difference.sizes.get("deleted"):
            self.job.holdings.forget_ids()
        elif difference.sizes["updated"]:
            self.job.holdings.forget_ids(self.layout.values)
        if difference.sizes["created"]:
            fields = key + [each for each in self.layout.values if each not in on_all]
            statement = statements.create_nodes([self.job.entry.name, *(each.name for each in on_all)], fields)
            columns = sql.listed(each.column for each in fields)
            # Sorted keys are quicker to index. An empty label is indexed last, and gains less than wide rows cost.
            is_sorted = len(fields) <= MOST_SORTED_FIELDS or self.job.holdings.count(self.nodes)
            sender.in_order(statement, f"(SELECT {columns} FROM {difference.created})", identity if is_sorted else None)
        write_updates(sender, difference)
        if self._attached:
            sender.by_ends(statements.delete(Relationships(""), []), f"(SELECT id, a, b FROM {self._attached})")
            doomed = f"(SELECT id, {identity} FROM {difference.deleted})"
            sender.in_order(statements.delete(self.nodes, key), doomed, "id")

    def pretend(self) -> None:
        """Let the rest of a plan see these changes as made."""
        holdings, workspace = self.job.holdings, self.job.workspace
        # Far from the ids of any other planned label, and of any real node.
        ids = f"-({len(holdings.planned)}::BIGINT << 40) - row_number() OVER ()"
        columns = sql.listed([*self._identity, *(each.column for each in self.layout.values)])
        table = workspace.keep(
            workspace.table("planned", f"SELECT {ids} AS id, {columns} FROM {self.difference.created}")
        )
        holdings.planned.append(Planned(self.job.entry.name, self.layout.key, self.layout.values, table))
        if self._attached:
            for name, number in workspace.rows(f"SELECT type, count(*) FROM {self._attached} GROUP BY 1"):
                holdings.growth[Relationships(name)] -= number
        holdings.doomed.append(workspace.keep(workspace.table("doomed", f"SELECT id FROM {self.difference.deleted}")))

    def _layout(self) -> Layout:
        """A named mapping, or one with no keys to go by, takes the key's type from the graph."""
        feeds, names = self.job.feeds, list(self.job.feeds[0].mapping.key)
        has_keys = any(feed.source.filled & set(feed.mapping.key.values()) for feed in feeds)
        is_leading = has_keys and not self.job.entry.part
        return Layout.of(feeds, None if is_leading else self.job.holdings.key_kinds(self.job.entry.name, names))

    def _skip_nodes_that_would_be_deleted(self) -> None:
        """Under `delete: missing`, a label's own mappings say which nodes there are. A named one adds none."""
        job, created = self.job, self.difference.created
        own = (each for entry in job.model.entries if entry.path == job.entry.path[:2] for each in entry.mappings)
        if job.entry.part and self.difference.sizes["created"] and any(each.deletes_missing for each in own):
            job.ledger.tally(created, "missing_node", out_of="created")
            why = f"{sql.constant(f'there is no {self.nodes} with ')} || {self._name()} || '.'"
            for feed in job.feeds:
                job.waiting[feed.number] = f"SELECT row, {why} AS why FROM {created} WHERE mapping = {feed.number}"
                job.ledger.reject(feed.source, job.waiting[feed.number])
            self.difference.created, self.difference.sizes["created"] = f"(FROM {created} WHERE false)", 0

    def _name(self) -> str:
        return described({each.name: each.column for each in self.layout.key})

    def _map(self, rows: MappedRows) -> Mapped:
        feed, layout = rows.feed, self.layout
        no_key = sql.some(rows.select_key(layout.key, feed.mapping.key))
        rows.select_values(layout)
        self.extra_labels.select(rows)
        values = [rows.selected[column] for column in self._identity]
        values += [f"s.{feed.source.column(column)}" for column in feed.fields.values()]
        blank = sql.every(f"{value} IS NULL" for value in values)
        rows.refuse(f"{no_key} AND NOT {blank}", f"the key {sql.listed(feed.mapping.key.values())} is empty.")
        rows.limit_size(layout.key)
        return rows.finish(self.job.ledger, no_reference=blank)

    def _wanted(self, mapped: list[Mapped]) -> Wanted:
        ledger, identity, told = self.job.ledger, self._identity, Disagreement.over(self.layout, self._name())
        collapsed = [
            collapse(ledger, [each.feed], f"(FROM {each.rows} WHERE status = {ACCEPTED})", identity, told)
            for each in mapped
        ]
        merged = merge(ledger, self.layout, collapsed, identity)
        seen = sql.union(
            f"SELECT {sql.listed(identity)} FROM {each.rows} WHERE status <> {FILTERED}" for each in mapped
        )
        live, tombstones = f"(FROM {merged} WHERE NOT gone)", f"(FROM {merged} WHERE gone)"
        return Wanted(self.nodes, self.layout, mapped, identity, identity, live, tombstones, seen)
