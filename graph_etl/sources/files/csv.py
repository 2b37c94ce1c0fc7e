"""Reads CSV files as text columns, with each row's line number.

The text is cut into blocks of whole records, so that each block parses alone and knows its first line. Quoting is
checked here, because Arrow's parser lets one stray quote swallow the rows after it.
"""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.csv

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.footers import without_footer
from graph_etl.sources.files.paths import count_lines, find_files, utf8
from graph_etl.sources.headers import SEARCHED_RECORDS, header_rank, without_blank_rows
from graph_etl.sources.limits import MOST_COLUMNS, MOST_RECORD_CHARACTERS, check_columns
from graph_etl.sources.reader import EmptyFile, InvalidRow, Reader, ReadResult, RowFault, Rows, numbered
from graph_etl.threads import map_ahead

SEPARATORS = ",;\t|"
_FIELD_LIMIT_LOCK = threading.Lock()
BLOCK_CHARACTERS = 4 * 2**20
LINE_BREAK = re.compile(r"\r\n|\r|\n")


class Header(NamedTuple):
    """The column names and the separator. `lines` counts the header's lines and all above them."""

    names: list[str]
    separator: str
    lines: int


class Block(NamedTuple):
    """Text that holds only whole records."""

    text: str
    first_line: int
    lines: int


class CsvReader(Reader):
    """The `csv` source."""

    has_lines = True
    ignores_spaces = True

    def header(self) -> list[str]:
        file = find_files(self.request)[0]
        with file.text(self.source.encoding) as stream:
            return self._top(stream, file.origin)[0].names

    def read(self) -> Generator[Rows, None, ReadResult]:
        separators = set()
        for file in find_files(self.request):
            with file.text(self.source.encoding) as stream:
                header, start = self._top(stream, file.origin)
                separators.add(header.separator)
                empty = pa.table([pa.array([], pa.string())] * len(header.names), header.names)
                yield Rows(file.origin, empty, numbered(0, 0))
                texts = blocks(stream, start, header.separator, self.source.quote, file.origin)
                parsed = map_ahead(partial(self._parse, header=header, origin=file.origin), texts, 1)
                yield from without_footer(map(without_blank_rows, parsed), self.source.footer)
        return ReadResult(suggests_decimal_comma=";" in separators)

    def _top(self, stream: TextIO, origin: str) -> tuple[Header, Block]:
        """Read a file's header, and give it with the text that was read beyond it."""
        source = self.source
        for _ in zip(range(source.skip), stream, strict=False):
            pass
        text = read_lines(stream, origin).removeprefix("\ufeff")
        if text.startswith(("PK\x03\x04", "PAR1\x15", "\x1f\udc8b")):
            raise GraphEtlError(f"{origin} is not text. Use `excel` or `parquet`, or end its name with .zip or .gz.")
        utf8(text, origin, source.skip + 1, source.encoding)
        separators = source.separator or SEPARATORS
        if source.header:
            separator = find_separator(text, separators, source.quote, len(source.header))
            return Header(list(source.header), separator, 0), Block(text, source.skip + 1, 0)
        if not (header := find_header(text, separators, source.quote, self.request.columns)):
            raise EmptyFile(f"{origin} is empty. It needs at least a header.")
        check_columns(len(header.names), origin)
        rest = LINE_BREAK.split(text, header.lines)[-1]
        return header, Block(rest, source.skip + header.lines + 1, 0)

    def _parse(self, block: Block, header: Header, origin: str) -> Rows:
        data, quote = utf8(block.text, origin, block.first_line, self.source.encoding), self.source.quote
        positions = [str(position) for position in range(len(header.names))]
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=positions, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                quote_char=quote or False,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=lambda _: "skip",
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(positions, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=self.source.empty_strings != "keep",
            ),
        ).rename_columns(header.names)
        if len(table) == block.lines:
            return Rows(origin, table, numbered(block.first_line, block.lines))
        lines, invalid = _lines_and_ragged_rows(block, header, quote)
        if len(lines) != len(table):
            raise GraphEtlError(f"{origin}:{block.first_line}: the rows from here on can be read in two ways.")
        return Rows(origin, table, pa.array(lines, pa.int64()), invalid=invalid)


def _lines_and_ragged_rows(block: Block, header: Header, quote: str) -> tuple[list[int], list[InvalidRow]]:
    """For a block whose rows are not one to a line: the first line of each row that fits, and the ragged rows."""
    lines, invalid, line = [], [], block.first_line
    for fields, lines_read in records(block.text, header.separator, quote):
        if len(fields) in (0, len(header.names)):
            lines.append(line)
        elif any(map(str.strip, fields)):
            fix = (
                f"Quote each field that holds {header.separator!r}."
                if len(fields) > len(header.names)
                else "Add the missing ones."
            )
            fault = RowFault("malformed_row", f"{len(fields)} fields under {len(header.names)} headers. {fix}")
            names = [*header.names, *(f"column_{n + 1}" for n in range(len(header.names), len(fields)))]
            invalid.append(InvalidRow(line, [fault], dict(zip(names, fields, strict=False))))
        line = block.first_line + lines_read
    return lines, invalid


def records(text: str, separator: str, quote: str) -> Iterator[tuple[list[str], int]]:
    """Each record's fields, and the number of lines read up to its end."""
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, quotechar=quote or None, quoting=quoting)
    return ((fields, reader.line_num) for fields in iter(lambda: _next_record(reader), None))


def find_header(text: str, separators: str, quote: str, wanted: Sequence[str]) -> Header | None:
    """The first record that holds most of the wanted columns. Among equals, one as wide as the table wins."""
    candidates = []
    for separator in separators:
        top = [
            record
            for record in islice(records(text, separator, quote), SEARCHED_RECORDS)
            if any(map(str.strip, record[0]))
        ]
        width = _usual_width([fields for fields, _ in top])
        for fields, lines in top:
            found, is_filled = header_rank(fields[: MOST_COLUMNS + 1], wanted, width)
            rank = (found, len(fields) == width and is_filled, width, -lines)
            candidates.append((rank, Header(fields, separator, lines)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def find_separator(text: str, separators: str, quote: str, columns: int) -> str:
    """For a file without a header: the separator that gives its records this many fields."""
    for separator in separators:
        if _usual_width([fields for fields, _ in islice(records(text, separator, quote), SEARCHED_RECORDS)]) == columns:
            return separator
    return separators[0]


def _next_record(reader: Iterator[list[str]]) -> list[str] | None:
    """Read one record. The `csv` module's field limit is process-wide, so it is raised only during the call."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit(max(csv.field_size_limit(), 2 * MOST_RECORD_CHARACTERS))
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(before)


def _usual_width(top: list[list[str]]) -> int:
    widths = Counter(len(fields) for fields in top if fields)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def read_lines(stream: TextIO, origin: str) -> str:
    """The next block of whole lines; empty at the end."""
    text = stream.read(BLOCK_CHARACTERS)
    rest = stream.readline(MOST_RECORD_CHARACTERS)
    if len(rest) == MOST_RECORD_CHARACTERS:
        raise GraphEtlError(f"{origin} has a line of over {MOST_RECORD_CHARACTERS:,} characters. Is it CSV?")
    text += rest
    return text + "\n" if text and not text.endswith(("\n", "\r")) else text


def blocks(stream: TextIO, start: Block, separator: str, quote: str, origin: str) -> Iterator[Block]:
    """Yield blocks of whole records, beginning with `start`, which was already read from the stream."""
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
