"""Finds a CSV file's header and separator below whatever stands above them."""

import csv
import io
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from graph_etl.sources.headers import SEARCHED_RECORDS, header_rank
from graph_etl.sources.limits import MOST_COLUMNS, MOST_RECORD_CHARACTERS

SEPARATORS = ",;\t|"
_FIELD_LIMIT_LOCK = threading.Lock()


class Header(NamedTuple):
    """The column names, and how many lines they and all above them take."""

    names: list[str]
    separator: str
    lines: int


def records(text: str, separator: str, quote: str) -> Iterator[tuple[list[str], int]]:
    """Each record's fields, and the number of lines read up to its end."""
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote or None, quoting=quoting)
    return ((fields, reader.line_num) for fields in iter(lambda: _next_record(reader), None))


def find_header(text: str, separators: str, quote: str, wanted: Sequence[str]) -> Header | None:
    """The first record that holds most of the wanted columns; among equals, one as wide as the table."""
    candidates = []
    for separator in separators:
        top = [
            each for each in islice(records(text, separator, quote), SEARCHED_RECORDS) if any(map(str.strip, each[0]))
        ]
        width = _usual_width([fields for fields, _ in top])
        for fields, lines in top:
            found, is_filled = header_rank(fields[: MOST_COLUMNS + 1], wanted, width)
            rank = (found, len(fields) == width and is_filled, width, -lines)
            candidates.append((rank, Header(fields, separator, lines)))
    return max(candidates, key=lambda each: each[0])[1] if candidates else None


def find_separator(text: str, separators: str, quote: str, columns: int) -> str:
    """For a file without a header: the separator that gives its records this many fields."""
    for separator in separators:
        if _usual_width([each for each, _ in islice(records(text, separator, quote), SEARCHED_RECORDS)]) == columns:
            return separator
    return separators[0]


def _next_record(reader: Iterator[list[str]]) -> list[str] | None:
    """The `csv` module has one limit on fields for the whole process, so it is raised only for this moment."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit(max(csv.field_size_limit(), 2 * MOST_RECORD_CHARACTERS))
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(before)


def _usual_width(top: list[list[str]]) -> int:
    widths = Counter(len(fields) for fields in top if fields)
    return max(widths, key=lambda width: (widths[width], width), default=0)
