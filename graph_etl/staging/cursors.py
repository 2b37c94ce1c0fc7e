"""Each mapping's watermark: how far its source's cursor has been read."""

import datetime as dt
from pkgutil import resolve_name
from typing import Any

from graph_etl.graph.state_format import AssetState, Mark
from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Model
from graph_etl.model.sources import FILE_KINDS
from graph_etl.model.versions import mapping_version
from graph_etl.sources.lake.reader import open_table
from graph_etl.sources.urls import is_url
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.relation import union
from graph_etl.staging.window import Slice

# A time without a zone may be this far behind UTC and still be in the future.
FURTHEST_OFFSET = dt.timedelta(hours=12)
# The options of a URL that choose the server, database or schema. Others, such as tokens, may change at any time.
_PLACING_OPTIONS = ("host", "port", "dbname", "database", "schema", "service", "options", "unix_socket", "odbc_connect")


def state_key(model: Model, mapping: Mapping) -> str:
    """What a mapping's watermark is saved under: a fingerprint of it and of the database or file that it reads."""
    source, origin = model.source_of(mapping), ""
    if source.database_name:  # By name, so that only a model with a database pays for SQLAlchemy.
        url = resolve_name("graph_etl.sources.sql.connection:database_url")(model, source.database_name)
        options = sorted(option for option in url.query.items() if option[0] in _PLACING_OPTIONS)
        origin = repr((url.username, url.host, url.port, url.database, options))
    elif source.is_lake_table:
        origin = open_table(model, str(mapping.source)).address()
    elif source.kind in FILE_KINDS and not is_url(source.location):
        origin = str(model.folder / source.location)
    return mapping_version(model, mapping, origin)


def slice_after_watermark(model: Model, mapping: Mapping, state: AssetState, rows: Slice) -> Slice:
    """Those of some rows that a mapping's watermark does not cover."""
    cursor = model.source_of(mapping).cursor
    if not cursor or not (mark := _saved_watermark(model, mapping, state)):
        return rows
    value: Any = dt.datetime.fromisoformat(mark.value) if isinstance(mark.value, str) else mark.value
    marked = set(mark.partitions)
    unmarked = tuple(key for key in rows.partitions if key not in marked)
    return Slice(rows.partitions, value - cursor.lag if cursor.lag else value, unmarked)


def next_watermarks(context: AssetContext, state: AssetState) -> dict[str, Mark]:
    """The watermarks to save once the changes are written. A backfill moves none."""
    if context.window.partitions is not None:
        return state.marks
    marks = {}
    for input in (input for input in context.own_inputs if input.source.settings.cursor):
        key, value = state_key(context.model, input.mapping), _next_value(context, input)
        if value is not None:
            value = value.isoformat() if isinstance(value, dt.datetime) else value
            marks[key] = Mark(value=value, partitions=input.partitions)
        elif input.slice.since is not None and (saved := _saved_watermark(context.model, input.mapping, state)):
            marks[key] = saved
    return marks


def _saved_watermark(model: Model, mapping: Mapping, state: AssetState) -> Mark | None:
    """Format 1 kept a watermark under the mapping's version alone."""
    return state.marks.get(state_key(model, mapping)) or state.marks.get(mapping_version(model, mapping))


def _next_value(context: AssetContext, input: MappingInput) -> Any:
    source, cursor = input.first_read or input.source, input.source.settings.cursor
    if not cursor or cursor.column not in source.filled:
        return None
    kind, value = source.kinds[cursor.column], source.ordered(cursor.column)
    is_time, place = kind.scalar in sql.MOMENTS, (*source.model_place, "cursor")
    if kind.is_list or not (is_time or kind.scalar in ("integer", "float")):
        cause = f"{cursor.column} is a {kind}. Under `columns`, type it as datetime, date, integer or float."
        raise context.model.error(place, cause)
    if cursor.lag and is_time != isinstance(cursor.lag, dt.timedelta):
        cause = f"{cursor.column} is a {kind}, so `lag` is {'a time such as 10m' if is_time else 'a plain number'}."
        raise context.model.error(place, cause)
    # One row stamped in the future must not hide all that come before its time.
    now = dt.datetime.now(dt.UTC).replace(tzinfo=None)
    now = now if kind.scalar == "zoned_datetime" else now - FURTHEST_OFFSET
    is_past = f"{value} <= {sql.constant(now)}" if is_time else f"isfinite({value})"
    past = source.rows.where(f"{is_past} AND partition_no IS NOT NULL")
    highest = context.workspace.value(past.select(highest=f"max({value})"))
    if highest is None or not (waiting := context.ledger.waiting.get(input.number)):
        return highest
    held_back = input.source.rows.semi_join(union(waiting), ["row"])
    oldest = context.workspace.value(held_back.select(oldest=f"min({input.source.ordered(cursor.column)})"))
    return highest if oldest is None else min(highest, oldest)
