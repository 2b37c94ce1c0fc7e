"""Reads workbooks. Cells keep their types, and each row has its number on the sheet."""

import zipfile
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched, chain, islice, repeat
from typing import IO, Any, NamedTuple

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.sources.files.footers import LAST_ROWS, LastRow, footer_line
from graph_etl.sources.files.layout import SEARCHED_RECORDS, Layout, Record, best_header, check_titles
from graph_etl.sources.files.paths import find_files
from graph_etl.sources.files.xlsx import DigitsFormat, digit_formats, uncalculated
from graph_etl.sources.headers import column_names, match_columns, split_needed, without_blank_rows
from graph_etl.sources.limits import BATCH_ROWS, check_columns, check_expansion
from graph_etl.sources.reader import EmptyFile, InvalidRow, PassedOver, Reader, ReadResult, RowFault, Rows
from graph_etl.sources.records import from_columns, transposed
from graph_etl.values.source_types import EXACT_IN_FLOAT

NEVER_CALCULATED = "is a formula that was never calculated."
_Row = tuple[int, list[Any]]  # A row's number on the sheet, and its cells.
_Formats = dict[int, dict[int, DigitsFormat]]


class _Uncalculated:
    """Stands for a formula without a saved value, which calamine would take for an empty cell."""

    value = "#UNCALCULATED"


class _Table(NamedTuple):
    sheet: CalamineSheet
    layout: Layout
    top: list[Record]
    header_position: int  # In `top`.


