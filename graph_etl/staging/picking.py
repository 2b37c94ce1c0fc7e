"""The one rule for slices: a slice only picks entities, and all the rows of those entities decide their values.

A row outside the slice is not counted. It takes part in the decision unless its partition has never been loaded.
A file is read whole anyway. A database, or a path for each partition, gives only the slice at first, and is read
again where other rows could change the result.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from graph_etl.graph.entities import Field
from graph_etl.model.columns import Column
from graph_etl.sources.reader import Bounds
from graph_etl.staging.context import AssetContext
from graph_etl.staging.fields import column_names
from graph_etl.staging.mapped import Mapped
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.window import Slice
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import INTEGER, STRING

MOST_ASKED_KEYS = 20_000  # For more keys than these, a database is read whole.


@dataclass(frozen=True)
class Picks:
    """The entities that some mappings' slices pick: a relation of `fields`, or None for all entities.

    `columns` has, for each mapping, the source's columns that those fields come from.
    """

    rows: Relation | None
    fields: list[Field]
    columns: dict[MappingInput, list[str]]


def pick(workspace: Workspace, all_mapped: list[Mapped], fields: list[Field], columns: list[list[str]]) -> Picks:
    """The entities that have a row in a slice. With no `fields` to tell them by, all entities."""
    inputs, rows, names = [mapped.input for mapped in all_mapped], None, column_names(fields)
    if fields and any(input.is_slice for input in inputs) and not any(input.picks_all for input in inputs):
        in_slices = union(mapped.rows.where("counted_in IS NOT NULL").select(*names) for mapped in all_mapped)
        rows = workspace.table("picks", in_slices.group_by(*names))
    return Picks(rows, fields, dict(zip(inputs, columns, strict=True)))


def deciding_rows(workspace: Workspace, mapped: Mapped, picks: Picks) -> Relation:
    """A mapping's rows in the slice, and its other rows of the picked entities."""
    if not mapped.input.is_slice:
        return mapped.rows
    others = mapped.rows.where(f"counted_in IS NULL AND {mapped.input.is_loaded_sql}")
    if picks.rows:
        others = others.semi_join(picks.rows, picks.rows.columns)
    return workspace.table("deciding", union([mapped.rows.where("counted_in IS NOT NULL"), others]))


def with_other_rows(context: AssetContext, picks: Picks, partitions: Iterable[str]) -> dict[MappingInput, MappingInput]:
    """The inputs that lack rows of the picked entities, each with an input that has them.

    Those rows lie before a watermark, or in these `partitions`.
    """
    found: dict[MappingInput, MappingInput] = {}
    if _has_all_rows(picks) or (picks.rows and not context.workspace.count(picks.rows)):
        return found
    for input in (input for input in picks.columns if input.source.is_partial and not input.is_borrowed):
        settings = input.source.settings
        rows = Slice(input.slice.partitions).with_partitions(settings, partitions)
        if rows != input.slice and not input.source.topic:
            takes_keys = settings.takes_bounds or input.source.request.changes
            keys = _keys_to_ask_for(context.workspace, picks, input) if takes_keys else None
            found[input] = read_again(context, input, replace(rows, keys=keys))
    return found


def read_again(context: AssetContext, input: MappingInput, rows: Slice) -> MappingInput:
    """An input with the same slice, whose staged source has more rows."""
    spellings = input.earlier_spellings | input.source.spellings
    staged = context.sources.staged(input.source.name, rows, context.progress, spellings)
    return replace(input, source=staged, first_read=input.first_read or input.source)


def _has_all_rows(picks: Picks) -> bool:
    """Whether the read was for all rows of each entity, or a table's primary key shows that each has only one."""
    (input, columns), *others = (pair for pair in picks.columns.items() if not pair[0].is_borrowed)
    if not picks.rows or any((other.source, theirs) != (input.source, columns) for other, theirs in others):
        return False
    declared = input.source.settings.columns
    distinct = {
        column for field, column in zip(picks.fields, columns, strict=True) if _stays_distinct(input, column, field)
    }
    if any(key <= distinct for key in input.source.whole_keys):
        return True
    intact = {column for column in distinct if not declared.get(column, Column()).given("type", "trim", "case")}
    return bool(input.source.primary_key) and input.source.primary_key <= intact


def _stays_distinct(input: MappingInput, column: str, field: Field) -> bool:
    """Whether the source has the column itself, and different values of it are different values of a key's field."""
    is_own = column not in input.mapping.explode and column not in input.source.lists
    return is_own and input.kind(column) in (field.kind, INTEGER)


def _keys_to_ask_for(workspace: Workspace, picks: Picks, input: MappingInput) -> Bounds | None:
    """The picked values of the first column that a database can filter on. Any one column finds all their rows."""
    for field, column in zip(picks.fields, picks.columns[input], strict=True):
        if picks.rows and field.kind in (INTEGER, STRING) and _stays_distinct(input, column, field):
            distinct = picks.rows.group_by(field.column).limit(MOST_ASKED_KEYS + 1, field.column)
            values = [str(value) for (value,) in workspace.rows(distinct) if value is not None]
            if 0 < len(values) <= MOST_ASKED_KEYS:
                return Bounds(column, values=tuple(values))
    return None
