"""How a CSV file separates and quotes its fields, and the cutting of its text into blocks of whole records.

Each block is standard CSV that parses alone and knows its first line. Quoting is checked here, because parsers let
one stray quote swallow the rows after it.
"""

import csv
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.paths import count_lines
from graph_etl.sources.limits import MOST_RECORD_CHARACTERS
from graph_etl.sources.reader import UnclearLayout

_FIELD_LIMIT_LOCK = threading.Lock()
# Gives the next whole lines: at least so many characters, or a block's worth for None. Empty at the end.
ReadLines = Callable[[int | None], str]


class Block(NamedTuple):
    """Text that holds only whole records."""

    text: str
    first_line: int
    lines: int


@dataclass(frozen=True)
class Dialect:
    """A file's separator and quote. `is_spaced` says that the spaces after a separator are only layout."""

    separator: str
    quote: str
    is_spaced: bool = False

    @contextmanager
    def records(self, lines: Iterable[str]) -> Iterator[Any]:
        """A `csv.reader`, for which an empty field is None unless it is quoted or the file has no quotes.

        The `csv` module's field limit is process-wide, so it is raised only meanwhile.
        """
        quoting: Any = csv.QUOTE_NOTNULL if self.quote else csv.QUOTE_NONE
        with _FIELD_LIMIT_LOCK:
            before = csv.field_size_limit(max(csv.field_size_limit(), 2 * MOST_RECORD_CHARACTERS))
            try:
                yield csv.reader(
                    lines,
                    delimiter=self.separator,
                    quotechar=self.quote or None,
                    quoting=quoting,
                    skipinitialspace=self.is_spaced,
                )
            finally:
                csv.field_size_limit(before)

    def blocks(self, text: str, line: int, read: ReadLines, origin: str) -> Iterator[Block]:
        """Yield blocks of whole records, from `text` on `line` to the end."""
        while text := text or read(None):
            if self.quote and self.quote in text:
                if (end := self._standard_end(text)) < len(text):
                    rest = self._closed(text, end, line, read, origin)[end:]
                    text = text[:end] + self._padded.sub(lambda field: field[0].strip(" "), rest)
            elif self.is_spaced:
                text = re.sub(f"(?<={re.escape(self.separator)}) +", "", text)
            block = Block(text, line, count_lines(text))
            yield block
            text, line = "", line + block.lines

    def could_be_rows(self, lines: Sequence[str], widths: range) -> bool:
        """Whether the lines of one record would each be a row, if the quotes around its line breaks were text."""
        if lines[0].count(self.separator) + 1 not in widths:
            return False
        rows = [line.split(self.separator) for line in lines if line.strip()]
        if len(rows) < 2 or any(len(row) not in widths or len(row) == 1 for row in rows):
            return False
        if self.separator == "\t":
            return True
        # Addresses and prose hold commas too, but with a space after them, or with no likeness to the first line.
        if not self.is_spaced and any(row[1].startswith(" ") for row in rows[1:]):
            return False
        column = 1 if rows[0][0].startswith(self.quote) else 0
        return len({any(map(str.isdigit, row[column])) for row in rows}) == 1

    def _standard_end(self, text: str) -> int:
        """Where the first field starts that is left open, or may have spaces to drop."""
        end = 0 if self.is_spaced else self._standard.match(text).end()  # type: ignore[union-attr]
        return end if end == len(text) else max(text.rfind(mark, 0, end) for mark in (self.separator, "\r", "\n")) + 1

    def _closed(self, text: str, position: int, line: int, read: ReadLines, origin: str) -> str:
        """The text, and as much more as closes its last quoted field. Up to `position` it is known to be sound."""
        while (position := self._sound.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            is_open = re.compile(f" *{self._inside()}").fullmatch(text, position)
            # Small steps seldom end in the next open field. They grow, so that a long field is scanned seldom.
            length = len(text) - position
            step = length // 8 if length < 2**16 else length
            if not (more := read(step) if is_open and length < MOST_RECORD_CHARACTERS else ""):
                raise self._unclosed(f"{origin}:{line + count_lines(text[:position])}", text, position)
            text += more
        return text

    def _unclosed(self, place: str, block: str, position: int) -> GraphEtlError:
        text = block[position:]
        limit = f", within {MOST_RECORD_CHARACTERS:,} characters" * (len(text) >= MOST_RECORD_CHARACTERS)
        start = text[:30].splitlines()[0]
        cause = f"{place}: the field that starts with {start!r} has no closing quote at its end{limit}."
        inside = re.match(f" *{self._inside()}", text)
        if inside and f"\\{self.quote}" in text[: inside.end() + 1]:
            return UnclearLayout(cause, "If a backslash escapes its quotes, set `escape: quotes`.", escape="quotes")
        fix = "Double each quote inside a quoted field, or set `quote: ''` if this file does not quote."
        quoted_field = f"(?<![^{self._ends}]){self._inside(r'\r\n')}{re.escape(self.quote)}[{self._ends}]"
        if self.separator == "\t" or not (limit or re.search(quoted_field, block)):
            return UnclearLayout(cause, fix, quote="")
        return GraphEtlError(f"{cause} {fix}")

    @property
    def _ends(self) -> str:
        return re.escape(self.separator) + r"\r\n"

    def _inside(self, excluded: str = "") -> str:
        """A pattern for a quoted field, up to its closing quote."""
        q = re.escape(self.quote)
        return f"{q}[^{q}{excluded}]*+(?:{q}{q}[^{q}{excluded}]*+)*+"

    @property
    def _quoted(self) -> str:
        """A pattern for a quoted field with spaces around it. Unless all have such spaces, it keeps to one line."""
        if self.separator == " ":
            return f"{self._inside()}{re.escape(self.quote)}(?=[{self._ends}])"
        start = f" *+{self._inside()}" if self.is_spaced else f"(?:{self._inside()}| ++{self._inside(r'\r\n')})"
        return f"{start}{re.escape(self.quote)} *+(?=[{self._ends}])"

    @cached_property
    def _standard(self) -> re.Pattern[str]:
        """The fast check: all quoted fields are closed, and no space stands beside one."""
        q, ends = re.escape(self.quote), self._ends
        as_text = f"(?<=[^{ends} ]){q}" + f"|(?<=[^{ends} ] ){q}" * (self.separator != " ")
        return re.compile(f"[^{q}]*+(?:(?:(?<![^{ends}]){self._inside()}{q}(?=[{ends}])|{as_text})[^{q}]*+)*+")

    @cached_property
    def _sound(self) -> re.Pattern[str]:
        """Matches field by field, up to the first that opens a quote and does not close it."""
        opening = " *" * self.is_spaced + re.escape(self.quote)
        return re.compile(f"(?:(?:{self._quoted}|(?!{opening})[^{self._ends}]*+)[{self._ends}])*+")

    @cached_property
    def _padded(self) -> re.Pattern[str]:
        return re.compile(f"(?<![^{self._ends}])(?:{self._quoted}{'| +' * self.is_spaced})")
