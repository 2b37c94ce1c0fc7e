"""Names a source's columns, and matches those names to the model's, whatever their case and spaces."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import nearest
from graph_etl.model.faults import Fault
from graph_etl.sources.limits import check_columns
from graph_etl.sources.reader import DuplicateColumn, Request, Rows


def column_names(header: Sequence[str]) -> list[str]:
    """The names that a model knows a header's columns by: trimmed, and numbered where the header has none.

    >>> column_names(["", " name "]), column_names(["", "column_1"])
    (['column_1', 'name'], ['column_1_', 'column_1'])
    """
    names, taken = [], set(map(fold_name, header))
    for number, given in enumerate(header, 1):
        name = given.strip() or f"column_{number}"
        while not given.strip() and name in taken:
            name += "_"
        names.append(name)
    return names


def fold_name(name: str) -> str:
    """Normalize a column name's case and spaces, for comparing.

    >>> fold_name(" Order  ID ")
    'order_id'
    """
    return "_".join(name.split()).casefold()


def match_columns(header: Sequence[str], wanted: Iterable[str]) -> dict[str, str]:
    """Map each wanted column that the header has to its name in the header. An exact match wins over a loose one."""
    loose: dict[str, set[str]] = {}
    for name in header:
        loose.setdefault(fold_name(name), set()).add(name)
    found = {}
    for column in wanted:
        candidates = loose.get(fold_name(column), set())
        candidates = {name for name in candidates if name.strip() == column.strip()} or candidates
        if len({name.strip() for name in candidates}) == 1:
            found[column] = min(candidates, key=len)
    return found


def other_spellings(name: str, names: Iterable[str]) -> list[str]:
    """The names that differ from one name only in case and spaces."""
    folded = fold_name(name)
    return [other for other in names if other != name and fold_name(other) == folded]


def values_of_key(objects: Sequence[dict[Any, Any]], key: Any, spellings: Iterable[Any] = ()) -> list[Any]:
    """Each object's value for a key. Another spelling is the same key, unless an object has both."""
    values = list(map(dict.get, objects, repeat(key)))
    for other in spellings:
        if not any(key in fields and other in fields for fields in objects):
            values = [fields.get(other, value) for fields, value in zip(objects, values, strict=True)]
    return values


def split_path(names: Sequence[str], path: str) -> tuple[str, str | None] | None:
    """The longest of some names that a path starts with, and the rest of the path, if there is any.

    >>> split_path(["a", "A.b"], "a.b.c"), split_path(["a"], "a"), split_path(["a"], "b.c")
    (('A.b', 'c'), ('a', None), None)
    """
    parts = path.split(".")
    starts = [".".join(parts[:length]) for length in range(len(parts), 0, -1)]
    for start, name in match_columns(names, starts).items():
        return name, None if start == path else path[len(start) + 1 :]
    return None


def columns_holding(header: Sequence[str], wanted: Collection[str]) -> dict[str, str]:
    """Like `match_columns`, but a path maps to the column that it leads into."""
    found = match_columns(header, wanted)
    starts = {name: split_path(header, name) for name in wanted if "." in name and name not in found}
    return found | {name: start[0] for name, start in starts.items() if start}


def split_needed(request: Request, header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split a header into the columns to read and the rest. If one is missing, all are read for the error's hint."""
    found = columns_holding(header, request.columns)
    if request.needs_all or request.source.transform or len(found) < len(request.columns) or not found:
        return list(header), []
    used = {name.strip() for name in found.values()}
    return [name for name in header if name.strip() in used], [name for name in header if name.strip() not in used]


def missing_columns(request: Request, header: Sequence[str], origin: str | None = None) -> list[Fault]:
    """A fault for each place where the model names a column that the header lacks."""
    known = column_names(header)
    found = columns_holding(known, request.columns)
    return [
        Fault(place, f"{origin or request.name} has no column {name!r}. {nearest(name, known)}")
        for place, name in request.column_uses
        if name not in found
    ]


def normalize_header(rows: Rows, wanted: Iterable[str]) -> Rows:
    """Name the columns, and merge duplicate ones. Empty columns without a name at the right edge are only padding."""
    check_columns(rows.table.num_columns, rows.origin)
    header = rows.table.column_names
    names, last = column_names(header), max((n for n, given in enumerate(header) if given.strip()), default=-1)
    used = set(match_columns(names[last + 1 :], wanted).values())
    columns: dict[str, pa.ChunkedArray] = {}
    types: dict[str, str] = {}
    for position, (given, name, values) in enumerate(zip(header, names, rows.table.columns, strict=True)):
        if position > last and name not in used and values.null_count == len(values):
            continue
        if kind := rows.types.get(given if given.strip() else name):
            types.setdefault(name, kind)
        first = columns.setdefault(name, values)
        if first is not values and (row := _first_difference(first, values)) is not None:
            raise DuplicateColumn(
                f"{rows.origin}:{rows.lines[row]}: the two columns called {name!r} hold {first[row].as_py()!r} "
                f"and {values[row].as_py()!r}. Give them different names: for a file, with `skip` and `header`."
            )
    nested = {name: rows.nested[given] for given, name in zip(header, names, strict=True) if given in rows.nested}
    return replace(rows, table=pa.table(columns), types=types, nested=nested)


def _first_difference(first: pa.ChunkedArray, second: pa.ChunkedArray) -> int | None:
    pairs = () if first.equals(second) else zip(first.to_pylist(), second.to_pylist(), strict=True)
    return next((row for row, (one, other) in enumerate(pairs) if str(one) != str(other)), None)


def rename_to_model(rows: Rows, wanted: Iterable[str]) -> Rows:
    """Rename the wanted columns to the model's spelling. A column that the model spells in two ways is copied."""
    found = match_columns(rows.table.column_names, wanted)
    spellings = [
        (new, old) for old in rows.table.column_names for new in [name for name in found if found[name] == old] or [old]
    ]
    types = {new: rows.types[old] for new, old in spellings if old in rows.types}
    return replace(rows, table=pa.table({new: rows.table[old] for new, old in spellings}), types=types)


def without_blank_rows(rows: Rows) -> Rows:
    """Drop the rows that hold nothing but spaces."""
    candidates = pa.arange(0, len(rows.lines))
    for column in rows.table.columns:
        values = column if len(candidates) == len(column) else column.take(candidates)
        blank = pc.is_null(values)
        if pa.types.is_string(values.type):
            blank = pc.or_kleene(blank, pc.or_(pc.utf8_is_space(values), pc.equal(values, "")))
        candidates = candidates.filter(blank.combine_chunks())
        if not len(candidates):
            return rows
    return rows.where(pc.invert(pc.is_in(pa.arange(0, len(rows.lines)), candidates)))
