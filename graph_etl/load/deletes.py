"""Which entities the sources no longer have or mark as deleted, and whether they may go."""

from dataclasses import replace

from graph_etl.graph import read
from graph_etl.graph.entities import TYPE_COLUMN
from graph_etl.load.context import LoadContext
from graph_etl.load.current_graph import read_entities
from graph_etl.load.difference import Difference, Wanted
from graph_etl.model.parts import allowed
from graph_etl.staging import sql
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.mapped import INVALID
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import SHOWN_ROWS
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.type_column import is_among_sql
from graph_etl.staging.window import NOT_PARTITIONED, partition_numbers


def needs_whole_graph(fields: EntityFields) -> bool:
    """Whether entities that the rows do not mention have to be read from the graph."""
    return any(
        input.looks_for_missing or (input.mapping.scope and input.slice.since is None) for input in fields.own_inputs
    )


def with_lost_values(context: LoadContext, wanted: Wanted) -> Wanted:
    """Under `delete: missing`, a mapping that has lost an entity which others still give takes its values off it."""
    fields, live = wanted.fields, wanted.live
    if len(fields.own_inputs) == 1 or not context.sees_everything:
        return wanted
    for input, mentioned in zip(fields.own_inputs, wanted.read_identities, strict=True):
        given = [
            value for value in fields.values if fields.only_some_give(value) and input in fields.givers[value.column]
        ]
        # A partition whose file is absent has lost nothing, and with a scope the values may be another mapping's.
        is_sure = not input.mapping.scope and input.partitions == list(input.slice.partitions)
        if given and input.mapping.deletes_missing and is_sure and not _why_missing_is_unknown(context, wanted):
            held = mentioned.group_by(*wanted.identity, is_held="true")
            touches = {f"touches_{value.column}": f"touches_{value.column} OR is_held IS NULL" for value in given}
            live = live.join(held, wanted.identity, "LEFT").with_columns(**touches).select(*live.columns)
    return replace(wanted, live=live)


def plan_deletes(context: LoadContext, difference: Difference, candidates: Relation) -> Difference:
    """The difference, with those of the graph's `candidates` deleted that are missing or marked.

    The candidates that no row mentions and that stay are counted as `only_in_graph`.
    """
    wanted, fields, ledger, doomed = difference.wanted, difference.fields, context.ledger, []
    deleters = [input for input in fields.own_inputs if input.mapping.deletes_missing]
    if deleters and (cause := _why_missing_is_unknown(context, wanted)):
        ledger.warnings.append(f"Nothing counts as missing, because {cause}.")
        deleters = []
    is_missing = sql.some(_is_missing_sql(fields, input) for input in deleters)
    absent = candidates.anti_join(union(wanted.read_identities), wanted.identity)
    if difference.has_more and deleters:
        counted_in = f"coalesce({sql.listed(_partition_no_sql(fields, input) for input in deleters)})"
        doomed.append(absent.where(is_missing).with_columns(counted_in=counted_in))
    if context.sees_everything and not difference.is_whole:
        unread = context.current.count(wanted.entities) - context.workspace.count(difference.current)
        ledger.add(NOT_PARTITIONED, "only_in_graph", unread)
    if context.sees_everything and difference.has_more:
        staying = absent.where(f"{in_scope_sql(fields, fields.own_inputs)} AND NOT {is_missing}")
        ledger.add(NOT_PARTITIONED, "only_in_graph", context.workspace.count(staying))
    if markers := [input for input in fields.own_inputs if input.mapping.deleted_when]:
        ledger.tally(wanted.tombstones, "filtered")
        marked = wanted.tombstones.select(*wanted.identity, counted_in=f"coalesce(counted_in, {NOT_PARTITIONED})")
        doomed.append(candidates.join(marked, wanted.identity).where(in_scope_sql(fields, markers)))
    if not doomed:
        return difference
    difference = with_deleted(context, difference, context.workspace.table("doomed", union(doomed)))
    if difference.sizes["deleted"]:
        total = count_in_scope(context, difference, deleters + markers)
        refuse_above(
            context, wanted, difference.deleted, total, [input.mapping.max_delete for input in deleters + markers]
        )
    return difference


def with_deleted(context: LoadContext, difference: Difference, doomed: Relation) -> Difference:
    """The difference with further entities to delete, which are counted."""
    size = difference.sizes["deleted"] + context.ledger.tally(doomed, "deleted")
    return replace(difference, deleted=union([difference.deleted, doomed]), sizes=difference.sizes | {"deleted": size})


def count_in_scope(context: LoadContext, difference: Difference, inputs: list[MappingInput]) -> int:
    """The number of entities that a share in these mappings' `max_delete` is taken of."""
    fields, entities, current = difference.fields, difference.wanted.entities, difference.current
    if not needs_whole_graph(fields) and not all(input.mapping.scope for input in inputs):
        return context.current.count(entities)
    if not difference.is_whole and (graph := context.current.graph):  # A cursor's slice has read only a few.
        current = read_entities(
            context.workspace, graph, entities, [read.everything(graph, entities)], fields.key + fields.values
        )
    scopes = (
        _is_missing_sql(fields, input) if input.mapping.deletes_missing else in_scope_sql(fields, [input])
        for input in inputs
    )
    return context.workspace.count(current.where(sql.some(scopes)))


