"""A mapping applied to its source's rows: exploded, filtered, converted, and each given a status."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph_etl.graph.entities import Field
from graph_etl.model.mappings import Delete
from graph_etl.model.parts import allowed
from graph_etl.sources.limits import MOST_LISTED_ROWS
from graph_etl.sources.reader import no_partition_fault
from graph_etl.staging import sql
from graph_etl.staging.conditions import conditions_sql, exploded, where_sql
from graph_etl.staging.conversions import Conversion, conversion_table
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import plural
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.window import NOT_PARTITIONED
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import BOOLEAN, FLOAT, FLOAT_LIST, STRING, ValueType

ACCEPTED, FILTERED, INVALID, NO_REFERENCE, OUTSIDE_PARTITIONS = range(5)
MOST_INDEXED_BYTES = 8000  # Neo4j's indexes take a little over this.
# Accepted rows are counted later, once it is known which of them stand for an entity.
_COUNTED_AS = {FILTERED: "filtered", INVALID: "invalid", NO_REFERENCE: "no_reference", OUTSIDE_PARTITIONS: "filtered"}


@dataclass(frozen=True, eq=False)
class Mapped:
    """One mapping's rows, and how many of the slice's were `read` and `invalid`.

    Beside the selected fields, `rows` has these columns:

    - `row`: the row's number in its staged source, and `mapping`: the input's number.
    - `item`: sorts the rows that `explode` made of one row's objects.
    - `status`: one of the constants above, and `why`: the reason if that is INVALID.
    - `partition_no`: the row's partition, and `counted_in`: the same, but NULL outside the run's slice.
    - `latest`, `cursor_value` and `is_deleted`: the values of `on_conflict`, `cursor` and `delete: {when}`.

    Some fields are not in `rows`. `derived` has SQL for each, over `merged_columns`, once an entity's rows are merged.
    """

    input: MappingInput
    rows: Relation
    read: int
    invalid: int
    merged_columns: dict[str, str]
    derived: dict[str, str]


class RowMapper:
    """Builds the view of one mapping's rows. Callers select fields and add refusals, and then call `finish`."""

    def __init__(self, workspace: Workspace, input: MappingInput) -> None:
        self.input = input
        self.source_rows = exploded(input, input.source.rows.with_columns(counted_in=input.counted_in_sql))
        self.selected: dict[str, str] = {}  # SQL for each field's column, over the source's rows as `s`.
        self.merged_columns: dict[str, str] = {}  # Selected columns that are no field, with their source's column.
        self.derived: dict[str, str] = {}
        self._workspace = workspace
        self._conversions: dict[Conversion, Relation] = {}
        self._refusals: list[str] = []
        self._conditions = [where_sql(input)]
        self._candidates, self._set_aside = self.source_rows, list[Relation]()

    def select_key(self, fields: Sequence[Field], columns: dict[str, str]) -> list[str]:
        """Select a key or an end, and give SQL for each of its columns being empty."""
        for field in fields:
            value = self.selected[field.column] = self._converted(columns[field.name], field.kind, is_key=True)
            if field.kind == FLOAT:
                self.refuse(f"isnan({value})", f"the key {columns[field.name]} is NaN.")
        return [f"{self.selected[field.column]} IS NULL" for field in fields]

    def select_values(self, fields: EntityFields) -> None:
        """Select each property: this mapping's own value, or NULL."""
        columns, constants = self.input.fields, self.input.constants
        for value in (value for value in fields.values if not value.is_label):
            if value.name not in columns and constants.get(value.name) is None:
                self.selected[value.column] = sql.null(value.kind)
            elif value.name in columns:
                is_unique = value.name in self.input.mapping.unique_properties
                self.selected[value.column] = self._converted(columns[value.name], value.kind, is_key=is_unique)
            else:
                self.selected[value.column] = sql.constant(constants[value.name])

    def keep(self, condition: str) -> None:
        """Filter out the rows that do not meet a condition, which is never NULL."""
        self._conditions.append(condition)

    def set_aside(self, condition: str) -> None:
        """Count the valid rows that meet a condition as filtered, and keep them out of the view.

        Each use of the view is then quicker. Such rows pick no entity, so this is only for an asset with no slice.
        """
        is_aside = f"reason IS NULL AND {condition}"
        self._set_aside.append(self._candidates.where(is_aside))
        self._candidates = self._workspace.table("candidates", self._candidates.where(f"NOT ({is_aside})"))

    def refuse(self, condition: str, reason: str) -> None:
        """Make the rows that meet a condition invalid."""
        self._refusals.append(f"CASE WHEN {condition} THEN {sql.constant(reason)} END")

    def refuse_showing(self, condition: str, column: str, value: str, reason: str) -> None:
        """As `refuse`, for rows in which a column has a value. The reason follows that value."""
        shown = f"{sql.constant(f'{column} is ')} || chr(39) || left({value}, 100) || chr(39)"
        self._refusals.append(f"CASE WHEN {condition} THEN {shown} || {sql.constant(f', {reason}')} END")

    def finish(self, ledger: Ledger, no_reference: str) -> Mapped:
        """Make the view, and count its rows. `no_reference` is SQL for a row that names no entity."""
        rows = self._view(no_reference)
        if self.input.is_borrowed:
            return Mapped(self.input, rows, 0, 0, self.merged_columns, self.derived)
        totals, read = dict.fromkeys(_COUNTED_AS, 0), ledger.tally(self.source_rows, "read")
        for aside in self._set_aside:
            ledger.tally(aside, "filtered")
        not_accepted = rows.where(f"counted_in IS NOT NULL AND status <> {ACCEPTED}")
        for partition_no, status, number in self._workspace.rows(
            not_accepted.group_by("counted_in", "status", n="count(*)")
        ):
            ledger.add(partition_no, _COUNTED_AS[status], number)
            totals[status] += number
        mapped = Mapped(self.input, rows, read, totals[INVALID], self.merged_columns, self.derived)
        invalid = mapped.rows.where(f"status = {INVALID} AND counted_in IS NOT NULL").select("row", "why")
        _reject_invalid(ledger, self.input.source, invalid, mapped.invalid, read)
        _reject_upstream(ledger, self.input.source)
        _reject_unpartitioned(ledger, mapped, totals[OUTSIDE_PARTITIONS])
        for count in ("read", "filtered"):  # The rows that never reached the workspace.
            ledger.add(NOT_PARTITIONED, count, self.input.source.dropped + self.input.source.unpartitioned)
        return mapped

    def _converted(self, column: str, kind: ValueType, *, is_key: bool = False) -> str:
        """SQL for a column as a type. A key is also trimmed, is never '', and has its zone set to UTC."""
        source = self.input.source
        if column not in source.filled:
            return sql.null(kind)
        value = f"s.{source.column(column)}"
        if (own := self.input.kind(column)) != kind and (own.dimensions or kind.dimensions):
            if kind == FLOAT_LIST:
                return f"{self._workspace.database.vectors.numbers_sql(value)}::DOUBLE[]"
            cause = f"{column} and an earlier mapping's column for its property are not vectors of one length."
            raise self.input.error(f"{cause} Give both the same `type` and `dimensions`.", "properties")
        needs_tidying = is_key and (column in source.padded or kind.scalar == "zoned_datetime")
        if own != kind or needs_tidying:
            if (conversion := Conversion(column, kind, is_key)) not in self._conversions:
                self._conversions[conversion] = conversion_table(
                    self._workspace, self.input, self.source_rows, conversion
                )
                self._refusals.append(f"{self._conversions[conversion]}.fault")
            value = f"{self._conversions[conversion]}.value"
        return f"nullif({value}, '')" if is_key and kind == STRING else value

    def is_deleted_sql(self, rule: Delete) -> str:
        """SQL for whether a rule marks a row as deleted."""
        if not (column := rule.when):
            return conditions_sql(self.input, rule.conditions, "delete", "when")
        if self.input.kind(column).scalar in sql.MOMENTS:
            return f"s.{self.input.source.column(column)} IS NOT NULL"
        return f"coalesce({self._converted(column, BOOLEAN)}, false)"

    def _view(self, no_reference: str) -> Relation:
        input, source, mapping = self.input, self.input.source, self.input.mapping
        latest = mapping.on_conflict.latest
        if latest in source.filled and input.kind(str(latest)) == STRING:
            cause = f"{latest} is text, in which 9 comes after 10. Under `columns`, give it its type."
            raise input.error(cause, "on_conflict")
        is_deleted = self.is_deleted_sql(mapping.delete) if mapping.delete and mapping.deleted_when else "false"
        why = f"coalesce({sql.listed(['s.reason', *self._refusals])})"
        joins = " ".join(
            f"LEFT JOIN {table} ON {table}.given = s.{source.column(conversion.column)}"
            for conversion, table in self._conversions.items()
        )
        rows = Relation(f"{self._candidates} s {joins}", self.source_rows.columns).select(
            "row",
            "counted_in",
            "partition_no",
            item=input.item_order or "0",
            mapping=f"{input.number}::SMALLINT",
            status=f"({self._status(why, no_reference)})::TINYINT",
            why=why,
            latest=source.ordered(latest) if latest else "NULL::BOOLEAN",
            cursor_value=input.cursor_value_sql,
            is_deleted=is_deleted,
            **self.selected,
        )
        return self._workspace.view("mapped", rows)

    def _status(self, why: str, no_reference: str) -> str:
        source, explode = self.input.source, self.input.mapping.explode
        has_no_item = f"s.{source.column(explode[-1])} IS NULL" if explode else "false"
        return (
            f"CASE WHEN s.fault_code = 'no_partition' THEN {OUTSIDE_PARTITIONS} "
            f"WHEN s.reason IS NOT NULL THEN {INVALID} "
            f"WHEN NOT {sql.every(self._conditions)} THEN {FILTERED} "
            f"WHEN partition_no IS NULL THEN {OUTSIDE_PARTITIONS} "
            f"WHEN {why} IS NOT NULL AND NOT {has_no_item} THEN {INVALID} "
            f"WHEN {has_no_item} OR {no_reference} THEN {NO_REFERENCE} ELSE {ACCEPTED} END"
        )


