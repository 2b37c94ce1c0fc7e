"""Extra labels, which are staged and compared as fields that are true or false."""

from graph_etl.load.context import LoadContext
from graph_etl.model.sharing import host_labels
from graph_etl.staging import sql
from graph_etl.staging.conditions import where_sql
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.mapped import RowMapper
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.type_column import is_unfit_name_sql
from graph_etl.values.types import BOOLEAN

MOST_LABELS = 200
_IS_UNFIT = is_unfit_name_sql("name")


def column_labels(context: LoadContext, mappers: list[RowMapper]) -> list[str]:
    """The labels that the asset's columns give now, or gave in an earlier load and so may have to be taken off."""
    found = {name for mapper in mappers if not mapper.input.is_borrowed for name in _values(context, mapper)}
    return sorted(found.union(context.recalled.own.labels) - {context.entry.name, *_other_entries(context)})


def with_label_fields(context: LoadContext, fields: EntityFields, from_columns: list[str]) -> EntityFields:
    """The fields, with one more for each extra label that the asset's mappings give."""
    label, own = context.entry.name, fields.own_inputs
    if set(host_labels(context.model, label)) & set(context.entry.labels):  # A host's nodes may lack this label.
        fields = fields.with_value(label, BOOLEAN, own, is_label=True)
    for name in dict.fromkeys([*context.entry.labels[1:], *from_columns]):
        givers = [
            input
            for input in fields.inputs
            if name in input.mapping.fixed_labels
            or (name in from_columns and input.mapping.label_columns)
            or any(_gives_by_where(other, input, name) for other in own)
        ]
        if any(input in own for input in givers):
            fields = fields.with_value(name, BOOLEAN, givers, is_label=True)
    return fields


def select_labels(context: LoadContext, mapper: RowMapper, fields: EntityFields) -> None:
    """Select the names in each label column, and derive each label's field from them once rows are merged."""
    input, lists = mapper.input, []
    for number, column in enumerate(input.mapping.label_columns):
        names, taken = _names_sql(input, column), sql.constant(_other_entries(context))
        # Another entry would take such nodes for its own, and might delete them.
        reason = "its label is one that another entry loads. Change the value, or use `where`."
        mapper.refuse(f"list_has_any({names}, {taken}::VARCHAR[])", reason)
        mapper.refuse(
            f"len(list_filter({names}, lambda name: {_IS_UNFIT})) > 0", "its label is not a name that may be used."
        )
        lists.append(f"labels{number}")
        mapper.selected[lists[-1]] = f"nullif(list_sort(list_distinct({names})), [])"
        mapper.merged_columns[lists[-1]] = column
    for value in (value for value in fields.values if value.is_label):
        is_fixed = value.name in (context.entry.name, *input.mapping.fixed_labels)
        is_listed = sql.some(f"list_contains({names}, {sql.constant(value.name)})" for names in lists)
        is_given = lists and input in fields.givers[value.column]
        mapper.derived[value.column] = "true" if is_fixed else is_listed if is_given else "NULL::BOOLEAN"


def _other_entries(context: LoadContext) -> list[str]:
    entries = context.model.loaded_entries
    return [entry.name for entry in entries if entry.kind == "node" and entry.name != context.entry.name]


def _values(context: LoadContext, mapper: RowMapper) -> set[str]:
    input, found = mapper.input, set[str]()
    rows = mapper.source_rows.where(f"reason IS NULL AND {input.is_loaded_sql} AND {where_sql(input)}")
    for column in input.mapping.label_columns:
        names = rows.select(name=f"unnest({_names_sql(input, column)})").where(f"NOT {_IS_UNFIT}")
        found.update(name for (name,) in context.workspace.rows(names.group_by("name").limit(MOST_LABELS + 1)))
        if len(found) > MOST_LABELS:
            cause = f"{column} has over {MOST_LABELS} values, too many for labels. Load it as a property."
            raise input.error(cause, "labels")
    return found


def _gives_by_where(giver: MappingInput, input: MappingInput, label: str) -> bool:
    """Whether an input's rows get a label from another mapping of the same nodes once they meet its `where`."""
    return (
        giver.mapping.has_same_rows(input.mapping) and bool(giver.mapping.where) and label in giver.mapping.fixed_labels
    )


def _names_sql(input: MappingInput, column: str) -> str:
    """SQL for the list of labels in a row's column, which may hold one or a list."""
    value = input.source.column(column)
    values = value if input.kind(column).is_list else f"[{value}]"
    return f"list_filter(list_transform({values}, lambda given: trim(given::VARCHAR)), lambda name: name <> '')"
