"""Builds batches from Python objects, as JSON, workbooks, drivers and DataFrames give them."""

import datetime as dt
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.model.columns import Column
from graph_etl.model.sources import Source
from graph_etl.sources.headers import columns_holding, match_columns, other_spellings, values_of_key
from graph_etl.sources.limits import MOST_LEVELS, check_columns
from graph_etl.sources.reader import Rows
from graph_etl.values import vectors
from graph_etl.values.numbers import AMBIGUOUS_MARK
from graph_etl.values.source_types import LONE_SURROGATE, SURROGATE, from_arrow, from_python, text_of

TOO_DEEP = f"has over {MOST_LEVELS} levels of nesting."
_NESTED = (dict, list)


def from_objects(
    source: Source,
    origin: str,
    objects: Sequence[dict[str, Any]],
    lines: pa.Array,
    *,
    keeps_nested: bool = False,
    wanted: Collection[str] = (),
) -> Rows:
    """A batch with a column for each key that any of the objects has. A `wanted` one takes all of its spellings."""
    names = list(dict.fromkeys(chain.from_iterable(objects)))
    check_columns(len(names), origin)
    spellings = {name: other_spellings(name, names) for name in columns_holding(names, wanted).values()}
    columns = [values_of_key(objects, name, spellings.get(name, ())) for name in names]
    return from_columns(source, origin, names, columns, lines, keeps_nested=keeps_nested)


def transposed(records: Iterable[Iterable[Any]], width: int) -> list[Any]:
    """Turn rows into columns. Unlike `zip`, this makes no object per row for the garbage collector to walk."""
    cells = list(chain.from_iterable(records))
    return [cells[start::width] for start in range(width)]


def from_columns(
    source: Source, origin: str, names: list[str], columns: list[Any], lines: pa.Array, *, keeps_nested: bool = False
) -> Rows:
    """A batch from a sequence of values, or an Arrow array, for each name. `keeps_nested` fills `Rows.nested`."""
    declared = declared_columns(source, names)
    arrays, types, nested = [], {}, {}
    for name, values in zip(names, columns, strict=True):
        if name in declared and declared[name].dimensions and not isinstance(values, pa.Array):
            values = vectors.from_sequences(values) or values
        is_arrow = isinstance(values, pa.Array)
        classes = set() if is_arrow else set(map(type, values))
        if keeps_nested and classes & {dict, list} and name.strip() and not SURROGATE.search(name):
            nested[name], values, classes = values, [None] * len(values), set()
        if classes & {dict, list} and _is_too_deep(values):
            row = next(row for row, value in enumerate(values) if _is_too_deep([value]))
            raise GraphEtlError(f"{origin}:{lines[row]}: {name} {TOO_DEEP}")
        if str in classes and classes & {int, float, dt.date, dt.datetime} and name in declared:
            values = [_spelled_like_text(value, declared[name], source.decimal or ".") for value in values]
            classes = set(map(type, values))
        try:
            array, types[name] = normalized(values, declared.get(name)) if is_arrow else from_python(values, classes)
        except UnicodeEncodeError:
            row = next(row for row, value in enumerate(values) if SURROGATE.search(text_of(value)))
            raise GraphEtlError(f"{origin}:{lines[row]}: {name} {LONE_SURROGATE}") from None
        arrays.append(array)
    table = pa.table(arrays, [name.encode(errors="replace").decode() for name in names])
    return Rows(origin, table, lines, types, nested=nested)


def declared_columns(source: Source, names: Sequence[str]) -> dict[str, Column]:
    """What the model says of some columns, under the names that the source gives them."""
    return {name: source.columns[ours] for ours, name in match_columns(names, source.columns).items()}


def normalized(array: pa.Array, declared: Column | None) -> tuple[pa.Array, str]:
    """An Arrow column in the form of `from_arrow`, with its source type. Only a vector's floats keep their 32 bits."""
    floats = vectors.from_numbers(array) if declared and declared.dimensions else None
    return from_arrow(array) if floats is None else (floats, "list:float")


def levels(values: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield the dicts and lists among the values, level by level of nesting."""
    while nested := [value for value in values if isinstance(value, _NESTED)]:
        yield nested
        values = chain.from_iterable(value.values() if isinstance(value, dict) else value for value in nested)


def _is_too_deep(values: Sequence[Any]) -> bool:
    return any(islice(levels(values), MOST_LEVELS, None))


def _spelled_like_text(value: Any, column: Column, mark: str) -> Any:
    """Spell a number or date that stands among text so that the column's `decimal` or `format` reads it right."""
    is_number = type(value) is int or (isinstance(value, float) and math.isfinite(value))
    if is_number and column.type in ("integer", "float"):
        is_percent = column.format == "percent"
        text = f"{Decimal(str(value)).scaleb(2 * is_percent):f}" if column.format else text_of(value)
        text += "0" * bool(re.match(AMBIGUOUS_MARK.format(mark="."), text))
        return text.replace(".", mark) + "%" * is_percent
    if isinstance(value, dt.date) and column.format and "%" in column.format:
        # A year that the format cannot spell stays as it is, and is invalid, rather than move to another century.
        years = 100 if column.directives & set("yxD") else 1
        if not column.first_year or 0 <= value.year - column.first_year < years:
            return value.strftime(column.format)
    return value
