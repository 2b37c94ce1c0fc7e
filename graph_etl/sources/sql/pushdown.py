"""Pushdown: turns a request's bounds into a WHERE clause, where that is sure to keep every wanted row."""

import datetime as dt
import re

from graph_etl.model.columns import Column
from graph_etl.model.sources import Source
from graph_etl.sources.filters import changes_values
from graph_etl.sources.reader import Bounds
from graph_etl.sources.sql.session import Session, SqlColumn

_NUMBERS = ("integer", "float", "decimal")
_MOMENTS = ("date", "datetime")
# A 4-byte float is not the number that its text shows.
_FLOAT_SLACK = 1e-5


def within(session: Session, source: Source, column: SqlColumn, bounds: Bounds) -> str | None:
    """A condition that keeps at least the rows within the bounds and those with null. None if none is safe."""
    declared, name = source.columns.get(bounds.column, Column()), session.quoted(column.name)
    holds_text = column.is_text or column.is_loose
    if not column.type or changes_values(source, bounds.column, column.type, holds_text=holds_text):
        return None
    unordered = session.unordered(name, column.type)
    if bounds.values is not None:
        condition = _among(session, name, column, bounds.values)
    elif column.type in _MOMENTS:
        # With a day to spare, no offset or zone puts a value outside.
        condition = _between(name, column, bounds, dt.timedelta(days=bool(unordered or declared.timezone)))
    else:
        condition = _from(name, column, bounds)
    if condition is None or unordered is None:
        return None
    return " OR ".join(filter(None, [f"({condition})", f"{name} IS NULL", unordered]))


def _among(session: Session, name: str, column: SqlColumn, values: tuple[str, ...]) -> str | None:
    """An IN condition, but only for plain values, so that no rule of escaping or character set matters."""
    if column.type == "integer" and all(re.fullmatch(r"-?[0-9]{1,18}", value) for value in values):
        return session.among(name, values)
    if column.is_text and all(re.fullmatch(r"[\w .:/@&+-]+", value, re.ASCII) for value in values):
        return session.among(name, list(map(repr, values)))
    return None


def _between(name: str, column: SqlColumn, bounds: Bounds, spare: dt.timedelta) -> str | None:
    low, high = bounds.low, bounds.high
    if not isinstance(low, dt.datetime) or low.year == 1:
        return None
    by_day = bool(spare) or column.type == "date" or column.is_loose

    def literal(moment: dt.datetime) -> str:
        if column.type == "date" or column.is_loose:
            return repr(moment.date().isoformat())
        # Without a time, SQL Server reads a datetime's day and month in the order of the login's language.
        return repr((dt.datetime.combine(moment, dt.time()) if by_day else moment).isoformat(timespec="seconds"))

    if high is None:
        return f"{name} >= {literal(low - spare)}"
    high += spare + dt.timedelta(days=by_day and high.time() != dt.time())
    return f"{name} >= {literal(low - spare)} AND {name} < {literal(high)}"


def _from(name: str, column: SqlColumn, bounds: Bounds) -> str | None:
    low = bounds.low
    if column.type not in _NUMBERS or not isinstance(low, int | float):
        return None
    is_exact = column.type == "integer" and isinstance(low, int)
    return f"{name} >= {low if is_exact else low - abs(low) * _FLOAT_SLACK}"
