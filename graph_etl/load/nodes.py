"""The stage, compare and write steps for a label."""

from dataclasses import dataclass

from graph_etl.graph import schema, statements
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.load import labels
from graph_etl.load.attached import attached_relationships
from graph_etl.load.compare import compare, without_forbidden_creations
from graph_etl.load.context import LoadContext
from graph_etl.load.deletes import needs_whole_graph, plan_deletes, with_lost_values
from graph_etl.load.difference import Difference, Wanted
from graph_etl.load.key_changes import node_key_changes
from graph_etl.load.planned import PlannedAsset
from graph_etl.load.sender import Sender, write_updates
from graph_etl.load.unique import Handover, check_unique, types_with_moved_ends
from graph_etl.model.fields import without_constants
from graph_etl.model.sharing import host_labels
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import entities_of
from graph_etl.staging.fields import EntityFields, column_names
from graph_etl.staging.indexed import refuse_too_long, refuse_unindexable
from graph_etl.staging.last_messages import last_messages, select_messages, with_kept_values
from graph_etl.staging.mapped import ACCEPTED, FILTERED, Mapped, RowMapper
from graph_etl.staging.messages import describe_key_sql
from graph_etl.staging.picking import deciding_rows, pick
from graph_etl.staging.relation import Relation, union

MOST_SORTED_FIELDS = 20


@dataclass(frozen=True)
class StagedNodes:
    """A label's wanted nodes, and the extra labels that its columns give or gave."""

    wanted: Wanted
    column_labels: list[str]


@dataclass(frozen=True)
class NodeChanges:
    """What to write for a label."""

    difference: Difference
    column_labels: list[str]
    adopted: dict[str, Relation]  # By host label, the nodes of other entries that get this label.
    handovers: list[Handover]
    moved_ends: list[str]  # The types that find their ends by a `unique` value that changes.
    attached: Relation | None  # The relationships that go with the deleted nodes.
    detached: dict[str, int]  # Their number, by type.

    def write(self, context: LoadContext, sender: Sender) -> None:
        """Create, update, and last delete."""
        difference, key, nodes = self.difference, self.difference.fields.key, Nodes(context.entry.name)
        if difference.sizes["created"] or difference.sizes["deleted"]:
            context.current.id_cache.invalidate()
        elif difference.sizes["updated"]:
            context.current.id_cache.invalidate(difference.fields.values)
        for handover in self.handovers:
            handover.write(sender, difference)
        if difference.sizes["created"]:
            _create(context, sender, difference)
        for host, rows in self.adopted.items():
            sender.in_order(statements.add_label(Nodes(host), key, context.entry.name), rows, "id")
        write_updates(sender, difference)
        if self.attached is not None:  # Only a load that deletes nodes has looked for those.
            sender.by_ends(statements.delete(Relationships(""), []), self.attached.select("id", "a", "b"))
            sender.in_order(statements.delete(nodes, key), difference.deleted.select("id", *column_names(key)), "id")

    def plan(self, context: LoadContext) -> None:
        """Let the rest of a plan see these changes as made."""
        planned, wanted = context.current.planned, self.difference.wanted
        for rows in self.adopted.values():
            table = planned.workspace.table("planned", rows)
            planned.assets.append(PlannedAsset(wanted.entities, wanted.fields.key, [], table))
        planned.add(self.difference)
        planned.growth.subtract({Relationships(name): number for name, number in self.detached.items()})
        context.current.id_cache.invalidate()


def stage_nodes(context: LoadContext) -> StagedNodes:
    """Turn the rows of a label's mappings into one row for each node."""
    mappers = [RowMapper(context.workspace, input) for input in context.inputs]
    column_labels = labels.column_labels(context, mappers)
    fields = labels.with_label_fields(context, _key_and_properties(context), column_labels)
    all_mapped = [_map_rows(context, mapper, fields) for mapper in mappers]
    key_columns = [[input.mapping.key[part.name] for part in fields.key] for input in context.inputs]
    picks = pick(context.workspace, all_mapped, fields.key, key_columns)
    deciding = {mapped: deciding_rows(context.workspace, mapped, picks) for mapped in all_mapped}
    identity, name_sql = column_names(fields.key), describe_key_sql({part.name: part.column for part in fields.key})
    deciding = {mapped: last_messages(context.ledger, mapped, rows, identity) for mapped, rows in deciding.items()}
    accepted = {mapped: rows.where(f"status = {ACCEPTED}") for mapped, rows in deciding.items()}
    nodes = entities_of(context.ledger, fields, accepted, identity, name_sql)
    nodes = with_kept_values(nodes, list(accepted.values()), identity)
    own, passes_where = [mapped for mapped in all_mapped if not mapped.input.is_borrowed], f"status <> {FILTERED}"
    wanted = Wanted(
        Nodes(context.entry.name),
        fields,
        picks,
        identity,
        name_sql,
        own,
        key_columns=identity,
        live=nodes.where("NOT is_deleted"),
        tombstones=nodes.where("is_deleted"),
        picked_identities=union(deciding[mapped].where(passes_where).select(*identity) for mapped in own),
        read_identities=[mapped.rows.where(passes_where).select(*identity) for mapped in own],
    )
    return StagedNodes(with_lost_values(context, wanted), column_labels)


