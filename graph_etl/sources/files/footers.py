"""Cuts off a file's `footer` rows, and detects a total or a note that would pass for data."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow.compute as pc

from graph_etl.sources.files.layout import Layout
from graph_etl.sources.reader import Rows, UnclearLayout

LAST_ROWS = 30  # How far from the end a total or a note is looked for.
_TOTAL = re.compile(
    r"(((grand|sub)[ -]?)?(total[set]?|sum|suma|summa|razem)( (g[eé]n[eé]ral|geral|complessivo))?|(eind|sub)?totaal"
    r"|(end|zwischen)?summe|(ins)?gesamt(summe|betrag|ergebnis)?|(end|schluss)?saldo) ?:?",
    re.IGNORECASE,
)
_BELOW_A_TOTAL = re.compile(r"(tax|vat|shipping|discount|average|mean|count|min|max)\b[\W\d]*", re.IGNORECASE)
# A number, perhaps with its currency; or a formula, or the error that one gave.
_FIGURE = re.compile(r"([A-Z]{3} )?[\W\d]+( [A-Z]{3})?|=.+|#[A-Z][A-Z/0]+[!?]?")
_PLAIN_AMOUNT = re.compile(r"\d+(\.\d\d?)?")  # It reads the same whatever the decimal mark.
# What the clients of SQL Server, PostgreSQL, Oracle, Db2 and MySQL print below a result, Markdown's fence, and the
# Ctrl-Z with which `copy` on Windows ends the files that it joins.
_CLOSING_LINE = re.compile(
    r"\(\d+ rows?(\(s\))?( affected)?\)|\d+ (rows?|record\(s\)) (selected\.?|in set.*)|Completion time: \d{4}-.*|```"
    r"|\(\d+ (Zeilen?|lignes?|filas?)( betroffen| affectées?| afectadas?)?\)|\x1a"
)
_REMARK = re.compile(
    r"(data )?(sources?|(foot)?notes?|quelle|stand|fuente|legend) ?:|(\*+|#+) \w|```|©|copyright\b"
    r"|end of (report|file|data)"
    r"|(report )?(generated|exported|printed|downloaded|extracted|last updated)(:| (on|by|at|from|\d))",
    re.IGNORECASE,
)


class TotalRow(UnclearLayout):
    """A table ends with a total or with notes. `footer` is the likelier number of rows to leave out."""

    def __init__(self, place: str, looks: str, footer: int, *, is_too_small: bool) -> None:
        what, them = ("the last row", "it") if footer == 1 else (f"the first of the last {footer} rows", "them")
        fix = f"Set `footer: {footer}` to leave {them} out, or 0 to load {them}."
        but = ", but is less than a row above it" * is_too_small
        self.footer = 0 if is_too_small else footer
        super().__init__(f"{place}: {what} looks like {looks}{but}.", fix, footer=self.footer)


class LastRow(NamedTuple):
    """One of the last rows of a file that are not blank."""

    line: int
    fields: Sequence[Any]
    is_valid: bool = True


def is_remark(text: str) -> bool:
    """Whether a text starts as notes around a table do."""
    return bool(_REMARK.match(text.lstrip()))


def footer_line(last: Sequence[LastRow], footer: int | None, layout: Layout) -> int | None:
    """The line on which a file's footer starts, if it has one. If `footer` is not set, raises for a likely one."""
    if footer is not None:
        return last[-footer:][0].line if footer and last else None
    end = len(last)
    while end and _CLOSING_LINE.fullmatch(_only_text(last[end - 1].fields)):
        end -= 1
    for start, looks in ((_total_start(last[:end]), "a total"), (_notes_start(last[:end], layout), "a note")):
        if any(row.is_valid for row in last[start:end]):  # An invalid row is never loaded.
            is_too_small = start == len(last) - 1 and _is_too_small(last[start], last[:start])
            raise TotalRow(f"{layout.origin}:{last[start].line}", looks, len(last) - start, is_too_small=is_too_small)
    if end == len(last):
        return None
    layout.pass_over(last[end].line, "a closing line")
    return last[end].line


