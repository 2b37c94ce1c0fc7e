"""A label's changes."""

from dataclasses import dataclass
from functools import partial

from graph_etl.graph import statements
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.load import sql
from graph_etl.load.attached import stage_attached
from graph_etl.load.collapse import Disagreement, one_row_each
from graph_etl.load.compare import Difference, compare, write_updates
from graph_etl.load.deletes import needs_whole_graph, settle_rest, with_lost_values
from graph_etl.load.holdings import Planned
from graph_etl.load.job import Job
from graph_etl.load.key_changes import node_key_changes
from graph_etl.load.labels import ExtraLabels
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import described
from graph_etl.load.mapped import ACCEPTED, FILTERED, Mapped, MappedRows
from graph_etl.load.memory import OWN_LOSSES
from graph_etl.load.named_mappings import leave_creation_to_others
from graph_etl.load.picking import Picks, deciding_rows, pick
from graph_etl.load.tiles import Sender
from graph_etl.load.wanted import Wanted
from graph_etl.model.sharing import host_labels

MOST_SORTED_FIELDS = 20


@dataclass(frozen=True)
class NodeChanges:
    """`adopted` has, by label, the nodes of other entries that get this label. `attached` goes with deleted nodes."""

    job: Job
    difference: Difference
    picks: Picks
    fixed_labels: list[str]
    adopted: dict[str, str]
    attached: str | None
    is_to_one = False

    @property
    def losses(self) -> list[str]:
        """What the changes delete, as `LoadState.losses` names it."""
        types = self.job.workspace.rows(f"SELECT DISTINCT type FROM {self.attached}") if self.attached else []
        return [OWN_LOSSES, *(name for (name,) in types)] if self.attached else []

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
        return _named(self.difference.layout, rows)

    def write(self, sender: Sender) -> None:
        """Create, update, and last delete."""
        difference, layout, holdings = self.difference, self.difference.layout, self.job.holdings
        nodes, identity = Nodes(self.job.entry.name), sql.listed(difference.identity)
        if difference.sizes["created"] or difference.sizes.get("deleted"):
            holdings.forget_ids()
        elif difference.sizes["updated"]:
            holdings.forget_ids(layout.values)
        if difference.sizes["created"]:
            fields = layout.key + [
                each for each in layout.values if not (each.is_label and each.name in self.fixed_labels)
            ]
            columns = sql.listed(each.column for each in fields)
            # Sorted keys are quicker to index, but a first load gains less by that than sorting wide rows costs.
            order = identity if len(fields) <= MOST_SORTED_FIELDS or holdings.count(nodes) else None
            statement = statements.create_nodes(self.fixed_labels, fields)
            sender.in_order(statement, f"(SELECT {columns} FROM {difference.created})", order)
        for label, rows in self.adopted.items():
            statement = statements.add_label(Nodes(label), layout.key, self.job.entry.name)
            sender.in_order(statement, f"(SELECT id, {identity} FROM {rows})", "id")
        write_updates(sender, difference)
        if self.attached:
            sender.by_ends(statements.delete(Relationships(""), []), f"(SELECT id, a, b FROM {self.attached})")
            doomed = f"(SELECT id, {identity} FROM {difference.deleted})"
            sender.in_order(statements.delete(nodes, layout.key), doomed, "id")

    def pretend(self) -> None:
        """Let the rest of a plan see these changes as made."""
        holdings, workspace, difference = self.job.holdings, self.job.workspace, self.difference
        for rows in self.adopted.values():
            table = workspace.keep(
                workspace.table("planned", f"SELECT id, {sql.listed(difference.identity)} FROM {rows}")
            )
            holdings.planned.append(Planned(difference.entities, difference.layout.key, [], table))
        holdings.pretend(difference)
        if self.attached:
            for name, number in workspace.rows(f"SELECT type, count(*) FROM {self.attached} GROUP BY 1"):
                holdings.growth[Relationships(name)] -= number
        holdings.forget_ids()


