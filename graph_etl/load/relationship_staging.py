"""The stage step for a relationship type."""

from dataclasses import dataclass, replace

from graph_etl.load.context import LoadContext
from graph_etl.load.deletes import needs_whole_graph, with_lost_values
from graph_etl.load.difference import Wanted
from graph_etl.load.ends import ENDS, FoundSide, deletion_rules, end_of, look_up, node_name_sql, resolve, with_ids
from graph_etl.load.pairs import Pair, column_of, grouped_pairs, picked_by
from graph_etl.load.to_one import Neighbours, choose_neighbours
from graph_etl.load.topics import as_references, list_owners, note_settled_items
from graph_etl.model.topic_rules import list_owner
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import entities_of
from graph_etl.staging.fields import column_names
from graph_etl.staging.indexed import refuse_unindexable
from graph_etl.staging.last_messages import deletes_sql, last_messages, select_messages, with_kept_values
from graph_etl.staging.mapped import ACCEPTED, Mapped, RowMapper
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import describe_key_sql
from graph_etl.staging.picking import Picks, deciding_rows, pick
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.type_column import of_type, select_listed_type, select_open_type, set_other_types_aside


@dataclass(frozen=True)
class StagedGroup:
    """The wanted relationships of a group of pairs. Most groups have one pair."""

    wanted: dict[Pair, Wanted]
    sides: dict[Pair, dict[str, FoundSide]]
    neighbours: Neighbours


def stage_relationships(context: LoadContext) -> list[StagedGroup]:
    """Turn the rows of a type's mappings into one row for each relationship, with the ids of its ends."""
    return [_stage_group(context, group) for group in grouped_pairs(context)]


def _stage_group(context: LoadContext, group: list[Pair]) -> StagedGroup:
    by_input = {input: _map_rows(context, pair, input) for pair in group for input in pair.fields.inputs}
    fields = picked_by(group)
    columns = [[column_of(input, field) for field in fields] for input in by_input]
    picks = pick(context.workspace, list(by_input.values()), fields, columns)
    deciding = {input: deciding_rows(context.workspace, rows, picks) for input, rows in by_input.items()}
    for pair in group:
        identity, ends = (
            column_names(pair.end_fields + pair.fields.key),
            {name: pair.sides[name].columns for name in ENDS},
        )
        for input in pair.fields.inputs:
            deciding[input] = last_messages(
                context.ledger, by_input[input], deciding[input], identity, ends, pair.single
            )
    sides = {pair: _look_up_ends(context, pair, group, deciding) for pair in group}
    resolved = {
        by_input[input]: resolve(context, list(sides[pair].values()), by_input[input], deciding[input])
        for pair in group
        for input in pair.fields.inputs
    }
    for mapped in resolved:
        note_settled_items(context, mapped)
    wanted = {pair: _wanted(context, pair, list(sides[pair].values()), picks, resolved) for pair in group}
    own_rows = {
        mapped.input: as_references(of_type(rows), mapped.input, group[0].single)
        for mapped, rows in resolved.items()
        if not mapped.input.is_borrowed
    }
    neighbours = choose_neighbours(context, {pair: wanted[pair].live for pair in group}, sides, own_rows)
    narrowed = {pair: with_lost_values(context, replace(wanted[pair], live=neighbours.live[pair])) for pair in group}
    return StagedGroup(narrowed, sides, neighbours)


def _map_rows(context: LoadContext, pair: Pair, input: MappingInput) -> Mapped:
    mapper = RowMapper(context.workspace, input)
    end_is_empty = [test for name in ENDS for test in mapper.select_key(pair.sides[name].key, end_of(input, name).key)]
    no_reference, no_key = sql.some(end_is_empty), sql.some(mapper.select_key(pair.fields.key, input.mapping.key))
    mapper.select_values(pair.fields)
    refuse_unindexable(mapper, pair.fields)
    for name in ENDS:
        if rules := deletion_rules(context, input, name):
            deletes = mapper.selected[f"deletes_{name}"] = deletes_sql(mapper, rules, end_of(input, name).key.values())
            mapper.keep(f"NOT {deletes}")
    enough = [pair.sides[name].columns for name in pair.single or list_owner(context.model, input.mapping)]
    no_reference = select_messages(
        mapper, pair.fields, column_names(pair.end_fields + pair.fields.key), no_reference, enough
    )
    mapper.refuse(f"{no_key} AND NOT {no_reference}", f"the key {sql.listed(input.mapping.key.values())} is empty.")
    select_listed_type(mapper, no_reference)
    if not any(other.is_slice for other in context.inputs):
        set_other_types_aside(mapper)
    if types := context.open_set:
        select_open_type(mapper, no_reference, types.by_type, types.taken)
    return mapper.finish(context.ledger, no_reference)


def _look_up_ends(
    context: LoadContext, pair: Pair, group: list[Pair], deciding: dict[MappingInput, Relation]
) -> dict[str, FoundSide]:
    """A to-one node may lose a relationship of this pair to a row of another, so those rows' nodes are read too."""
    found = {}
    for name, side in pair.sides.items():
        pairs = [other for other in group if other is pair or (name in pair.single and other.sides[name] == side)]
        rows = [deciding[input] for other in pairs for input in other.fields.inputs]
        found[name] = look_up(context, side, rows, whole=needs_whole_graph(pair.fields))
    return found


def _wanted(
    context: LoadContext, pair: Pair, sides: list[FoundSide], picks: Picks, resolved: dict[Mapped, Relation]
) -> Wanted:
    fields, identity = pair.fields, [*ENDS, *context.type_columns, *column_names(pair.fields.key)]
    start, end = (node_name_sql([side]) for side in sides)
    key = describe_key_sql({part.name: part.column for part in fields.key})
    typed = "".join(f"'of the type ' || {column}, " for column in context.type_columns)
    name_sql = f"concat_ws(', ', {start} || ' to ' || {end}, {typed}nullif({key}, ''))"
    resolved = {mapped: rows for mapped, rows in resolved.items() if mapped.input in fields.inputs}
    accepted = {mapped: rows.where(f"status = {ACCEPTED} AND NOT lacks_end") for mapped, rows in resolved.items()}
    relationships = entities_of(context.ledger, fields, accepted, identity, name_sql)
    relationships = with_kept_values(relationships, list(accepted.values()), identity)
    own = [mapped for mapped in resolved if not mapped.input.is_borrowed]
    all_rows = (with_ids(sides, mapped.rows) if mapped.input.is_slice else resolved[mapped] for mapped in own)
    return Wanted(
        pair.relationships,
        fields,
        picks,
        identity,
        name_sql,
        own,
        key_columns=column_names(pair.end_fields + fields.key) + context.type_columns,
        live=relationships.where("NOT is_deleted"),
        tombstones=relationships.where("is_deleted"),
        picked_identities=union(resolved[mapped].select(*identity) for mapped in own),
        read_identities=[of_type(rows).select(*identity) for rows in all_rows],
        is_to_one=bool(pair.single),
        owners=list_owners(context, resolved),
    )