def without_footer(batches: Iterable[Rows], footer: int | None, layout: Layout) -> Iterator[Rows]:
    """Drop the footer of one file, whether its rows are valid or not."""
    count = LAST_ROWS if footer is None else footer or 1
    held: deque[Rows] = deque()
    for rows in batches:
        held.append(rows)
        while sum(map(_count, held)) - _count(held[0]) >= count:
            yield held.popleft()
    last = sorted((row for rows in held for row in _last_rows(rows, count)), key=lambda row: row.line)
    end = footer_line(last[-count:], footer, layout)
    yield from held if end is None else (_above(rows, end) for rows in held)


def _total_start(last: Sequence[LastRow]) -> int:
    """The position of a total that has only other sums and notes below it, or else the end."""
    start = len(last)
    for position, (_, fields, _) in reversed(list(enumerate(last))):
        if _is_sum(fields, _TOTAL):
            start = position
        elif not _is_sum(fields, _BELOW_A_TOTAL) and " " not in _only_text(fields):
            break
    return start


def _is_too_small(total: LastRow, above: Sequence[LastRow]) -> bool:
    """Whether none of a row's figures can be a sum, as when Total is a company's name."""
    columns = [
        _filled([row.fields[position] for row in (total, *above) if position < len(row.fields)])
        for position, field in enumerate(total.fields)
        if _filled([field])
    ][1:]
    return bool(columns) and all(
        all(map(_PLAIN_AMOUNT.fullmatch, texts)) and float(texts[0]) < max(map(float, texts)) for texts in columns
    )


def _notes_start(last: Sequence[LastRow], layout: Layout) -> int:
    """The position of the notes that end a table, or else the end. A note fills one field, where no row does."""
    start = len(last)
    while start and _only_text(last[start - 1].fields):
        start -= 1
    if len(layout.header) == 1 or not start or any(_only_text(row.fields) for row in last[:start]):
        return len(last)
    is_spread = start > 1 and _follows_a_gap(last, start - 1)
    for position in range(start, len(last)):
        text = _only_text(last[position].fields)
        is_prose = text.count(" ") > 1 or text.endswith(":")
        if is_remark(text) or (is_prose and not is_spread and _follows_a_gap(last, position)):
            return start if _follows_a_gap(last, start) else position
    return len(last)


def _follows_a_gap(last: Sequence[LastRow], position: int) -> bool:
    above = last[position - 1]
    return last[position].line > above.line + 1 + sum(text.count("\n") for text in map(str, above.fields))


def _is_sum(fields: Sequence[Any], label: re.Pattern[str]) -> bool:
    """Whether a row is a label and figures. An uncalculated formula leaves only the label, in the first column."""
    first, *others = _filled(fields) or [""]
    may_be = bool(others) or (len(fields) > 1 and bool(_filled(fields[:1])))
    return may_be and bool(label.fullmatch(first)) and all(map(_FIGURE.fullmatch, others))


def _only_text(fields: Sequence[Any]) -> str:
    """The text of a row that fills one field; '' for any other row."""
    filled = _filled(fields)
    return filled[0] if len(filled) == 1 else ""


def _filled(fields: Sequence[Any]) -> list[str]:
    return [str(field).strip() for field in fields if field is not None and str(field).strip()]


def _last_rows(rows: Rows, count: int) -> Iterator[LastRow]:
    start = max(len(rows.lines) - count, 0)
    columns = (column[start:].to_pylist() for column in (rows.lines, *rows.table.columns))
    yield from (LastRow(line, fields) for line, *fields in zip(*columns, strict=True))
    yield from (LastRow(row.line, list(row.fields.values()), is_valid=False) for row in rows.invalid[-count:])


def _count(rows: Rows) -> int:
    return len(rows.lines) + len(rows.invalid)


def _above(rows: Rows, end: int) -> Rows:
    return replace(rows.where(pc.less(rows.lines, end)), invalid=[row for row in rows.invalid if row.line < end])
