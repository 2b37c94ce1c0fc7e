"""Reads a mapping's source for the old and the new key of each row."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from graph_etl.changes.groups import StoredMapping, WantedMapping
from graph_etl.graph.entities import Field
from graph_etl.migrate.context import MigrationContext
from graph_etl.model.columns import Column
from graph_etl.model.faults import ModelError
from graph_etl.sources.column import SourceColumn
from graph_etl.staging import sql
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapped import ACCEPTED, RowMapper
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.relation import Relation
from graph_etl.staging.source_cache import SourceCache
from graph_etl.staging.type_column import select_listed_type
from graph_etl.staging.window import Slice
from graph_etl.values.convert import Converted, map_distinct, model_type
from graph_etl.values.temporals import in_utc
from graph_etl.values.types import ValueType


def read_input(context: MigrationContext, before: StoredMapping, now: WantedMapping) -> MappingInput:
    """All rows of a mapping's source, with the columns of the old key too if the source still has them."""
    model, name = context.comparison.model, now.mapping.source
    rows = Slice.all_of(model.sources[name])
    with_old_key = replace(now.entry, mappings=(now.declared.model_copy(update={"key": before.mapping.key}),))
    wider = replace(model, entries=(*model.entries, replace(with_old_key, places=(now.place,))))
    try:
        staged = SourceCache(wider, context.workspace, lambda: context.graph).staged(name, rows, context.progress)
    except ModelError:
        staged = SourceCache(model, context.workspace, lambda: context.graph).staged(name, rows, context.progress)
    return MappingInput(model, now.place, now.declared, staged, slice=rows)


def key_rows(
    context: MigrationContext, input: MappingInput, keys: Sequence[tuple[list[Field], dict[str, str]]]
) -> Relation:
    """The rows that a load would accept, with the fields of some keys, each given with the columns that it takes."""
    mapper = RowMapper(context.workspace, input)
    is_empty = [test for fields, columns in keys for test in mapper.select_key(fields, columns)]
    select_listed_type(mapper, sql.some(is_empty))
    mapped = mapper.finish(Ledger(context.workspace), no_reference=sql.some(is_empty))
    return mapped.rows.where(f"status = {ACCEPTED}").select(*mapper.selected)


def converted(input: MappingInput, values: pa.Array, old: Field, new: Field) -> Converted:
    """Values of the graph, read as the source's column would read them now."""
    name, source = input.mapping.key[new.name], input.source
    declared = source.settings.columns.get(name)
    if not declared or declared.type != model_type(new.kind):
        declared = Column.model_validate(model_type(new.kind.item))
    column = SourceColumn(name, replace(source.request, spellings=source.spellings), declared)
    column.survey(values, model_type(old.kind), lambda _: "The graph")
    column.settle(suggests_decimal_comma=source.suggests_decimal_comma)
    result, faults = column.convert(values, model_type(old.kind), lambda _: "The graph")
    if new.kind == ValueType("zoned_datetime"):
        result = map_distinct(result, in_utc, new.kind.arrow).values
    if column.kind != new.kind:
        return Converted(pa.nulls(len(values), new.kind.arrow), dict.fromkeys(range(len(values)), f"is no {new.kind}."))
    return Converted(result, faults)