def node_changes(job: Job) -> NodeChanges:
    """Stage a label's rows, and compare them with the graph."""
    layout = _layout(job)
    builders = [MappedRows(job.workspace, feed) for feed in job.feeds]
    extra_labels = ExtraLabels(job, layout, builders)
    mapped = [_map(job, layout, extra_labels, builder) for builder in builders]
    key_columns = [[feed.mapping.key[each.name] for each in layout.key] for feed in job.feeds]
    picks = pick(job.workspace, mapped, layout.key, key_columns)
    wanted = with_lost_values(job, _wanted(job, layout, mapped, picks))
    keys = None if needs_whole_graph(layout) else wanted.seen
    current, is_whole = job.holdings.nodes(job.entry.name, layout.key, layout.values, keys)
    adopted = _adopt(job, wanted, current)
    difference = compare(job.ledger, wanted, current, is_whole)
    named = partial(_named, layout)
    leave_creation_to_others(job, difference, f"{sql.constant(f'{job.entry.name} with ')} || {_name(layout)}")
    job.ledger.problems += node_key_changes(job, difference)
    settle_rest(job, wanted, difference, current, named)
    will_delete = difference.sizes.get("deleted") and not job.ledger.problems
    attached = stage_attached(job, difference.deleted) if will_delete else None
    fixed_labels = list(dict.fromkeys([job.entry.name, *(each.name for each in extra_labels.on_all)]))
    return NodeChanges(job, difference, picks, fixed_labels, adopted, attached)


def _layout(job: Job) -> Layout:
    """A named mapping, or one with no keys to go by, takes the key's type from the graph."""
    names = list(job.entry.mappings[0].key)
    has_keys = any(feed.source.filled & set(feed.mapping.key.values()) for feed in job.own_feeds)
    is_leading = has_keys and not job.entry.part
    return Layout.of(job.feeds, None if is_leading else job.holdings.key_kinds(job.entry.name, names))


def _map(job: Job, layout: Layout, extra_labels: ExtraLabels, rows: MappedRows) -> Mapped:
    feed = rows.feed
    no_key = sql.some(rows.select_key(layout.key, feed.mapping.key))
    rows.select_values(layout)
    extra_labels.select(rows)
    values = [rows.selected[each.column] for each in layout.key]
    values += [f"s.{feed.source.column(column)}" for column in feed.fields.values()]
    blank = sql.every(f"{value} IS NULL" for value in values)
    rows.refuse(f"{no_key} AND NOT {blank}", f"the key {sql.listed(feed.mapping.key.values())} is empty.")
    rows.limit_size(layout.key)
    return rows.finish(job.ledger, no_reference=blank)


def _wanted(job: Job, layout: Layout, mapped: list[Mapped], picks: Picks) -> Wanted:
    identity = [each.column for each in layout.key]
    deciding = {each.feed: deciding_rows(job.workspace, each, picks) for each in mapped}
    accepted = [f"(FROM {rows} WHERE status = {ACCEPTED})" for rows in deciding.values()]
    merged = one_row_each(job.ledger, layout, accepted, identity, Disagreement.over(layout, _name(layout)))

    def keys_of(rows: str) -> str:
        return f"SELECT {sql.listed(identity)} FROM {rows} WHERE status <> {FILTERED}"

    seen = sql.union(keys_of(deciding[feed]) for feed in layout.own)
    mentioned = [keys_of(each.rows) for each in mapped if each.feed in layout.own]
    live, tombstones = f"(FROM {merged} WHERE NOT gone)", f"(FROM {merged} WHERE gone)"
    return Wanted(Nodes(job.entry.name), layout, mapped, identity, identity, live, tombstones, seen, mentioned)


def _adopt(job: Job, wanted: Wanted, current: str) -> dict[str, str]:
    """Add to `current` the nodes that have a wanted node's key and one of its host labels, and give them by label."""
    layout, by, adopted = wanted.layout, sql.listed(wanted.identity), {}
    names, hosts = [each.name for each in layout.key], host_labels(job.model, job.entry.name)
    for host in (each for each in layout.values if each.is_label and each.name in hosts):
        if job.holdings.key_kinds(host.name, names) == [each.kind for each in layout.key]:
            absent = f"SELECT {by} FROM (FROM {wanted.live} WHERE {host.column}) ANTI JOIN {current} USING ({by})"
            keys = job.workspace.table("absent", absent)
            found, _ = job.holdings.nodes(host.name, layout.key, layout.values, keys)
            adopted[host.name] = job.workspace.table("adopted", f"FROM {found} SEMI JOIN {keys} USING ({by})")
            job.workspace.rows(f"INSERT INTO {current} FROM {adopted[host.name]}")
    return {label: rows for label, rows in adopted.items() if job.workspace.count(rows)}


def _named(layout: Layout, rows: str) -> str:
    return f"(SELECT *, {_name(layout)} AS entity FROM {rows})"


def _name(layout: Layout) -> str:
    return described({each.name: each.column for each in layout.key})
