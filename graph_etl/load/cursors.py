"""Each mapping's mark: how far its source's cursor has been read."""

import datetime as dt
from typing import Any

from graph_etl.graph.state_format import AssetState, Mark
from graph_etl.load import sql
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed
from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Model
from graph_etl.model.versions import mapping_version

# A time without a zone may be this far ahead of UTC and still be in the past.
FURTHEST_OFFSET = dt.timedelta(hours=14)


def since(model: Model, mapping: Mapping, state: AssetState) -> Any:
    """The lowest cursor value to read, or None to read everything."""
    cursor, mark = model.source_of(mapping).cursor, state.marks.get(mapping_version(model, mapping))
    if not cursor or mark is None:
        return None
    value: Any = dt.datetime.fromisoformat(mark.value) if isinstance(mark.value, str) else mark.value
    return value - cursor.lag if cursor.lag else value


def next_marks(job: Job) -> dict[str, Any]:
    """The marks to save once the job's changes are written."""
    if job.window.partitions is not None:
        return job.state.marks
    marks = {
        mapping_version(job.model, feed.mapping): _next_mark(job, feed)
        for feed in job.feeds
        if feed.source.request.source.cursor
    }
    return {version: mark for version, mark in marks.items() if mark is not None}


def _next_mark(job: Job, feed: Feed) -> Any:
    request, cursor = feed.source.request, feed.source.request.source.cursor
    assert cursor
    previous = job.state.marks.get(mapping_version(job.model, feed.mapping)) if feed.since is not None else None
    if cursor.column not in feed.source.filled:
        return previous
    kind, value = feed.source.kinds[cursor.column], feed.source.ordered(cursor.column)
    is_time = kind.scalar in sql.MOMENTS
    if kind.is_list or not (is_time or kind.scalar in ("integer", "float")):
        cause = f"{cursor.column} is a {kind}. Under `columns`, type it as datetime, date, integer or float."
        raise job.model.error((*request.place, "cursor"), cause)
    if cursor.lag and is_time != isinstance(cursor.lag, dt.timedelta):
        cause = f"{cursor.column} is a {kind}, so `lag` is {'a time such as 10m' if is_time else 'a plain number'}."
        raise job.model.error((*request.place, "cursor"), cause)
    # One row stamped in the future must not hide all that come before its time.
    now = dt.datetime.now(dt.UTC).replace(tzinfo=None) + FURTHEST_OFFSET * (kind.scalar != "zoned_datetime")
    plausible = f"{value} <= {sql.constant(now)}" if is_time else f"isfinite({value})"
    mark = job.workspace.value(f"SELECT max({value}) FROM {feed.source.rows} WHERE {plausible} AND turn IS NOT NULL")
    if waiting := job.waiting.get(feed.number):  # The mark stays behind rows whose end may yet arrive.
        oldest = job.workspace.value(f"SELECT min({value}) FROM {feed.source.rows} SEMI JOIN ({waiting}) USING (row)")
        mark = min((each for each in (mark, oldest) if each is not None), default=None)
    if mark is None:
        return previous
    return Mark(value=mark.isoformat() if is_time else mark)
