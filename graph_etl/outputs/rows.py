"""The stage step for an output: its rows are checked and counted before anything is written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from graph_etl.graph.entities import Field
from graph_etl.graph.state_format import AssetState
from graph_etl.model.outputs import PARTITION_COLUMN, Output
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext
from graph_etl.staging.deduplicate import keep_rows, may_repeat
from graph_etl.staging.fields import EntityFields, column_names
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapped import ACCEPTED, RowMapper
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import describe_key_sql, plural
from graph_etl.staging.outcome import SAMPLES, Sample, Written
from graph_etl.staging.picking import Picks, deciding_rows, pick
from graph_etl.staging.relation import Relation
from graph_etl.staging.window import NOT_PARTITIONED, Window, partition_numbers
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import literal
from graph_etl.values.types import STRING, ValueType

# For SQL that gives a value of some type: the conditions under which a sink cannot hold it, each with the reason.
Limits = Callable[[str, ValueType], Iterable[tuple[str, str]]]


class CompetitorsUnread(Exception):
    """These partitions may have newer values for rows that were about to change. Nothing was written."""

    def __init__(self, partitions: Iterable[str]) -> None:
        self.partitions = tuple(partitions)


@dataclass(frozen=True)
class OutputRows:
    """The rows that an output sends."""

    workspace: Workspace
    input: MappingInput
    window: Window
    picks: Picks
    relation: Relation  # With `row`, `counted_in` and the column of each field.
    fields: list[Field]
    key: list[Field]  # With the fields of `scope`; empty unless the output has a `key`.
    scope: dict[Field, object]  # With staged values.
    partitions: dict[int, str]  # The keys of the run's partitions, by number.
    partition_field: Field | None  # Shows each row's partition, in a table whose partitions are overwritten.
    report: Written  # The columns and some samples, for a sink to add its own findings to.
    next_state: AssetState = field(default_factory=AssetState)


def stage_rows(context: AssetContext, limits: Limits) -> OutputRows:
    """Each row that is to be sent counts as `created`. What forbids sending any is among the ledger's problems."""
    ledger, (input,), output = context.ledger, context.inputs, context.model.file.outputs[context.entry.name]
    fields, mapper = EntityFields.of([input]), RowMapper(context.workspace, input)
    for part, is_empty in zip(fields.key, mapper.select_key(fields.key, output.key), strict=True):
        mapper.refuse(is_empty, f"the key {output.key[part.name]} is empty.")
    mapper.select_values(fields)
    fields, partition_field = _with_partition_field(fields, mapper, output)
    columns, scope = fields.key + fields.values, _scope(fields, mapper)
    for column in columns:
        for condition, reason in limits(mapper.selected[column.column], column.kind):
            mapper.refuse(condition, f"{column.name} {reason}")
    mapped = mapper.finish(ledger, "false")
    picks = pick(context.workspace, [mapped], fields.key, [list(output.key.values())])
    rows = (
        deciding_rows(context.workspace, mapped, picks)
        if output.upserts
        else mapped.rows.where("counted_in IS NOT NULL")
    )
    rows = rows.where(f"status = {ACCEPTED}")
    if fields.key:
        rows = _one_for_each_key(ledger, input, rows, fields.key, output)
    if output.upserts and input.is_slice:  # A row outside the slice counts once it is sent.
        ledger.add(NOT_PARTITIONED, "read", context.workspace.count(rows.where("counted_in IS NULL")))
        rows = rows.with_columns(counted_in=f"coalesce(counted_in, {NOT_PARTITIONED})")
    ledger.tally(rows, "created")
    scheme = input.source.settings.partition
    partitions = partition_numbers(scheme, input.partitions) if scheme else {}
    key = list(dict.fromkeys([*scope, *fields.key])) if fields.key else []
    properties = [shown._replace(is_key=fields.named(shown.name) in key) for shown in fields.properties()]
    report = Written(properties=properties, samples=_samples(context.workspace, input, rows, columns))
    return OutputRows(
        context.workspace, input, context.window, picks, rows, columns, key, scope, partitions, partition_field, report
    )


def _with_partition_field(fields: EntityFields, mapper: RowMapper, output: Output) -> tuple[EntityFields, Field | None]:
    input, partition = mapper.input, mapper.input.source.settings.partition
    if not partition or not output.to_table or output.key:
        return fields, None
    if partition.column:
        return fields, fields.named(input.stored_as(partition.column))
    if fields.named(PARTITION_COLUMN):
        raise input.error(
            f"the table gets a column {PARTITION_COLUMN}, and the source has one. Rename it under `columns`."
        )
    fields = fields.with_value(PARTITION_COLUMN, STRING, [input])
    mapper.selected[fields.values[-1].column] = f"{sql.constant(partition.keys())}[partition_no + 1]"
    return fields, fields.values[-1]


def _scope(fields: EntityFields, mapper: RowMapper) -> dict[Field, object]:
    """A row outside the scope is invalid, since the next run would not replace it."""
    scope = {}
    for name, text in mapper.input.mapping.scope.items():
        stored = fields.named(name)
        assert stored
        try:
            scope[stored] = literal(text, stored.kind)
        except ValueError as error:
            raise mapper.input.error(str(error), "scope", name) from None
        found, wanted = (
            sql.ordered(value, stored.kind) for value in (mapper.selected[stored.column], sql.constant(scope[stored]))
        )
        reason = f"{name} is not {text!r}, as `scope` says. To leave such rows out, use `where`."
        mapper.refuse(f"{found} IS DISTINCT FROM {wanted}", reason)
    return scope


def _one_for_each_key(
    ledger: Ledger, input: MappingInput, rows: Relation, key: list[Field], output: Output
) -> Relation:
    """The row of the latest partition wins, and then that of the highest cursor. Each file has its own partition."""
    identity = column_names(key) if output.upserts else ["partition_no", *column_names(key)]
    if not may_repeat(ledger.workspace, rows, identity):
        return rows
    ledger.tally_duplicates(rows, identity)
    if input.source.settings.is_sliced:
        is_first = "rank() OVER (entity ORDER BY partition_no DESC, cursor_value DESC NULLS LAST) = 1"
        rows = keep_rows(ledger.workspace, rows, identity, is_first)
    tied = ledger.workspace.table("tied", rows.group_by(*identity, n="count(*)").where("n > 1"))
    if number := ledger.workspace.count(tied):
        why = f"{describe_key_sql({part.name: part.column for part in key})} || ' is the key of several rows.'"
        ledger.reject(
            input.source,
            rows.semi_join(tied, identity).select("row", why=why),
            f"{input.source.name}: rows share a key ({plural(number, 'case')}):",
            "Add to `key`, or make the source give one row for each.",
            order="why",
        )
    return rows


def _samples(workspace: Workspace, input: MappingInput, rows: Relation, fields: list[Field]) -> list[Sample]:
    samples = []
    for row, *values in workspace.rows(rows.select("row", *column_names(fields)).limit(SAMPLES)):
        (place,) = workspace.rows(input.source.rows.where(f"row = {row}").select("origin", "line"))
        filled = {field.name: value for field, value in zip(fields, values, strict=True) if value is not None}
        samples.append(Sample("created", input.source.place(*place), {}, filled))
    return samples
