"""The rows below a table in a file: those that `footer` passes over, and a total that would pass for data."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.sources.reader import Rows

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt|totaal|totale):?", re.IGNORECASE)


def check_last_row(fields: Sequence[Any], origin: str, line: int) -> None:
    """Refuse a last row that is the word Total and numbers."""
    first, *others = [str(each).strip() for each in fields if each is not None and str(each).strip()] or [""]
    if _TOTAL.fullmatch(first) and others and all(re.fullmatch(r"[\W\d]+", each) for each in others):
        raise GraphEtlError(
            f"{origin}:{line}: the last row looks like a total. Set `footer: 1` to leave it out, or 0 to load it."
        )


def without_footer(batches: Iterable[Rows], footer: int | None) -> Iterator[Rows]:
    """One file's rows less the last `footer` of them, whether those fit under the header or not."""
    held: deque[Rows] = deque()
    for rows in batches:
        held.append(rows)
        while sum(map(_count, held)) - _count(held[0]) >= (footer or 1):
            yield held.popleft()
    if footer:
        lines = [line for rows in held for line in (*rows.lines.to_pylist(), *(each.line for each in rows.refused))]
        end = min(sorted(lines)[-footer:], default=0)
        yield from (_above(rows, end) for rows in held)
        return
    if footer is None and (last := next((rows for rows in held if len(rows.lines)), None)):
        check_last_row([column[-1].as_py() for column in last.table.columns], last.origin, last.lines[-1].as_py())
    yield from held


def _count(rows: Rows) -> int:
    return len(rows.lines) + len(rows.refused)


def _above(rows: Rows, end: int) -> Rows:
    keep, refused = pc.less(rows.lines, end), [each for each in rows.refused if each.line < end]
    return replace(rows, table=rows.table.filter(keep), lines=rows.lines.filter(keep), refused=refused)
