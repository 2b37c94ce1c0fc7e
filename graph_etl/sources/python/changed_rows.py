"""Hands a transform only the rows of the keys that changed, since a transform may be dear, as one that embeds is.

The cursor and the keys are columns of the transform's result. They are read before it, from the source's columns of
the same names. If the transform turns out to alter them, it gets all rows after all.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.model.columns import Column
from graph_etl.sources.column import SourceColumn
from graph_etl.sources.headers import match_columns
from graph_etl.sources.reader import Bounds, Request, Rows
from graph_etl.sources.spool import Spool
from graph_etl.values.types import ValueType

_MOMENTS = ("date", "local_datetime", "zoned_datetime")


class ChangedRows:
    """The transformed rows of one read."""

    def __init__(self, request: Request, transform: Callable[[Iterable[Rows]], Iterator[Rows]]) -> None:
        assert request.changes
        self._request, self._changes, self._transform = request, request.changes, transform

    def of(self, batches: Iterable[Rows]) -> Generator[Rows, None, list[tuple[str, ...]] | None]:
        """Transform the rows that the request's `changes` select, and return the keys whose rows are all there.

        Where the changes cannot be told, this transforms all rows and returns None.
        """
        with Spool() as raw, Spool() as selected, Spool() as result:
            raw.extend(batches)
            if (before := _Columns.of(self._request, raw)) and (
                keys := self._select(before, raw, selected)
            ) is not None:
                result.extend(self._transform(selected))
                if _is_unaltered(before, selected, _Columns.of(self._request, result), result):
                    yield from result
                    return keys
            yield from self._transform(raw)
        return None

    def _select(self, columns: _Columns, raw: Spool, selected: Spool) -> list[tuple[str, ...]] | None:
        """Fill `selected`, and give the keys whose rows it has in full. None if the changes cannot be told."""
        tests = [(bounds.column, _test(bounds)) for bounds in self._changes.bounds]
        keys = [found for key in self._changes.keys if (found := tuple(name for name in key if name in columns.names))]
        changed: dict[tuple[str, ...], set[tuple[Any, ...]]] = {key: set() for key in keys}
        masks, has_match = [], False
        for rows in raw:
            values = columns.values(rows)
            results = [[None if value is None else test(value) for value in values[name]] for name, test in tests]
            has_match |= any(results[0])
            is_new = [True in found or found[0] is None for found in zip(*results, strict=True)]
            masks.append(np.array(is_new, bool) | (rows.partition in self._changes.partitions))
            for key, seen in changed.items():
                seen.update(one for one, is_changed in zip(_keys(values, key), masks[-1], strict=True) if is_changed)
        if not has_match and self._changes.bounds[0].values is None:
            return None  # Not even the row that set the watermark is there, so the transform may alter the cursor.
        if not has_match:  # One row shows the result's columns, and whether the transform alters the key.
            next(filter(len, masks), np.zeros(1))[0] = True
        for rows, mask in zip(raw, masks, strict=True):
            values = columns.values(rows, {name for key in keys for name in key})
            for key, seen in changed.items():
                mask |= np.array([one in seen for one in _keys(values, key)], bool)
            selected.extend([rows.where(pa.array(mask))])
        return keys


class _Columns:
    """The columns that tell what changed, as values that compare equal wherever the staged ones do."""

    def __init__(self, columns: dict[str, SourceColumn]) -> None:
        self._columns, self.names = columns, set(columns)

    @classmethod
    def of(cls, request: Request, batches: Iterable[Rows]) -> _Columns | None:
        """None if the rows lack a column that has bounds, or cannot be typed."""
        assert request.changes
        bounds = {one.column: one for one in request.changes.bounds}
        names = [*bounds, *(name for key in request.changes.keys for name in key)]
        columns: dict[str, SourceColumn] = {}
        with suppress(GraphEtlError):
            for rows in batches:
                for name, theirs in match_columns(rows.table.column_names, names).items():
                    if name not in columns:
                        columns[name] = SourceColumn(name, request, _declared(request, name, bounds.get(name)))
                    columns[name].survey(rows.table[theirs].combine_chunks(), rows.types[theirs], str)
            for column in columns.values():
                column.settle(suggests_decimal_comma=False)
            return cls(columns) if bounds.keys() <= columns.keys() else None
        return None

    def values(self, rows: Rows, names: Iterable[str] | None = None) -> dict[str, list[Any]]:
        """Each column's values in a batch. One that is absent or invalid is None."""
        values: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows.lines))
        for name, theirs in match_columns(rows.table.column_names, self.names if names is None else names).items():
            column = self._columns[name]
            with suppress(GraphEtlError):  # The result's own typing reports this, if it is still a fault there.
                typed = column.convert(rows.table[theirs].combine_chunks(), rows.types[theirs], str).values
                form = _form(column.kind)
                values[name] = [None if value is None else form(value) for value in typed.to_pylist()]
        return values


def _is_unaltered(before: _Columns, given: Spool, after: _Columns | None, result: Spool) -> bool:
    """Whether the result's cursor and keys hold only values that the transform was given."""
    if not after:
        return not any(len(rows.lines) for rows in result)
    known: dict[str, set[Any]] = {name: {None} for name in before.names & after.names}
    for rows in given:
        for name, values in before.values(rows, known).items():
            known[name].update(values)
    return all(known[name].issuperset(values) for rows in result for name, values in after.values(rows, known).items())


def _declared(request: Request, name: str, bounds: Bounds | None) -> Column:
    """A column as the model types it. Where the transform is to give the type, the bounds show which."""
    declared = request.source.columns.get(name, Column())
    if declared.type or not bounds or bounds.low is None:
        return declared
    implied = {dt.datetime: "datetime", int: "integer", float: "float"}[type(bounds.low)]
    return declared.model_copy(update={"type": implied})


def _test(bounds: Bounds) -> Callable[[Any], bool]:
    if bounds.values is not None:
        wanted = set(map(_folded, bounds.values))
        return lambda value: _folded(value) in wanted
    return lambda value: bounds.low <= value and (bounds.high is None or value < bounds.high)


def _form(kind: ValueType) -> Callable[[Any], Any]:
    if kind.scalar in _MOMENTS and not kind.is_list:
        return _in_utc
    return (lambda number: number) if kind.scalar in ("integer", "float") and not kind.is_list else _folded


def _in_utc(text: str) -> dt.datetime | None:
    with suppress(OverflowError):
        moment = dt.datetime.fromisoformat(text.partition("[")[0])
        return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return None


def _folded(value: Any) -> str:
    """A transform often trims or lowers a key. Taking such keys for one only selects more rows."""
    return str(value).strip().casefold()


def _keys(values: dict[str, list[Any]], key: tuple[str, ...]) -> Iterator[tuple[Any, ...]]:
    return zip(*(values[name] for name in key), strict=True)
