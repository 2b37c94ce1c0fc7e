"""A staged column as another kind, by the rules that read sources. DuckDB's own casts round and guess."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.graph.values import Kind
from graph_etl.load.feed import Feed
from graph_etl.load.workspace import Workspace
from graph_etl.sources.convert import Converter, each_distinct, type_of
from graph_etl.sources.temporals import HAS_OFFSET, in_utc


class Target(NamedTuple):
    """A column, and what is wanted of it."""

    column: str
    kind: Kind
    is_key: bool


def conversions(workspace: Workspace, feed: Feed, rows: str, target: Target) -> str:
    """A table with each distinct value as `given`, and its `value` or its `fault`."""
    column, arrow = feed.source.column(target.column), feed.kind(target.column).arrow
    batches = workspace.batches(f"SELECT DISTINCT {column} FROM {rows} WHERE {column} IS NOT NULL UNION SELECT NULL")
    return workspace.store("conversion", (_converted(feed, batch[0].cast(arrow), target) for batch in batches))


def _converted(feed: Feed, given: pa.Array, target: Target) -> pa.Table:
    name, kind, is_key = target
    values = pc.utf8_trim_whitespace(given) if is_key and name in feed.source.padded else given
    values, faults = Converter(type_of(kind)).convert(values, type_of(feed.kind(name)))
    if kind.scalar.endswith("time") and not kind.is_list:
        unlike = pc.not_equal(pc.match_substring_regex(values, HAS_OFFSET), kind.scalar.startswith("zoned"))
        for row in pc.indices_nonzero(unlike).to_pylist():
            faults[row] = f"{values[row]} is not a {kind}. Give the columns on both sides a `timezone`."
    if is_key and kind == Kind("zoned_datetime"):
        values = each_distinct(values, in_utc, kind.arrow).values
    reasons = [f"{name} {faults[row]}" if row in faults else None for row in range(len(given))]
    return pa.table({"given": given, "value": values, "fault": pa.array(reasons, pa.string())})
