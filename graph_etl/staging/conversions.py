"""A staged column as another type, by the rules that read sources. DuckDB's own casts round and guess."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import Converter, map_distinct, model_type
from graph_etl.values.temporals import HAS_OFFSET, in_utc
from graph_etl.values.types import ValueType


class Conversion(NamedTuple):
    """A source's column, the type that it is wanted in, and whether it is part of a key."""

    column: str
    kind: ValueType
    is_key: bool


def conversion_table(workspace: Workspace, input: MappingInput, rows: Relation, conversion: Conversion) -> Relation:
    """A table with each distinct value as `given`, and its `value` or its `fault`."""
    column, arrow = input.source.column(conversion.column), input.kind(conversion.column).arrow
    batches = workspace.batches(f"SELECT DISTINCT {column} FROM {rows} WHERE {column} IS NOT NULL UNION SELECT NULL")
    return workspace.store("conversion", (_converted(input, batch[0].cast(arrow), conversion) for batch in batches))


def _converted(input: MappingInput, given: pa.Array, conversion: Conversion) -> pa.Table:
    name, kind, is_key = conversion
    values = pc.utf8_trim_whitespace(given) if is_key and name in input.source.padded else given
    values, faults = Converter(model_type(kind)).convert(values, model_type(input.kind(name)))
    if kind.scalar.endswith("time") and not kind.is_list:
        unlike = pc.not_equal(pc.match_substring_regex(values, HAS_OFFSET), kind.scalar.startswith("zoned"))
        for row in pc.indices_nonzero(unlike).to_pylist():
            faults[row] = f"{values[row]} is not a {kind}. Give the columns on both sides a `timezone`."
    if is_key and kind == ValueType("zoned_datetime"):
        values = map_distinct(values, in_utc, kind.arrow).values
    reasons = [f"{name} {faults[row]}" if row in faults else None for row in range(len(given))]
    return pa.table({"given": given, "value": values, "fault": pa.array(reasons, pa.string())})