def compare_nodes(context: LoadContext, staged: StagedNodes) -> NodeChanges:
    """Find what has to change for the graph to hold a label's wanted nodes."""
    wanted, fields, label = staged.wanted, staged.wanted.fields, context.entry.name
    if context.current.graph:
        schema.check_can_be_unique(context.current.graph, Nodes(label), [part.name for part in fields.key])
    keys = None if needs_whole_graph(fields) else wanted.picked_identities
    current, is_whole = context.current.nodes(label, fields.key, fields.values, keys)
    adopted = _adopt_from_hosts(context, wanted, current)
    difference = compare(context.ledger, wanted, current, is_whole=is_whole)
    difference = without_forbidden_creations(context, difference, "with")
    context.ledger.problems.extend(node_key_changes(context, difference))
    difference = plan_deletes(context, difference, current)
    handovers, moved_ends = check_unique(context, difference), types_with_moved_ends(context, difference)
    deletes = difference.sizes["deleted"] and not context.ledger.problems
    attached, detached = attached_relationships(context, difference.deleted) if deletes else (None, {})
    return NodeChanges(difference, staged.column_labels, adopted, handovers, moved_ends, attached, detached)


def _key_and_properties(context: LoadContext) -> EntityFields:
    """A named mapping, or one with no keys to go by, takes the key's type from the graph."""
    entry = context.entry
    keys = {input: without_constants(input.mapping.key) or input.mapping.key for input in context.own_inputs}
    has_keys = any(input.source.filled & set(key.values()) for input, key in keys.items())
    stored = None if has_keys and not entry.part else context.current.key_kinds(entry.name, list(entry.mappings[0].key))
    return EntityFields.of(context.inputs, stored)


def _map_rows(context: LoadContext, mapper: RowMapper, fields: EntityFields) -> Mapped:
    input = mapper.input
    key_is_empty = mapper.select_key(fields.key, input.mapping.key)
    mapper.select_values(fields)
    refuse_unindexable(mapper, fields)
    labels.select_labels(context, mapper, fields)
    key = without_constants(input.mapping.key) or input.mapping.key  # Constants beside blanks make no node.
    empty_parts = (test for part, test in zip(fields.key, key_is_empty, strict=True) if part.name in key)
    empty_values = (f"s.{input.source.column(name)} IS NULL" for name in without_constants(input.fields).values())
    is_blank, reason = sql.every([*empty_parts, *empty_values]), f"the key {sql.listed(key.values())} is empty."
    is_blank = select_messages(mapper, fields, column_names(fields.key), is_blank)
    mapper.refuse(f"{sql.some(key_is_empty)} AND NOT {is_blank}", reason)
    refuse_too_long(mapper, fields.key)
    return mapper.finish(context.ledger, no_reference=is_blank)


def _adopt_from_hosts(context: LoadContext, wanted: Wanted, current: Relation) -> dict[str, Relation]:
    """Add to `current` the nodes that have a wanted node's key under one of its host labels, and give their ids."""
    workspace, key, values, identity = context.workspace, wanted.fields.key, wanted.fields.values, wanted.identity
    hosts, adopted = host_labels(context.model, context.entry.name), {}
    for host in (value for value in values if value.is_label and value.name in hosts):
        if context.current.key_kinds(host.name, [part.name for part in key]) == [part.kind for part in key]:
            absent = wanted.live.where(host.column).select(*identity).anti_join(current, identity)
            theirs, _ = context.current.nodes(host.name, key, values, absent)
            found = workspace.table("adopted", theirs.semi_join(absent, identity))
            workspace.rows(f"INSERT INTO {current} FROM {found}")
            adopted[host.name] = found.select("id", *identity)
    return {host: rows for host, rows in adopted.items() if workspace.count(rows)}


def _create(context: LoadContext, sender: Sender, difference: Difference) -> None:
    fields, label = difference.fields, context.entry.name
    first, *others = (input.mapping.fixed_labels for input in fields.own_inputs)
    on_all = list(dict.fromkeys([label, *(name for name in first if all(name in names for names in others))]))
    sent = fields.key + [value for value in fields.values if not (value.is_label and value.name in on_all)]
    # Sorted keys are quicker to index, but a first load gains less by that than sorting wide rows costs.
    is_sorted = len(sent) <= MOST_SORTED_FIELDS or context.current.count(Nodes(label))
    order = sql.listed(difference.wanted.identity) if is_sorted else None
    sender.in_order(statements.create_nodes(on_all, sent), difference.created.select(*column_names(sent)), order)