def _reject_invalid(ledger: Ledger, source: StagedSource, rows: Relation, invalid: int, read: int) -> None:
    if not invalid:
        return
    settings, found, problem, fix = source.settings, f"{source.name} has {plural(invalid, 'invalid row')}", None, ""
    if settings.on_invalid == "fail":
        problem, fix = f"{found}:", "Correct them, or set `on_invalid: skip` on the source to load the others."
        if settings.kafka:
            fix = "A message cannot be corrected. If the model is right, give the source `on_invalid: skip`."
    elif settings.max_invalid and invalid > allowed(settings.max_invalid, read):
        problem = f"{found}, more than `max_invalid` {settings.max_invalid}:"
    ledger.reject(source, rows, problem, fix)


def _reject_upstream(ledger: Ledger, source: StagedSource) -> None:
    """A query never sees its upstream's invalid rows, so they are in none of the asset's counts."""
    for other in source.upstream:
        if other.invalid and other.name not in ledger.invalid_upstream:
            ledger.invalid_upstream[other.name] = other.invalid
            rows = other.rows.where("reason IS NOT NULL").select("row", why="reason")
            _reject_invalid(ledger, other, rows, other.invalid, ledger.workspace.count(other.rows))
            skipped = plural(other.invalid, "invalid row")
            ledger.warnings.append(f"The query of {source.name} ran without {skipped} of {other.name}.")


def _reject_unpartitioned(ledger: Ledger, mapped: Mapped, staged: int) -> None:
    """List the first of the rows in no partition. A database left the rest of them out, and only counted those."""
    source, partition = mapped.input.source, mapped.input.source.settings.partition
    if not partition or not partition.column or not (outside := staged + source.unpartitioned):
        return
    ledger.unpartitioned += outside
    rows = source.rows.semi_join(mapped.rows.where(f"status = {OUTSIDE_PARTITIONS}").select("row"), ["row"])
    # Rows without a value come first, since no other `start` or `values` would take them in.
    order = f"reason IS NOT NULL OR {source.column(partition.column)} IS NOT NULL, row"
    first = rows.limit(MOST_LISTED_ROWS, order)
    ledger.reject(source, first.select("row", why=sql.constant(str(no_partition_fault(partition.column)))))
    listed = f" The rejects file lists {MOST_LISTED_ROWS:,} of them." if outside > MOST_LISTED_ROWS else ""
    ledger.warnings.append(f"{source.name} has {plural(outside, 'row')} in no partition, counted as filtered.{listed}")