def refuse_above(context: LoadContext, wanted: Wanted, doomed: Relation, total: int, limits: list[str]) -> None:
    """Note a problem if more of `total` entities are doomed than the strictest of some `max_delete` values allows."""
    limit = min(limits, key=lambda limit: allowed(limit, total))
    if (number := context.workspace.count(doomed)) > allowed(limit, total):
        context.ledger.problems.append(
            f"This load would delete {number:,} of {total:,} {wanted.entities}, more than `max_delete` "
            f"({limit}) allows. Among them: {examples(context, wanted, doomed)}.\n"
            f"If the source is right, allow it with `max_delete: {number}` on the mapping."
        )


def examples(context: LoadContext, wanted: Wanted, rows: Relation) -> str:
    """The names of a few entities, for a message."""
    names = context.workspace.rows(rows.limit(SHOWN_ROWS).select(entity=wanted.name_sql))
    return "; ".join(sorted(name for (name,) in names))


def in_scope_sql(fields: EntityFields, inputs: list[MappingInput]) -> str:
    """SQL for whether an entity of the graph is within some mapping's `scope`. One without its key never is."""
    has_key = [f"{part.column} IS NOT NULL" for part in fields.key]
    return f"coalesce({sql.every([*has_key, sql.some(scope_sql(fields, input) for input in inputs)])}, false)"


def scope_sql(fields: EntityFields, input: MappingInput) -> str:
    """SQL for whether an entity has the values of a mapping's `scope`. It is NULL if the entity only lacks some.

    An open set with no `scope` has the types that were empty when it claimed them.
    """
    if fields.owned_types is not None and not input.mapping.scope:
        return is_among_sql(TYPE_COLUMN, fields.owned_types)
    tests = []
    for name, text in input.mapping.scope.items():
        stored = fields.named(name)
        assert stored
        try:
            tests.append(f"{sql.ordered(stored.column, stored.kind)} = {sql.ordered_literal(text, stored.kind)}")
        except ValueError as error:
            raise input.error(str(error), "scope", name) from None
    return sql.every(tests)


def _is_missing_sql(fields: EntityFields, input: MappingInput) -> str:
    """SQL for whether an entity that no row mentions is missing: in a mapping's scope, and in a partition read."""
    tests, partition_no = [in_scope_sql(fields, [input])], _partition_no_sql(fields, input)
    if scheme := input.source.settings.partition:
        read = set(input.partitions).intersection(*(other.partitions for other in fields.own_inputs))
        tests.append(sql.among(partition_no, partition_numbers(scheme, read)))
    if input.source.settings.is_split:  # An empty file is an empty source.
        tests.append(f"{partition_no} IN (FROM {input.source.rows.select('partition_no')})")
    return f"coalesce({sql.every(tests)}, false)"


def _partition_no_sql(fields: EntityFields, input: MappingInput) -> str:
    """SQL for the partition that an entity of the graph is in, by the property that stores the partition's column."""
    partition = input.source.settings.partition
    stored = fields.named(input.stored_as(partition.column)) if partition else None
    return sql.partition_number(stored.column, stored.kind, partition) if partition and stored else str(NOT_PARTITIONED)


def _why_missing_is_unknown(context: LoadContext, wanted: Wanted) -> str | None:
    """Only a whole read shows what is missing. Gives the reason if this read was not whole."""
    has_no_key = sql.some(f"{column} IS NULL" for column in wanted.key_columns)
    for mapped in wanted.mapped:
        name, unreadable = mapped.input.source.name, f"status = {INVALID} AND counted_in IS NOT NULL AND {has_no_key}"
        if mapped.input.source.topic and mapped.input.source.topic.is_truncated:
            return f"{name} no longer has its first messages"
        if mapped.input.slice.since is not None:
            return f"{name} was read from its cursor on; `--full` reads all of it"
        if not mapped.read and not _has_other_partitions(context, mapped.input):
            return f"{name} is empty"
        if partial := next((other for other in mapped.input.source.upstream if other.invalid or other.absent), None):
            return f"{name} reads {partial.name}, which has {'invalid rows' if partial.invalid else 'absent files'}"
        if mapped.invalid and context.workspace.count(mapped.rows.where(unreadable)):
            return f"{name} has a refused row whose key cannot be read"
    return None


def _has_other_partitions(context: LoadContext, input: MappingInput) -> bool:
    """A column's partition may rightly be empty. A database that gave only that is read whole before a delete."""
    source = input.source
    is_by_column = bool(source.settings.partition) and not source.settings.is_split
    return is_by_column and (source.is_partial or context.workspace.count(source.rows) > 0)
