"""Each mapping's mark: how far its source's cursor has been read."""

import datetime as dt
from collections.abc import Mapping as Lookup
from pkgutil import resolve_name
from typing import Any

from graph_etl.graph.state_format import AssetState, Mark
from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.window import Slice
from graph_etl.load.workspace import Workspace
from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Model
from graph_etl.model.sources import FILE_KINDS
from graph_etl.model.versions import mapping_version
from graph_etl.sources.urls import is_url

# A time without a zone may be this far behind UTC and still be in the future.
FURTHEST_OFFSET = dt.timedelta(hours=12)


def mark_name(model: Model, mapping: Mapping) -> str:
    """A fingerprint of a mapping and of the database or folder that it reads, however the model names that."""
    source, origin = model.source_of(mapping), ""
    if source.database_name:  # By name, so that only a model with a database pays for SQLAlchemy.
        origin = resolve_name("graph_etl.sources.databases:database_url")(model, source.database_name)
        query = {key: value for key, value in origin.query.items() if key in _PLACING_OPTIONS}
        origin = repr((origin.username, origin.host, origin.port, origin.database, sorted(query.items())))
    elif source.kind in FILE_KINDS and not is_url(source.location):
        origin = str(model.folder / source.location)
    return mapping_version(model, mapping, origin)


# The options of a URL that choose the server, database or schema. Others, such as tokens, may change at any time.
_PLACING_OPTIONS = ("host", "port", "dbname", "database", "schema", "service", "options", "unix_socket", "odbc_connect")


def slice_after_mark(model: Model, mapping: Mapping, state: AssetState, rows: Slice) -> Slice:
    """Those of the rows that the mapping's mark does not cover."""
    cursor = model.source_of(mapping).cursor
    if not cursor or not (mark := _saved_mark(model, mapping, state)):
        return rows
    value: Any = dt.datetime.fromisoformat(mark.value) if isinstance(mark.value, str) else mark.value
    marked = set(mark.partitions)
    unmarked = tuple(key for key in rows.partitions if key not in marked)
    return Slice(rows.partitions, value - cursor.lag if cursor.lag else value, unmarked)


def next_marks(
    workspace: Workspace, feeds: list[Feed], state: AssetState, waiting: Lookup[int, list[str]]
) -> dict[str, Mark]:
    """The marks to save once the changes are written. `waiting` has, by mapping, the rows that lack an end."""
    marks = {}
    for feed in (feed for feed in feeds if feed.settings.cursor and feed.lent is None):
        model = feed.source.request.model
        value = _next_value(workspace, feed, waiting.get(feed.number))
        if value is None and feed.since is not None and (saved := _saved_mark(model, feed.mapping, state)):
            marks[mark_name(model, feed.mapping)] = saved
        elif value is not None:
            value = value.isoformat() if isinstance(value, dt.datetime) else value
            marks[mark_name(model, feed.mapping)] = Mark(value=value, partitions=feed.partitions)
    return marks


def _saved_mark(model: Model, mapping: Mapping, state: AssetState) -> Mark | None:
    """Format 1 kept a mark under the mapping's version alone."""
    return state.marks.get(mark_name(model, mapping)) or state.marks.get(mapping_version(model, mapping))


def _next_value(workspace: Workspace, feed: Feed, waiting: list[str] | None) -> Any:
    source, cursor = feed.first_read or feed.source, feed.settings.cursor
    assert cursor
    if cursor.column not in source.filled:
        return None
    model, place = source.request.model, (*source.request.place, "cursor")
    kind, value = source.kinds[cursor.column], source.ordered(cursor.column)
    is_time = kind.scalar in sql.MOMENTS
    if kind.is_list or not (is_time or kind.scalar in ("integer", "float")):
        cause = f"{cursor.column} is a {kind}. Under `columns`, type it as datetime, date, integer or float."
        raise model.error(place, cause)
    if cursor.lag and is_time != isinstance(cursor.lag, dt.timedelta):
        cause = f"{cursor.column} is a {kind}, so `lag` is {'a time such as 10m' if is_time else 'a plain number'}."
        raise model.error(place, cause)
    # One row stamped in the future must not hide all that come before its time.
    now = dt.datetime.now(dt.UTC).replace(tzinfo=None) - FURTHEST_OFFSET * (kind.scalar != "zoned_datetime")
    is_past = f"{value} <= {sql.constant(now)}" if is_time else f"isfinite({value})"
    highest = workspace.value(f"SELECT max({value}) FROM {source.rows} WHERE {is_past} AND turn IS NOT NULL")
    if not waiting or highest is None:
        return highest
    # The mark stays behind the rows whose end may yet arrive.
    value = feed.source.ordered(cursor.column)
    oldest = workspace.value(f"SELECT min({value}) FROM {feed.source.rows} SEMI JOIN {sql.union(waiting)} USING (row)")
    return highest if oldest is None else min(highest, oldest)
