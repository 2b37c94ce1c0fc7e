"""Whether the types that the data shows suit a mapping's indexes, and how long an indexed value may be."""

from collections.abc import Sequence

from graph_etl.errors import nearest
from graph_etl.graph.entities import Field
from graph_etl.model.index_rules import FLOATS_IN_RANGE_INDEX
from graph_etl.staging import sql
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.mapped import MOST_INDEXED_BYTES, RowMapper
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.values.types import FLOAT_LIST, STRING, ValueType

_MOST_BYTES = {"range": MOST_INDEXED_BYTES, "unique": MOST_INDEXED_BYTES, "text": 32_000}
# Neo4j leaves a value of another type out of such an index, without a word.
_TAKES = {
    "text": ([STRING], "a string"),
    "point": ([ValueType("point")], "a point"),
    "fulltext": ([STRING, ValueType("string", is_list=True)], "strings and lists of them"),
}


def refuse_unindexable(mapper: RowMapper, fields: EntityFields) -> None:
    """Make the rows invalid that are too long for one of the mapping's indexes. Raises for an unfit property."""
    input = mapper.input
    _check_properties_exist(input, fields)
    for index in input.mapping.all_indexes:
        indexed = [field for field in map(fields.named, index.properties) if field]
        given = input.mapping.key | input.fields
        for _, name, kind, _ in (field for field in indexed if given.get(field.name) in input.source.filled):
            if index.type == "range" and kind == FLOAT_LIST:
                raise input.error(FLOATS_IN_RANGE_INDEX.format(name), "indexes")
            if index.type in _TAKES and kind not in _TAKES[index.type][0]:
                cause = f"{name} is a {kind}, and a {index.type} index takes only {_TAKES[index.type][1]}."
                raise input.error(f"{cause} Under `columns`, give it that type.", "indexes")
        if index.type in _MOST_BYTES:
            refuse_too_long(mapper, indexed, _MOST_BYTES[index.type])


def _check_properties_exist(input: MappingInput, fields: EntityFields) -> None:
    """Under `properties: all`, only the sources' columns show that an index or `unique` has a misspelled name."""
    entries, staged = input.model.loaded_entries, {one.place: one for one in fields.inputs}
    owners = {entry.state_name for entry in entries if input.place in entry.places}
    known = [field.name for field in fields.key + fields.values]
    for entry in (entry for entry in entries if entry.state_name in owners):
        for place, mapping in zip(entry.places, entry.mappings, strict=True):
            other = staged.get(place)
            if mapping.properties is None and not (other and _shows_all_columns(other)):
                return
            columns = [*other.source.own_columns, *other.earlier_columns] if other else []
            known += [*mapping.key, *mapping.scope, *mapping.fields(columns)]
    for index in input.mapping.all_indexes:
        for name in (name for name in index.properties if name not in known):
            raise input.error(f"there is no property {name!r}. {nearest(name, known)}", index.key)


def _shows_all_columns(input: MappingInput) -> bool:
    return bool(input.source.filled) and not (input.source.is_partial or input.is_sparse)


def refuse_too_long(mapper: RowMapper, fields: Sequence[Field], most_bytes: int = MOST_INDEXED_BYTES) -> None:
    """Make the rows invalid that are too long for an index on these fields."""
    if texts := [mapper.selected[field.column] for field in fields if field.kind.scalar == "string"]:
        size = " + ".join(f"coalesce(strlen({text}::VARCHAR), 0)" for text in texts)
        names = sql.listed(field.name for field in fields)
        mapper.refuse(f"{size} > {most_bytes}", f"{names} has over {most_bytes:,} bytes, too many to index.")
