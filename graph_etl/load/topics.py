"""What a load does differently for a topic, whose earlier messages it reads only where those could matter."""

from dataclasses import replace

from graph_etl.load.context import LoadContext
from graph_etl.load.deletes import count_in_scope, examples, in_scope_sql, refuse_above, with_deleted
from graph_etl.load.difference import Difference
from graph_etl.load.ends import OTHER_SIDE
from graph_etl.model.sharing import same_entities
from graph_etl.model.topic_rules import list_owner
from graph_etl.staging import sql
from graph_etl.staging.last_messages import keep_flags
from graph_etl.staging.mapped import ACCEPTED, NO_REFERENCE, Mapped
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import plural
from graph_etl.staging.picking import read_again
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.window import NOT_PARTITIONED, Slice


def with_earlier_messages(context: LoadContext, differences: list[Difference]) -> dict[MappingInput, MappingInput]:
    """The inputs whose earlier messages could change the result, each with an input that has them."""
    found = {}
    for difference in differences:
        for input in difference.fields.own_inputs:
            position = input.slice.position
            if position and not position.rereads and _needs_earlier(context, difference, input):
                found[input] = read_again(context, input, Slice(position=replace(position, rereads=True)))
    return found


def _needs_earlier(context: LoadContext, difference: Difference, input: MappingInput) -> bool:
    workspace, wanted = context.workspace, difference.wanted
    if flags := keep_flags(wanted.live):
        # After a changed key, an entity that the graph has may stand for another row.
        has_moves = workspace.count(input.source.rows.where("key_change IS NOT NULL AND len(unchanged) > 0"))
        in_doubt = wanted.live if has_moves else difference.created
        if workspace.count(in_doubt.where(sql.some(flags))):
            return True
    rule, can_undo = input.mapping.on_conflict, wanted.is_to_one or bool(input.mapping.deleted_when)
    is_outranked = rule.rule == "first" or bool(rule.latest and (can_undo or not input.stored_as(rule.latest)))
    is_contested = any(_compete(difference, input, other) for other in context.own_inputs if other is not input)
    return (is_outranked or is_contested) and bool(workspace.count(wanted.picked_identities))


def _compete(difference: Difference, input: MappingInput, other: MappingInput) -> bool:
    """Whether a row of another mapping may pick an entity that an earlier message of this one has a say in."""
    ours, theirs = input.mapping, other.mapping
    takes_same_messages = ours.where == theirs.where and ours.has_same_rows(theirs)
    if takes_same_messages or (ours.source == theirs.source and input.source.settings.is_change_feed):
        return False  # The last message of a row speaks for both.
    if not same_entities(ours, theirs):
        return difference.wanted.is_to_one and ours.source == theirs.source
    shares_values = any(input in givers and other in givers for givers in difference.fields.givers.values())
    return shares_values or difference.wanted.is_to_one or bool(ours.deleted_when or theirs.deleted_when)


def check_unchanged_values(context: LoadContext, difference: Difference) -> None:
    """Note the new entities with a large value that Debezium left out, and that no message of the topic has."""
    wanted, fields = difference.wanted, difference.fields
    if not (flags := keep_flags(wanted.live)):
        return
    lacking = difference.created.where(sql.some(flags))
    if not (number := context.workspace.count(lacking)):
        return
    names = sql.listed(
        value.name
        for value in fields.values
        if f"keeps_{value.column}" in flags and context.workspace.count(lacking.where(f"keeps_{value.column}"))
    )
    found = (
        f"Debezium left out the unchanged {names} of {plural(number, f'new {wanted.entities} row')}, and no message "
        f"that the topic still has gives that. Among them: {examples(context, wanted, lacking)}."
    )
    if all(input.source.settings.on_invalid == "skip" for input in fields.own_inputs if input.source.topic):
        context.ledger.warnings.append(found)
    else:
        fix = "Have Debezium snapshot the table again, or set `on_invalid: skip` on the source to load them without."
        context.ledger.problems.append(f"{found}\n{fix}")


def as_references(resolved: Relation, input: MappingInput, single: str) -> Relation:
    """A mapping's rows for choosing neighbours. A last message that waits or deletes ends its node's old reference."""
    if not input.source.topic or not single:
        return resolved
    rows = resolved.where(f"status IN ({ACCEPTED}, {NO_REFERENCE})")
    emptied = (
        rows.where(f"(lacks_end OR is_deleted) AND {side} IS NOT NULL").with_columns(
            status=f"{NO_REFERENCE}::TINYINT",
            lacks_end="false",
            is_deleted="false",
            **{OTHER_SIDE[side]: "NULL::BIGINT"},
        )
        for side in single
    )
    return union([rows.where("NOT (lacks_end OR is_deleted)"), *emptied])


def list_owners(context: LoadContext, resolved: dict[Mapped, Relation]) -> Relation | None:
    """The ids of the nodes whose last message lists all their relationships, under the name of their side."""
    mapped, rows = next(iter(resolved.items()))
    if not (side := list_owner(context.model, mapped.input.mapping)):
        return None
    is_whole = f"lists_all AND counted_in IS NOT NULL AND status IN ({ACCEPTED}, {NO_REFERENCE})"
    return rows.where(f"{is_whole} AND {side} IS NOT NULL").select(side)


def with_unlisted(context: LoadContext, difference: Difference) -> Difference:
    """The difference, with the relationships deleted that their owner's last message does not list."""
    wanted, inputs = difference.wanted, difference.fields.own_inputs
    if not wanted.owners or not difference.has_more:
        return difference
    owned = difference.current.where(in_scope_sql(difference.fields, inputs)).semi_join(
        wanted.owners, wanted.owners.columns
    )
    unlisted = owned.anti_join(wanted.picked_identities, wanted.identity).with_columns(counted_in=str(NOT_PARTITIONED))
    difference = with_deleted(context, difference, context.workspace.table("unlisted", unlisted))
    if not context.ledger.problems:
        total = count_in_scope(context, difference, inputs)
        refuse_above(context, wanted, difference.deleted, total, [input.mapping.max_delete for input in inputs])
    return difference


def note_settled_items(context: LoadContext, mapped: Mapped) -> None:
    """Add to a topic's exploded rows that wait the items that do not, since later messages may change those."""
    if "entity" in mapped.rows.columns and (found := context.ledger.waiting.get(mapped.input.number)):
        waiting = union(found)
        others = mapped.rows.semi_join(waiting, ["row"]).anti_join(waiting, ["row", "entity"])
        found.append(others.group_by("row", settled="list(DISTINCT entity ORDER BY entity)"))
