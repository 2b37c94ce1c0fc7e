"""Cuts off a file's `footer` rows, and detects a total that would pass for data."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.sources.reader import Rows

LAST_ROWS = 6  # How far from the end a total is looked for.
_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)
_BELOW_A_TOTAL = re.compile(r"(tax|vat|shipping|discount|average|mean|count|min|max)\b[\W\d]*", re.IGNORECASE)
# A number, perhaps with its currency; or a formula, or the error that one gave.
_FIGURE = re.compile(r"([A-Z]{3} )?[\W\d]+( [A-Z]{3})?|=.+|#[A-Z][A-Z/0]+[!?]?")


class TotalRow(GraphEtlError):
    """A table ends with a total. `footer` is the number of rows from the total to the end."""

    def __init__(self, cause: str, fix: str, footer: int) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.footer = cause, footer


def check_last_rows(last: Sequence[tuple[int, Sequence[Any]]], origin: str) -> None:
    """Raise if a total has only other sums and notes below it. `last` has each row's line and fields."""
    error = None
    for footer, (line, fields) in enumerate(reversed(last), 1):
        if _is_sum(fields, _TOTAL):
            what, them = ("the last row", "it") if footer == 1 else (f"the first of the last {footer} rows", "them")
            fix = f"Set `footer: {footer}` to leave {them} out, or 0 to load {them}."
            error = TotalRow(f"{origin}:{line}: {what} looks like a total.", fix, footer)
        elif not _is_sum(fields, _BELOW_A_TOTAL) and not _is_note(fields):
            break
    if error:
        raise error


def without_footer(batches: Iterable[Rows], footer: int | None) -> Iterator[Rows]:
    """Drop the last `footer` rows of one file, valid or not. If `footer` is not set, check for a total."""
    held: deque[Rows] = deque()
    for rows in batches:
        held.append(rows)
        while sum(map(_count, held)) - _count(held[0]) >= (LAST_ROWS if footer is None else footer or 1):
            yield held.popleft()
    if footer:
        lines = [line for rows in held for line in (*rows.lines.to_pylist(), *(row.line for row in rows.invalid))]
        end = min(sorted(lines)[-footer:], default=0)
        yield from (_above(rows, end) for rows in held)
        return
    if footer is None:
        last = [row for rows in held for row in _last_rows(rows)]
        if any(_is_sum(fields, _TOTAL) for _, fields in last):  # A ragged total is invalid, so it is never loaded.
            last += [(row.line, list(row.fields.values())) for rows in held for row in rows.invalid[-LAST_ROWS:]]
            check_last_rows(sorted(last, key=lambda row: row[0])[-LAST_ROWS:], held[0].origin)
    yield from held


def _is_sum(fields: Sequence[Any], label: re.Pattern[str]) -> bool:
    """Whether a row is a label and figures. An uncalculated formula leaves only the label, in the first column."""
    first, *others = _filled(fields) or [""]
    may_be = bool(others) or (len(fields) > 1 and bool(_filled(fields[:1])))
    return may_be and bool(label.fullmatch(first)) and all(map(_FIGURE.fullmatch, others))


def _is_note(fields: Sequence[Any]) -> bool:
    filled = _filled(fields)
    return len(filled) == 1 and " " in filled[0]


def _filled(fields: Sequence[Any]) -> list[str]:
    return [str(field).strip() for field in fields if field is not None and str(field).strip()]


def _last_rows(rows: Rows) -> Iterator[tuple[int, Sequence[Any]]]:
    start = max(len(rows.lines) - LAST_ROWS, 0)
    columns = (column[start:].to_pylist() for column in rows.table.columns)
    return zip(rows.lines[start:].to_pylist(), zip(*columns, strict=True), strict=True)


def _count(rows: Rows) -> int:
    return len(rows.lines) + len(rows.invalid)


def _above(rows: Rows, end: int) -> Rows:
    keep, invalid = pc.less(rows.lines, end), [row for row in rows.invalid if row.line < end]
    return replace(rows, table=rows.table.filter(keep), lines=rows.lines.filter(keep), invalid=invalid)
