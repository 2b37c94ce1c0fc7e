"""Cuts CSV text into blocks of whole records, so that each parses alone and knows its first line.

Arrow's parser is lenient: it lets one stray quote swallow the rows after it. This is where that is caught.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.paths import count_lines
from graph_etl.sources.limits import MOST_RECORD_CHARACTERS

BLOCK_CHARACTERS = 4 * 2**20
LINE_BREAK = re.compile(r"\r\n|\r|\n")


class Block(NamedTuple):
    """Whole records."""

    text: str
    first_line: int
    lines: int


def read_lines(stream: TextIO, origin: str) -> str:
    """The next block of whole lines; empty at the end."""
    text = stream.read(BLOCK_CHARACTERS)
    rest = stream.readline(MOST_RECORD_CHARACTERS)
    if len(rest) == MOST_RECORD_CHARACTERS:
        raise GraphEtlError(f"{origin} has a line of over {MOST_RECORD_CHARACTERS:,} characters. Is it CSV?")
    text += rest
    return text + "\n" if text and not text.endswith(("\n", "\r")) else text


def blocks(stream: TextIO, start: Block, separator: str, quote: str, origin: str) -> Iterator[Block]:
    """`start`, which was read from the stream already, and all after it."""
    text, line = start.text, start.first_line
    quoting = _Quoting(separator, quote) if quote else None
    while text := text or read_lines(stream, origin):
        while quoting and (position := quoting.first_unclosed(text)) is not None:
            is_open = quoting.runs_to_the_end(text, position) and len(text) - position < MOST_RECORD_CHARACTERS
            if not (more := read_lines(stream, origin) if is_open else ""):
                raise GraphEtlError(
                    f"{origin}:{line + count_lines(text[:position])}: the field that starts with "
                    f"{text[position : position + 30].splitlines()[0]!r} has no closing quote at its end, within "
                    f"{MOST_RECORD_CHARACTERS:,} characters. Double each quote inside a quoted field, "
                    "or set `quote: ''` if this file does not quote."
                )
            text += more
        block = Block(text, line, count_lines(text))
        yield block
        text, line = "", line + block.lines


class _Quoting:
    def __init__(self, separator: str, quote: str) -> None:
        self._quote = quote
        q, ends = re.escape(quote), re.escape(separator) + r"\r\n"
        inside = f"{q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+"
        self._open = re.compile(inside)
        self._sound = re.compile(
            f"[^{q}]*+(?:(?:(?<![^{ends}]){inside}{q} *+(?=[{ends}])|(?<=[^{ends}]){q})[^{q}]*+)*+"
        )

    def first_unclosed(self, text: str) -> int | None:
        """Where the first quoted field starts that does not end with a quote."""
        match = self._sound.match(text) if self._quote in text else None
        return match.end() if match and match.end() < len(text) else None

    def runs_to_the_end(self, text: str, position: int) -> bool:
        return bool(self._open.fullmatch(text, position))
