"""The relationship type of each row, where a column gives it."""

from collections.abc import Collection, Iterable

from graph_etl.graph.entities import TYPE_COLUMN
from graph_etl.graph.names import OURS
from graph_etl.model.type_column import OneType
from graph_etl.staging import sql
from graph_etl.staging.conditions import exploded, where_sql
from graph_etl.staging.mapped import RowMapper
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace

MOST_NAME_BYTES = 1000
_MOST_COMPARED = 4


def is_unfit_name_sql(name: str) -> str:
    """SQL for whether some text may not be a label or a type."""
    return f"(starts_with({name}, '{OURS}') OR contains({name}, chr(0)) OR strlen({name}) > {MOST_NAME_BYTES})"


def is_among_sql(value: str, names: Iterable[str]) -> str:
    """SQL for whether a value is one of some names. It is never NULL."""
    listed = sql.listed(map(sql.constant, names := sorted(names)))
    if len(names) > _MOST_COMPARED:  # A subquery is hashed, where a list is compared item by item.
        listed = f"SELECT unnest([{listed}])"
    return f"coalesce({value} IN ({listed}), false)" if names else "false"


def select_listed_type(mapper: RowMapper, no_reference: str) -> None:
    """Keep the rows of a mapping's one type, if it has one, and refuse those whose value is not listed.

    Such a row says nothing of this type's relationships, unless its type is only missing. `of_type` leaves it out.
    """
    one = mapper.input.mapping.type_column
    if not isinstance(one, OneType):
        return
    value = _value_sql(mapper.input)
    if mapper.input.source.topic:  # A deletion that does not say its type is one of any type.
        value = f"coalesce({value}, CASE WHEN s.is_deletion THEN {sql.constant(min(one.taken))} END)"
        no_reference = sql.some([no_reference, "s.is_deletion"])
    is_own = is_among_sql(value, one.taken)
    mapper.keep(f"NOT {is_among_sql(value, one.others)}" if one.values else is_own)
    _refuse_empty(mapper, no_reference)
    mapper.refuse_showing(f"NOT {is_own}", one.column, value, "which is not under the `values` of `type`.")
    mapper.selected["has_other_type"] = f"NOT {is_own} AND ({value} IS NOT NULL OR {no_reference})"


def set_other_types_aside(mapper: RowMapper) -> None:
    """Spare one listed type's asset the rows of the other types, which are most rows where there are many types."""
    one, source = mapper.input.mapping.type_column, mapper.input.source
    if isinstance(one, OneType) and one.others and one.column in source.filled and not source.topic:
        mapper.set_aside(is_among_sql(f"{source.column(one.column)}::VARCHAR", one.others))


def of_type(rows: Relation) -> Relation:
    """Those of a mapping's rows that may be of its type."""
    return rows.where("NOT has_other_type") if "has_other_type" in rows.columns else rows


def select_open_type(mapper: RowMapper, no_reference: str, locked: Collection[str], taken: Collection[str]) -> None:
    """Select each row's type for an open set, which has `locked` its types. The `taken` ones are other entries'."""
    input = mapper.input
    assert input.mapping.type_column
    value, column = _value_sql(input), input.mapping.type_column.column
    mapper.selected[TYPE_COLUMN] = value
    _refuse_empty(mapper, no_reference)
    mapper.refuse(is_unfit_name_sql(value), f"the type {column} is not a name that may be used.")
    reason = "which is a type that another entry loads. Change the value, or use `where`."
    mapper.refuse_showing(is_among_sql(value, taken), column, value, reason)
    if input.first_read:  # A type that only the second read found has no lock. Its rows are left to their own slice.
        is_new = (
            f"{input.is_loaded_sql} AND NOT {is_among_sql(value, [*locked, *taken])} AND NOT {is_unfit_name_sql(value)}"
        )
        mapper.keep(f"NOT coalesce({is_new}, false)")


def types_in(workspace: Workspace, input: MappingInput, most: int) -> set[str]:
    """Up to so many of the types that a mapping's rows have in the partitions that are loaded."""
    rows = exploded(input, input.source.rows).where(f"reason IS NULL AND {input.is_loaded_sql} AND {where_sql(input)}")
    names = rows.select(name=_value_sql(input)).group_by("name").where(f"NOT {is_unfit_name_sql('name')}")
    return {name for (name,) in workspace.rows(names.limit(most))}


def _refuse_empty(mapper: RowMapper, no_reference: str) -> None:
    assert mapper.input.mapping.type_column
    column = mapper.input.mapping.type_column.column
    mapper.refuse(f"{_value_sql(mapper.input)} IS NULL AND NOT {no_reference}", f"the type {column} is empty.")


def _value_sql(input: MappingInput) -> str:
    """As in a key, spaces around the value are not part of it."""
    assert input.mapping.type_column
    column = input.mapping.type_column.column
    if column not in input.source.filled:
        return "NULL::VARCHAR"
    if input.kind(column).is_list:
        raise input.error(f"{column} is a list. Add `explode: {column}` for a relationship of each type.", "type")
    text = f"{input.source.column(column)}::VARCHAR"
    # To trim each row would take longer than all the rest of staging.
    is_untidy = f"{text} = '' OR starts_with({text}, ' ') OR ends_with({text}, ' ')"
    return f"CASE WHEN {is_untidy} THEN nullif(trim({text}), '') ELSE {text} END"
