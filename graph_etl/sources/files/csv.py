"""Reads CSV files as text columns, with each row's line number."""

import io
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.csv_dialect import Block
from graph_etl.sources.files.csv_escapes import EscapeEvidence, masked, unmasked_column
from graph_etl.sources.files.csv_header import CsvHeader, find_header
from graph_etl.sources.files.footers import is_remark, without_footer
from graph_etl.sources.files.layout import Layout
from graph_etl.sources.files.paths import find_files, utf8
from graph_etl.sources.headers import column_names, without_blank_rows
from graph_etl.sources.limits import MOST_RECORD_CHARACTERS
from graph_etl.sources.reader import InvalidRow, Reader, ReadResult, RowFault, Rows, UnclearLayout, numbered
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
        separators, passed_over = set(), dict[str, str]()
        for file in find_files(self.request):
            with file.text(self.source.encoding) as stream:
                header, rest = self._top(stream, file.origin)
                layout = header.layout
                empty = pa.table([pa.array([], pa.string())] * len(layout.header), layout.header)
                yield Rows(file.origin, empty, numbered(0, 0))
                parsed = map_ahead(partial(self._parse, header=header), self._blocks(stream, rest, header), 1)
                rows = (_without_repeats(without_blank_rows(batch), layout) for batch in parsed)
                yield from without_footer(rows, self.source.footer, layout)
            separators.add(header.dialect.separator)
            passed_over = layout.passed_over | passed_over
        return ReadResult(suggests_decimal_comma=";" in separators, passed_over=list(passed_over.values()))

    def _top(self, stream: TextIO, origin: str) -> tuple[CsvHeader, str]:
        """Read a file's header, and give it with the text that was read beyond it."""
        source, first = self.source, stream.readline(MOST_RECORD_CHARACTERS)
        if first.startswith(("PK\x03\x04", "PAR1\x15", "\x1f\udc8b")):
            raise GraphEtlError(f"{origin} is not text. Use `excel` or `parquet`, or end its name with .zip or .gz.")
        if declared := _SEPARATOR_LINE.fullmatch(first):
            source = source.model_copy(update={"skip": source.skip or 1})
        for _ in islice(chain([first], stream), source.skip):
            pass
        text = self._lines(stream, origin, "" if source.skip else first).removeprefix("\ufeff")
        utf8(text, origin, source.skip + 1, source.encoding)
        is_declared = declared and declared[1] != source.quote
        separators = source.separator or (declared[1] if declared and is_declared else SEPARATORS)
        header = find_header(text, separators, source, self.request.columns, origin)
        lines = header.layout.end - source.skip
        return header, LINE_BREAK.split(text, lines)[-1] if lines else text

    def _lines(self, stream: TextIO, origin: str, start: str = "") -> str:
        """The next block of whole lines, after the text `start`; empty at the end."""
        escape, quote = self.source.escape, self.source.quote
        parts, size = [], 0
        text = start + stream.read(BLOCK_CHARACTERS)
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

    def _parse(self, block: Block, header: CsvHeader) -> Rows:
        rows = self._parse_fast(block, header) or self._parse_each_record(block, header)
        if self.source.escape == "none":
            return rows
        columns = [unmasked_column(column.combine_chunks()) for column in rows.table.columns]
        return replace(rows, table=pa.table(columns, rows.table.column_names))

    def _parse_fast(self, block: Block, header: CsvHeader) -> Rows | None:
        """Parse a block in which each line is one row of the usual width. Gives None for any other."""
        layout, dialect = header.layout, header.dialect
        data = utf8(block.text, layout.origin, block.first_line, self.source.encoding)
        positions, named = [str(position) for position in range(header.width)], len(layout.header)
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(column_names=positions, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(positions, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=self.source.empty_strings != "keep",
                ),
            )
            if len(table) == block.lines and all(extra.null_count == len(table) for extra in table.columns[named:]):
                table = table.select(positions[:named]).rename_columns(layout.header)
                return Rows(layout.origin, table, numbered(block.first_line, block.lines))
        return None

    def _parse_each_record(self, block: Block, header: CsvHeader) -> Rows:
        """Parse a block that has rows of several lines, or of other widths."""
        layout, texts = header.layout, io.StringIO(block.text, newline="").readlines()
        cells, starts, invalid, spans = list[str | None](), [], [], []
        named, end = len(layout.header), 0
        with header.dialect.records(texts) as records:
            for fields in records:
                start, end = end, records.line_num
                if end - start > 1:
                    spans.append((start, end))
                if len(fields) != named and (fault := self._misfit(fields, header)):
                    if any(field and field.strip() for field in fields):
                        invalid.append(_invalid_row(block.first_line + start, fields, fault, layout))
                    continue
                cells += fields if len(fields) == named else [*fields, *[None] * named][:named]
                starts.append(start)
        if spans and not self.source.given("quote"):
            self._check_stray_quotes(texts, spans, block.first_line, header)
        columns = [pa.array(cells[position::named], pa.string()) for position in range(named)]
        if self.source.empty_strings != "keep" or not header.dialect.quote:
            columns = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
        lines = pc.add(pa.array(starts, pa.int64()), block.first_line)
        return Rows(layout.origin, pa.table(columns, layout.header), lines, invalid=invalid)

    def _misfit(self, fields: Sequence[str | None], header: CsvHeader) -> RowFault | None:
        """The fault of a row that is not as wide as the header, unless only empty fields differ."""
        names = header.layout.header
        if len(fields) > len(names):
            if len(fields) <= header.width and not any(field and field.strip() for field in fields[len(names) :]):
                return None
            fix = f"Quote each field that holds {header.dialect.separator!r}."
            if any(field and field.endswith(("\\", f"\\{header.dialect.quote}")) for field in fields):
                fix += " If a backslash escapes it, set `escape`."
            return RowFault("malformed_row", f"{len(fields)} fields under {len(names)} headers. {fix}")
        if fields and is_remark(fields[0] or "") and (len(fields) == 1 or self.source.short_rows != "pad"):
            return RowFault("malformed_row", "this looks like a note. Remove it, or set `footer` if it ends the file.")
        if self.source.short_rows == "pad" or not any(map(str.strip, names[len(fields) :])):
            return None
        fix = "Add the missing ones, or set `short_rows: pad` if rows leave out their last, empty fields."
        return RowFault("short_row", f"{len(fields)} fields under {len(names)} headers. {fix}")

    def _check_stray_quotes(self, texts: list[str], spans: list[tuple[int, int]], line: int, header: CsvHeader) -> None:
        """Raise if records of several lines look like rows between two stray quotes. Among many, one does by chance."""
        widths = range(2 if self.source.short_rows == "pad" else len(header.layout.header), header.width + 1)
        doubtful = [(start, end) for start, end in spans if header.dialect.could_be_rows(texts[start:end], widths)]
        if len(doubtful) * 2 >= len(spans):
            start, end = doubtful[0]
            raise UnclearLayout(
                f"{header.layout.origin}:{line + start}: a quote opens here and closes on line {line + end - 1}, but "
                "each of these lines looks like a row.",
                f"Set `quote: ''` if quotes are text here, or `quote: {header.dialect.quote!r}` if this is one row.",
                quote="",
            )


def _invalid_row(line: int, fields: Sequence[str | None], fault: RowFault, layout: Layout) -> InvalidRow:
    names = column_names([*layout.header, *[""] * (len(fields) - len(layout.header))])
    return InvalidRow(line, [fault], {name: field or "" for name, field in zip(names, fields, strict=False)})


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
