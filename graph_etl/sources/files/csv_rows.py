"""Parses a block of CSV text into rows, and finds the records that are no rows of the table."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graph_etl.model.sources import Source
from graph_etl.sources.files.csv_dialect import Block
from graph_etl.sources.files.csv_escapes import unmasked_column
from graph_etl.sources.files.csv_header import CsvHeader
from graph_etl.sources.files.footers import is_remark
from graph_etl.sources.files.layout import Layout
from graph_etl.sources.files.paths import utf8
from graph_etl.sources.headers import column_names
from graph_etl.sources.reader import InvalidRow, RowFault, Rows, UnclearLayout, numbered
from graph_etl.values.numbers import holds_any

_Span = tuple[int, int]  # A record's first line and the line after its last, counted from 0 within the block.


@dataclass(frozen=True)
class BlockParser:
    """Parses the blocks of one file."""

    source: Source
    header: CsvHeader

    def parse(self, block: Block) -> Rows:
        """A block's rows as text columns. Arrow parses it if all rows have the usual width, and else `csv` does."""
        table = self._table(block)
        rows = self._each_record(block) if table is None else self._numbered(block, table)
        if self.source.escape == "none":
            return rows
        columns = [unmasked_column(column.combine_chunks()) for column in rows.table.columns]
        return replace(rows, table=pa.table(columns, rows.table.column_names))

    def _table(self, block: Block) -> pa.Table | None:
        layout, dialect = self.header.layout, self.header.dialect
        data = utf8(block.text, layout.origin, block.first_line, self.source.encoding)
        positions, named = [str(position) for position in range(self.header.width)], len(layout.header)
        try:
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
        except pa.ArrowInvalid:
            return None
        if any(padding.null_count < len(table) for padding in table.columns[named:]):
            return None
        return table.select(positions[:named]).rename_columns(layout.header)

    def _numbered(self, block: Block, table: pa.Table) -> Rows:
        """Give each row its first line, which the line breaks within the rows above it move down."""
        origin = self.header.layout.origin
        if len(table) == block.lines:
            return Rows(origin, table, numbered(block.first_line, block.lines))
        broken = [column for column in table.columns if any(holds_any(chunk, b"\r\n") for chunk in column.chunks)]
        breaks = _occurrences(broken, "\n")
        if "\r" in block.text:
            breaks += _occurrences(broken, "\r") - _occurrences(broken, "\r\n")
        ends = np.cumsum(breaks + 1)
        starts = ends - breaks - 1
        # A field that swallowed a row holds that row's separators.
        may_hold_rows = (breaks > 0) & (_occurrences(broken, self.header.dialect.separator) >= self._widths.start - 1)
        spans = list(zip(starts[may_hold_rows].tolist(), ends[may_hold_rows].tolist(), strict=True))
        self._check_stray_quotes(block, spans, int(np.count_nonzero(breaks)))
        return Rows(origin, table, pa.array(starts + block.first_line, pa.int64()))

    def _each_record(self, block: Block) -> Rows:
        layout, dialect = self.header.layout, self.header.dialect
        cells, starts, invalid, spans = list[str | None](), [], [], []
        named, end = len(layout.header), 0
        with dialect.records(io.StringIO(block.text, newline="")) as records:
            for fields in records:
                start, end = end, records.line_num
                if end - start > 1:
                    spans.append((start, end))
                if len(fields) != named and (fault := self._misfit(fields)):
                    if any(field and field.strip() for field in fields):
                        invalid.append(_invalid_row(block.first_line + start, fields, fault, layout))
                    continue
                cells += fields if len(fields) == named else [*fields, *[None] * named][:named]
                starts.append(block.first_line + start)
        self._check_stray_quotes(block, spans, len(spans))
        columns = [pa.array(cells[position::named], pa.string()) for position in range(named)]
        if self.source.empty_strings != "keep" or not dialect.quote:
            columns = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
        return Rows(layout.origin, pa.table(columns, layout.header), pa.array(starts, pa.int64()), invalid=invalid)

    def _misfit(self, fields: Sequence[str | None]) -> RowFault | None:
        """The fault of a row that is not as wide as the header, unless only empty fields differ."""
        header, names = self.header, self.header.layout.header
        if len(fields) > len(names):
            if len(fields) <= header.width and not any(field and field.strip() for field in fields[len(names) :]):
                return None
            fix = f"Quote each field that holds {header.dialect.separator!r}."
            if len(names) == 1 and header.dialect.separator != "\t":
                fix += " If the file has one column, set `separator: tab`."
            if any(field and field.endswith(("\\", f"\\{header.dialect.quote}")) for field in fields):
                fix += " If a backslash escapes it, set `escape`."
            return RowFault("malformed_row", f"{len(fields)} fields under {len(names)} headers. {fix}")
        if fields and is_remark(fields[0] or "") and (len(fields) == 1 or self.source.short_rows != "pad"):
            return RowFault("malformed_row", "this looks like a note. Remove it, or set `footer` if it ends the file.")
        if self.source.short_rows == "pad" or not any(map(str.strip, names[len(fields) :])):
            return None
        fix = "Add the missing ones, or set `short_rows: pad` if rows leave out their last, empty fields."
        return RowFault("short_row", f"{len(fields)} fields under {len(names)} headers. {fix}")

    @property
    def _widths(self) -> range:
        """The numbers of fields that a valid row may have."""
        return range(2 if self.source.short_rows == "pad" else len(self.header.layout.header), self.header.width + 1)

    def _check_stray_quotes(self, block: Block, spans: Sequence[_Span], multiline_records: int) -> None:
        """Raise if one of the records at `spans` looks like rows between two stray quotes."""
        if not spans or self.source.given("quote"):
            return
        dialect, widths, lines = self.header.dialect, self._widths, io.StringIO(block.text, newline="").readlines()
        doubtful = [(start, end) for start, end in spans if dialect.could_be_rows(lines[start:end], widths)]
        if len(doubtful) * 2 < multiline_records and dialect.separator != "\t":
            # Where many values have line breaks, some of two lines look like rows by chance.
            doubtful = [(start, end) for start, end in doubtful if sum(map(bool, map(str.strip, lines[start:end]))) > 2]
        for start, end in doubtful:
            raise UnclearLayout(
                f"{self.header.layout.origin}:{block.first_line + start}: a quote opens here and closes on line "
                f"{block.first_line + end - 1}, but each of these lines looks like a row.",
                f"Set `quote: ''` if quotes are text here, or `quote: {dialect.quote!r}` if this is one row.",
                quote="",
            )


def _occurrences(columns: Sequence[pa.ChunkedArray], text: str) -> np.ndarray:
    """How often each row holds a text, in all these columns together."""
    return np.sum([pc.count_substring(column, text).fill_null(0).to_numpy() for column in columns], axis=0)  # type: ignore[no-any-return]


def _invalid_row(line: int, fields: Sequence[str | None], fault: RowFault, layout: Layout) -> InvalidRow:
    names = column_names([*layout.header, *[""] * (len(fields) - len(layout.header))])
    return InvalidRow(line, [fault], {name: field or "" for name, field in zip(names, fields, strict=False)})
