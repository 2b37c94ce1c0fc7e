"""CSV files as text columns, each row with its line."""

from collections.abc import Iterator
from functools import partial
from typing import TextIO

import pyarrow as pa
import pyarrow.csv

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.csv.blocks import LINE_BREAK, Block, blocks, read_lines
from graph_etl.sources.files.csv.header import SEPARATORS, Header, find_header, find_separator, records
from graph_etl.sources.files.footers import without_footer
from graph_etl.sources.files.paths import find_files, utf8
from graph_etl.sources.headers import without_blank_rows
from graph_etl.sources.limits import check_columns
from graph_etl.sources.reader import Reader, Refusal, Rows, numbered
from graph_etl.threads import map_ahead


class CsvReader(Reader):
    """The `csv` source."""

    has_lines = True
    ignores_spaces = True

    def header(self) -> list[str]:
        file = find_files(self.request)[0]
        with file.text(self.source.encoding) as stream:
            return self._top(stream, file.origin)[0].names

    def read(self) -> Iterator[Rows]:
        for file in find_files(self.request):
            with file.text(self.source.encoding) as stream:
                header, start = self._top(stream, file.origin)
                self.suggests_decimal_comma |= header.separator == ";"
                empty = pa.table([pa.array([], pa.string())] * len(header.names), header.names)
                yield Rows(file.origin, empty, numbered(0, 0))
                texts = blocks(stream, start, header.separator, self.source.quote, file.origin)
                parsed = map_ahead(partial(self._parse, header=header, origin=file.origin), texts, 1)
                yield from without_footer(map(without_blank_rows, parsed), self.source.footer)

    def _top(self, stream: TextIO, origin: str) -> tuple[Header, Block]:
        """The header, and the text that was read beyond it."""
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
            raise GraphEtlError(f"{origin} is empty. It needs at least a header.")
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
        lines, refused = _lines_and_ragged_rows(block, header, quote)
        if len(lines) != len(table):
            raise GraphEtlError(f"{origin}:{block.first_line}: the rows from here on can be read in two ways.")
        return Rows(origin, table, pa.array(lines, pa.int64()), refused=refused)


def _lines_and_ragged_rows(block: Block, header: Header, quote: str) -> tuple[list[int], list[Refusal]]:
    """For a block in which a row is not a line: the first line of each row that fits, and the others."""
    lines, refused, line = [], [], block.first_line
    for fields, lines_read in records(block.text, header.separator, quote):
        if len(fields) in (0, len(header.names)):
            lines.append(line)
        elif any(map(str.strip, fields)):
            fix = (
                f"Quote each field that holds {header.separator!r}."
                if len(fields) > len(header.names)
                else "Add the missing ones."
            )
            reason = f"{len(fields)} fields under {len(header.names)} headers. {fix}"
            names = [*header.names, *(f"column_{n + 1}" for n in range(len(header.names), len(fields)))]
            refused.append(Refusal(line, reason, dict(zip(names, fields, strict=False))))
        line = block.first_line + lines_read
    return lines, refused