class ExcelReader(Reader):
    """The `excel` source."""

    has_lines = True
    ignores_spaces = True

    def header(self) -> list[str]:
        file = find_files(self.request)[0]
        with file.open(seekable=True) as stream, self._table(stream, file.origin) as table:
            return column_names(table.layout.header)

    def read(self) -> Generator[Rows, None, ReadResult]:
        passed_over: dict[str, PassedOver] = {}
        for file in find_files(self.request):
            with file.open(seekable=True) as stream, self._table(stream, file.origin) as (sheet, layout, _, _):
                formulas = uncalculated(stream, sheet.name, layout.origin)
                formats = self._formats(stream, sheet, layout)
                end = self._end(islice(enumerate(_records_with_formulas(sheet, formulas), 1), layout.end, None), layout)
                rows = islice(enumerate(_records_with_formulas(sheet, formulas), 1), layout.end, end)
                batches = batched(_without_repeats(rows, layout), BATCH_ROWS, strict=False)
                for batch in chain([next(batches, ())], batches):
                    yield without_blank_rows(self._rows(layout, batch, formats))
            passed_over = layout.passed_over | passed_over
        return ReadResult(passed_over=passed_over)

    @contextmanager
    def _table(self, stream: IO[bytes], origin: str) -> Iterator[_Table]:
        _check_size(stream, origin)
        try:
            with CalamineWorkbook.from_filelike(stream) as workbook:
                yield self._best(workbook, origin)
        except CalamineError as error:
            fix = "Delete stray cells far from the table" if "limit" in str(error) else "Save it as .xlsx"
            raise GraphEtlError(f"{origin} cannot be read as a workbook: {error}. {fix}.") from None

    def _best(self, workbook: CalamineWorkbook, origin: str) -> _Table:
        """The sheet that the source names, or else the one visible sheet that has most of the model's columns."""
        titles = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        wanted = self.source.sheet
        if wanted and not (titles := list(match_columns(workbook.sheet_names, [wanted]).values())):
            cause = f"{origin} has no sheet {wanted!r}. {nearest(wanted, workbook.sheet_names)}"
            raise self.request.error((*self.request.place, "sheet"), cause)
        sheets = (workbook.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
        tables = [table for sheet in sheets if (table := self._find_header(sheet, origin))]
        if not tables:
            raise EmptyFile(f"{origin} is empty. It needs at least a header.")
        found = [len(match_columns(column_names(table.layout.header), self.request.columns)) for table in tables]
        best = [table for table, count in zip(tables, found, strict=True) if count == max(found)]
        if len(best) > 1:
            names = ", ".join(table.sheet.name for table in best)
            raise GraphEtlError(f"{origin} has several sheets that could be meant: {names}. Set `sheet`.")
        # Where none of the columns is found, that is the better message.
        if best[0].header_position and (max(found) or not self.request.columns):
            check_titles(best[0].layout.origin, best[0].top, best[0].header_position)
        return best[0]

    def _find_header(self, sheet: CalamineSheet, origin: str) -> _Table | None:
        if not sheet.start:
            return None
        check_columns(sheet.width, origin)
        origin, skip, given = f"{origin}[{sheet.name}]", self.source.skip, self.source.header
        first = islice(islice(enumerate(_records(sheet), 1), max(skip, sheet.start[0]), None), SEARCHED_RECORDS)
        top = [Record(row, row, texts) for row, cells in first if any(texts := [_name(cell) for cell in cells])]
        if given:
            if len(given) > sheet.width:
                raise GraphEtlError(f"{origin} has {sheet.width} columns, but `header` has {len(given)}.")
            return _Table(sheet, Layout.given(origin, [*given, *[""] * (sheet.width - len(given))], top, skip), [], 0)
        if not top:
            return None
        position = best_header(top, self.request.columns).position
        return _Table(sheet, Layout.found(origin, top, position), top, position)

    def _end(self, rows: Iterator[_Row], layout: Layout) -> int | None:
        """The last row above the footer. The footer is cut first, or its text would type the columns."""
        footer = self.source.footer
        filled = (row for row in rows if isinstance(row[1][0], int | float) or any(map(_name, row[1])))
        last = deque(filled, LAST_ROWS if footer is None else footer)
        line = footer_line(
            [LastRow(row, [getattr(cell, "value", cell) for cell in cells]) for row, cells in last], footer, layout
        )
        return line and line - 1

    def _formats(self, stream: IO[bytes], sheet: CalamineSheet, layout: Layout) -> _Formats:
        """The formats that apply, by position in the table. Leading zeros make a code of a number that has no type."""
        names, columns = column_names(layout.header), self.source.columns
        types = {name: columns[ours].type for ours, name in match_columns(names, columns).items()}
        found = digit_formats(stream, sheet.name, with_decimals="string" in types.values())
        left = sheet.start[1] if sheet.start else 0
        return {
            position: {row + 1: style for row, style in found[left + position].items() if style.pads or types.get(name)}
            for position, name in enumerate(names)
            if left + position in found and types.get(name) in (None, "string")
        }

    def _rows(self, layout: Layout, batch: tuple[_Row, ...], formats: _Formats) -> Rows:
        names, lines = column_names(layout.header), [line for line, _ in batch]
        columns = transposed((cells for _, cells in batch), len(names))
        for position, styles in formats.items():
            columns[position] = [
                styles[line].shown(cell) if line in styles and type(cell) in (int, float) else cell
                for line, cell in zip(lines, columns[position], strict=True)
            ]
        used, faults = split_needed(self.request, names)[0], {}
        for name, cells in zip(names, columns, strict=True):
            classes = set(map(type, cells))
            if float in classes:  # A workbook has no integers, so whole numbers stand for them.
                cells[:] = [
                    int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < EXACT_IN_FLOAT else cell
                    for cell in cells
                ]
            if str in classes:
                cells[:] = [None if cell == "" else cell for cell in cells]
            for row, cell in enumerate(cells if classes & {CellError, _Uncalculated} else ()):
                if isinstance(cell, CellError):
                    cells[row] = None if cell.value in self.source.nulls else cell.value
                    if cells[row] and name in used:
                        cause = f"is the error {cell.value}. Correct it, or list it under `nulls`."
                        faults[row] = RowFault("error_cell", cause, name, cell.value)
                elif isinstance(cell, _Uncalculated):
                    cells[row] = cell.value if name in used and cell.value not in self.source.nulls else None
                    if cells[row]:
                        fix = f"Save the file from a spreadsheet, or list '{cell.value}' under `nulls`."
                        faults[row] = RowFault("uncalculated_formula", f"{NEVER_CALCULATED} {fix}", name)
        invalid = [
            InvalidRow(lines[row], [fault], {name: cells[row] for name, cells in zip(names, columns, strict=True)})
            for row, fault in sorted(faults.items())
        ]
        kept = [row for row in range(len(lines)) if row not in faults]
        columns = [[cells[row] for row in kept] for cells in columns] if faults else columns
        rows = from_columns(self.source, layout.origin, names, columns, pa.array([lines[n] for n in kept], pa.int64()))
        # Under the names as written, so that empty columns without a name are dropped as in a CSV file.
        return replace(rows, table=rows.table.rename_columns(layout.header), invalid=invalid)


def _without_repeats(rows: Iterable[_Row], layout: Layout) -> Iterator[_Row]:
    words = {*layout.words, None}
    return (
        (row, cells)
        for row, cells in rows
        if not (isinstance(cells[0], str | None) and cells[0] in words and layout.is_repeat(row, map(_name, cells)))
    )


def _records(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """Every row from the sheet's first, without the empty columns left of the table."""
    width = sheet.width
    return (cells[-width:] for cells in sheet.iter_rows(preserve_errors=True, empty_as_none=True))


def _records_with_formulas(sheet: CalamineSheet, formulas: dict[int, list[int]]) -> Iterator[list[Any]]:
    """Every row of a sheet, with its uncalculated formulas marked. Rows of only those may lie past the sheet's end."""
    if not formulas or not sheet.start or not sheet.end:
        return _records(sheet)
    left, width = sheet.start[1], sheet.width

    def marked(row: int, cells: list[Any]) -> list[Any]:
        columns = {column - left for column in formulas.get(row, ())}
        return [_Uncalculated() if n in columns else cell for n, cell in enumerate(cells)] if columns else cells

    records = chain(_records(sheet), repeat([None] * width, max(formulas) - sheet.end[0]))
    return (marked(*record) for record in enumerate(records))


def _name(cell: Any) -> str:
    if cell is None or isinstance(cell, CellError):
        return cell.value if cell else ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _check_size(stream: IO[bytes], origin: str) -> None:
    if zipfile.is_zipfile(stream):
        parts = zipfile.ZipFile(stream).infolist()
        check_expansion(sum(part.compress_size for part in parts), sum(part.file_size for part in parts), origin)
    stream.seek(0)
