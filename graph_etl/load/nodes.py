"""A label's changes."""

from itertools import chain

import pyarrow as pa

from graph_etl.graph import read, statements
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.names import quote
from graph_etl.load import sql
from graph_etl.load.collapse import Disagreement, collapse, merge
from graph_etl.load.compare import compare, write_updates
from graph_etl.load.deletes import may_delete_missing, needs_whole_graph, settle_absent
from graph_etl.load.holdings import Planned
from graph_etl.load.job import Job
from graph_etl.load.labels import ExtraLabels
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import described, plural
from graph_etl.load.mapped import ACCEPTED, FILTERED, Mapped, MappedRows
from graph_etl.load.tiles import Sender
from graph_etl.load.window import NO_PARTITION
from graph_etl.model.mappings import NodeMapping, RelationshipMapping


class NodeChanges:
    """Stages and compares on creation; `write` does the rest."""

    def __init__(self, job: Job) -> None:
        self.job, self.nodes = job, Nodes(job.entry.name)
        self.layout = layout = self._layout()
        self._identity = identity = [each.column for each in layout.key]
        self._attached: str | None = None
        builders = [MappedRows(job.workspace, feed, job.window) for feed in job.feeds]
        self.extra_labels = ExtraLabels(job, layout, builders)
        mapped = [self._map(builder) for builder in builders]
        entities = merge(job.ledger, layout, [self._collapse(each) for each in mapped], identity)
        entities = f"(FROM {entities} WHERE part IS NOT NULL)"
        seen = " UNION ALL ".join(
            f"SELECT {sql.listed(identity)} FROM {each.rows} WHERE status <> {FILTERED}" for each in mapped
        )
        current, is_whole = job.holdings.nodes(
            job.entry.name, layout.key, layout.values, None if needs_whole_graph(layout) else f"({seen})"
        )
        self.difference = compare(
            job.ledger, self.nodes, layout, identity, f"(FROM {entities} WHERE NOT gone)", current
        )
        marked = None
        if any(feed.mapping.delete and feed.mapping.delete.when for feed in job.feeds):
            job.ledger.tally(f"{entities} WHERE gone", "filtered", out_of="duplicates")
            marked = (
                f"(SELECT c.*, part FROM {current} c JOIN (FROM {entities} WHERE gone) USING ({sql.listed(identity)}))"
            )
        held = job.workspace.count(current)
        absent = (
            f"(FROM {current} ANTI JOIN ({seen}) USING ({sql.listed(identity)}))"
            if held > self.difference.matched
            else None
        )
        settle_absent(
            job, self.difference, absent, marked, self.named, deleting=may_delete_missing(job, mapped, identity)
        )
        if not is_whole and job.sees_everything:
            job.ledger.add(NO_PARTITION, "only_in_graph", job.holdings.count(self.nodes) - held)
        if self.difference.sizes.get("deleted") and not job.ledger.problems:
            self._find_attached()

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
        return f"(SELECT *, {self._name()} AS entity FROM {rows})"

    def write(self, sender: Sender) -> None:
        """Create, update, and last delete."""
        difference, key = self.difference, self.layout.key
        identity = sql.listed(self._identity)
        if difference.sizes["created"]:
            fields = key + [each for each in self.layout.values if each not in self.extra_labels.on_all]
            statement = statements.create_nodes(
                [self.job.entry.name, *(each.name for each in self.extra_labels.on_all)], fields
            )
            sender.in_order(
                statement, f"(SELECT {sql.listed(each.column for each in fields)} FROM {difference.created})", identity
            )
        write_updates(sender, difference)
        if self._attached:
            sender.in_tiles(statements.delete(Relationships(""), []), f"(SELECT id, a, b FROM {self._attached})")
            sender.in_order(
                statements.delete(self.nodes, key), f"(SELECT id, {identity} FROM {difference.deleted})", "id"
            )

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
        holdings.doomed.append(workspace.keep(workspace.table("doomed", f"SELECT id FROM {self.difference.deleted}")))

    def _layout(self) -> Layout:
        """A named mapping, or one with no keys to go by, takes the key's type from the graph."""
        feeds, names = self.job.feeds, list(self.job.feeds[0].mapping.key)
        has_keys = any(feed.source.filled & set(feed.mapping.key.values()) for feed in feeds)
        is_leading = has_keys and not self.job.entry.part
        return Layout.of(feeds, None if is_leading else self.job.holdings.key_kinds(self.job.entry.name, names))

    def _name(self) -> str:
        return described({each.name: each.column for each in self.layout.key})

    def _map(self, rows: MappedRows) -> Mapped:
        feed, layout = rows.feed, self.layout
        no_key = sql.some(rows.select_key(layout.key, feed.mapping.key))
        rows.select_values(layout)
        self.extra_labels.select(rows)
        blank = sql.every(
            [
                *(f"{rows.selected[column]} IS NULL" for column in self._identity),
                *(f"s.{feed.source.column(column)} IS NULL" for column in feed.fields.values()),
            ]
        )
        rows.refuse(f"{no_key} AND NOT {blank}", f"the key {sql.listed(feed.mapping.key.values())} is empty.")
        rows.limit_size(layout.key)
        for index in feed.mapping.indexes:
            rows.limit_size([each for each in map(layout.named, index) if each])
        return rows.finish(self.job.ledger, no_reference=blank)

    def _collapse(self, mapped: Mapped) -> str:
        told = Disagreement.over(self.layout, self._name())
        rows = f"(FROM {mapped.rows} WHERE status = {ACCEPTED})"
        return collapse(self.job.ledger, [mapped.feed], rows, self._identity, told)

    def _find_attached(self) -> None:
        """Stage the doomed nodes' relationships. Those that the model does not describe need `detach`."""
        job, graph = self.job, self.job.holdings.graph
        assert graph
        described_types = {
            f"(e:{quote(entry.name)} AND startNode(e):{quote(each.start.label)} AND endNode(e):{quote(each.end.label)})"
            for entry in job.model.entries
            for each in entry.mappings
            if isinstance(each, RelationshipMapping)
        }
        stranger = f"CASE WHEN {sql.some(sorted(described_types))} THEN null ELSE type(e) END"
        schema = pa.schema([("id", pa.int64()), ("a", pa.int64()), ("b", pa.int64()), ("stranger", pa.string())])
        chunks = (
            pa.record_batch(chunk, schema=schema)
            for ids in job.workspace.batches(f"SELECT id FROM {self.difference.deleted} WHERE id >= 0")
            for chunk in read.read_columns(graph, read.attached(graph, ids[0].to_pylist()), [stranger], [])
        )
        found = job.workspace.store("attached", chain([schema.empty_table()], chunks))
        self._attached = job.workspace.table("attached", f"SELECT DISTINCT * FROM {found}")
        strangers = job.workspace.rows(
            f"SELECT stranger, count(*) FROM {self._attached} WHERE stranger IS NOT NULL GROUP BY 1 ORDER BY 1"
        )
        if strangers and not any(isinstance(each, NodeMapping) and each.detach for each in job.entry.mappings):
            job.ledger.problems.append(
                f"Deleting {plural(self.difference.sizes['deleted'], f'{self.nodes} node')} would take relationships "
                f"from outside the model with them: {sql.listed(f'{n:,} {name}' for name, n in strangers)}.\n"
                "Delete those yourself, or allow it with `detach: true` on the mapping."
            )
