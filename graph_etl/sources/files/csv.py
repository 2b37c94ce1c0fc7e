"""Reads CSV files as text columns, with each row's line number."""

import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.csv_dialect import Block
from graph_etl.sources.files.csv_escapes import EscapeEvidence, masked
from graph_etl.sources.files.csv_header import CsvHeader, find_header
from graph_etl.sources.files.csv_rows import BlockParser
from graph_etl.sources.files.footers import without_footer
from graph_etl.sources.files.layout import Layout
from graph_etl.sources.files.paths import find_files, utf8
from graph_etl.sources.headers import column_names, without_blank_rows
from graph_etl.sources.limits import MOST_RECORD_CHARACTERS
from graph_etl.sources.reader import PassedOver, Reader, ReadResult, Rows, numbered
from graph_etl.threads import map_ahead

SEPARATORS = ",;\t|"
BLOCK_CHARACTERS = 4 * 2**20
LINE_BREAK = re.compile(r"\r\n|\r|\n")
# Excel's way to name the separator. A spreadsheet that saves the file again pads the line.
_SEPARATOR_LINE = re.compile(r'\ufeff?"?sep=([\t -~])"?[,;\t]*[\r\n]+', re.IGNORECASE)


class CsvReader(Reader):
    """The `csv` source."""

    has_lines = True
    ignores_spaces = True

    def header(self) -> list[str]:
        file = find_files(self.request)[0]
        with file.text(self.source.encoding) as stream:
            return column_names(self._top(stream, file.origin)[0].layout.header)

    def read(self) -> Generator[Rows, None, ReadResult]:
        separators, passed_over = set(), dict[str, PassedOver]()
        for file in find_files(self.request):
            with file.text(self.source.encoding) as stream:
                header, rest = self._top(stream, file.origin)
                layout = header.layout
                empty = pa.table([pa.array([], pa.string())] * len(layout.header), layout.header)
                yield Rows(file.origin, empty, numbered(0, 0))
                parsed = map_ahead(BlockParser(self.source, header).parse, self._blocks(stream, rest, header), 1)
                rows = (_without_repeats(without_blank_rows(batch), layout) for batch in parsed)
                yield from without_footer(rows, self.source.footer, layout)
            separators.add(header.dialect.separator)
            passed_over = layout.passed_over | passed_over
        return ReadResult(suggests_decimal_comma=";" in separators, passed_over=passed_over)

    def _top(self, stream: TextIO, origin: str) -> tuple[CsvHeader, str]:
        """Read a file's header, and give it with the text that was read beyond it."""
        source, first = self.source, stream.readline(MOST_RECORD_CHARACTERS)
        if first.startswith(("PK\x03\x04", "PAR1\x15", "\x1f\udc8b")):
            raise GraphEtlError(f"{origin} is not text. Use `excel` or `parquet`, or end its name with .zip or .gz.")
        if declared := _SEPARATOR_LINE.fullmatch(first):
            source = source.model_copy(update={"skip": source.skip or 1})
        for _ in islice(chain([first], stream), source.skip):
            pass
        text = self._lines(stream, origin, None, "" if source.skip else first).removeprefix("\ufeff")
        utf8(text, origin, source.skip + 1, source.encoding)
        is_declared = declared and declared[1] != source.quote
        separators = source.separator or (declared[1] if declared and is_declared else SEPARATORS)
        header = find_header(text, separators, source, self.request.columns, origin)
        lines = header.layout.end - source.skip
        return header, LINE_BREAK.split(text, lines)[-1] if lines else text

    def _lines(self, stream: TextIO, origin: str, least: int | None, start: str = "") -> str:
        """The text `start` and the next whole lines, of `least` characters or else a block's; empty at the end."""
        escape, quote = self.source.escape, self.source.quote
        parts, size = [], 0
        text = start + stream.read(BLOCK_CHARACTERS if least is None else least)
        while True:
            rest = stream.readline(MOST_RECORD_CHARACTERS)
            if max(size + len(rest), len(start)) >= MOST_RECORD_CHARACTERS:
                raise GraphEtlError(f"{origin} has a line of over {MOST_RECORD_CHARACTERS:,} characters. Is it CSV?")
            parts.append(text + rest if escape == "none" else masked(text + rest, escape, quote))
            if not rest or parts[-1].endswith(("\n", "\r")):  # Otherwise the line break may have been escaped.
                break
            text, size = "", size + len(rest)
        text = "".join(filter(None, parts))
        return text + "\n" if text and not text.endswith(("\n", "\r")) else text

    def _blocks(self, stream: TextIO, start: str, header: CsvHeader) -> Iterator[Block]:
        origin, evidence = header.layout.origin, EscapeEvidence()
        blocks = header.dialect.blocks(start, header.layout.end + 1, partial(self._lines, stream, origin), origin)
        may_have_escapes = header.dialect.separator == "\t" and not self.source.given("escape")
        yield from map(evidence.weigh, blocks) if may_have_escapes else blocks
        evidence.check(origin)


def _without_repeats(rows: Rows, layout: Layout) -> Rows:
    """Drop the rows that repeat the heading."""
    words, candidates = pa.array([*layout.words, None], pa.string()), pa.arange(0, len(rows.lines))
    for column in rows.table.columns[:3]:
        values = column if len(candidates) == len(column) else column.take(candidates)
        candidates = candidates.filter(pc.is_in(values, words).combine_chunks())
    found = zip(*(column.take(candidates).to_pylist() for column in (rows.lines, *rows.table.columns)), strict=True)
    repeats = [line for line, *fields in found if layout.is_repeat(line, fields)]
    rows = replace(rows, invalid=[row for row in rows.invalid if not layout.is_repeat(row.line, row.fields.values())])
    return rows.where(pc.invert(pc.is_in(rows.lines, pa.array(repeats, pa.int64())))) if repeats else rows
