"""Reads workbooks. Cells keep their types, and each row has its number on the sheet."""

import re
import zipfile
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from itertools import chain, islice, repeat
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.sources.files.footers import LAST_ROWS, check_last_rows
from graph_etl.sources.files.paths import find_files
from graph_etl.sources.headers import SEARCHED_RECORDS, header_rank, match_columns, split_needed, without_blank_rows
from graph_etl.sources.limits import BATCH_ROWS, check_columns, check_expansion
from graph_etl.sources.reader import EmptyFile, InvalidRow, Reader, RowFault, Rows
from graph_etl.sources.records import from_columns, transposed
from graph_etl.values.source_types import EXACT_IN_FLOAT

BLOCK_BYTES = 2**20
ROOT_BYTES = 1024
NEVER_CALCULATED = "is a formula that was never calculated."
# A formula and its saved value, with x: for the sheet's prefix. An XML parser would take longer than the whole read.
_FORMULA = rb"<x:f\b[^<>]*+(?:(?<=/)>|>[^<]*+</x:f>)\s*+(?:<x:(?:v|is)\b[^<>]*+>\s*+([^<]*+))?"
_IS_TEXT = re.compile(rb"""\bt=["'](?:str|inlineStr)["']""")
_PLACE = re.compile(rb"""\br=["']([A-Z]{1,3})([1-9]\d{0,6})["']""")


class _Uncalculated:
    """Stands for a formula without a saved value, which calamine would take for an empty cell."""

    value = "#UNCALCULATED"


class _Table(NamedTuple):
    sheet: CalamineSheet
    names: list[str]
    rows_above: int


class ExcelReader(Reader):
    """The `excel` source."""

    has_lines = True
    ignores_spaces = True

    def header(self) -> list[str]:
        file = find_files(self.request)[0]
        with file.open(seekable=True) as stream, self._table(stream, file.origin) as table:
            return table.names

    def read(self) -> Generator[Rows]:
        for file in find_files(self.request):
            with file.open(seekable=True) as stream, self._table(stream, file.origin) as (sheet, names, above):
                origin = f"{file.origin}[{sheet.name}]"
                formulas = uncalculated(stream, sheet.name, origin)
                end = self._end(_records_with_formulas(sheet, formulas), origin, above)
                records, first = islice(_records_with_formulas(sheet, formulas), above, end), above + 1
                while (batch := list(islice(records, BATCH_ROWS))) or first == above + 1:
                    yield without_blank_rows(self._rows(origin, names, batch, first))
                    first += len(batch) or 1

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
        found = [len(match_columns(table.names, self.request.columns)) for table in tables]
        best = [table for table, count in zip(tables, found, strict=True) if count == max(found)]
        if len(best) > 1:
            names = ", ".join(table.sheet.name for table in best)
            raise GraphEtlError(f"{origin} has several sheets that could be meant: {names}. Set `sheet`.")
        return best[0]

    def _find_header(self, sheet: CalamineSheet, origin: str) -> _Table | None:
        if not sheet.start:
            return None
        check_columns(sheet.width, origin)
        skip, given = self.source.skip, self.source.header
        if given:
            if len(given) > sheet.width:
                raise GraphEtlError(f"{origin}[{sheet.name}] has {sheet.width} columns, but `header` has {len(given)}.")
            return _Table(sheet, [*given, *[""] * (sheet.width - len(given))], skip)
        top = islice(enumerate(_records(sheet), 1), max(skip, sheet.start[0]), None)
        texts = [(n, [_name(cell) for cell in cells]) for n, cells in islice(top, SEARCHED_RECORDS)]
        width = max((sum(map(bool, names)) for _, names in texts), default=0)
        ranked = [((*header_rank(names, self.request.columns, width), -n), names) for n, names in texts if any(names)]
        return _Table(sheet, max(ranked)[1], -max(ranked)[0][-1]) if ranked else None

    def _end(self, records: Iterator[list[Any]], origin: str, above: int) -> int | None:
        """The last row above the footer. The footer is cut first, or its text would type the columns."""
        footer = self.source.footer
        filled = (
            (row, cells)
            for row, cells in enumerate(records)
            if isinstance(cells[0], int | float) or any(map(_name, cells))
        )
        last = deque(filled, LAST_ROWS if footer is None else footer)
        if footer is None:
            check_last_rows(
                [(row + 1, [getattr(cell, "value", cell) for cell in cells]) for row, cells in last if row >= above],
                origin,
            )
        return last[0][0] if last and footer else None

    def _rows(self, origin: str, names: list[str], records: list[list[Any]], first: int) -> Rows:
        columns = transposed(records, len(names))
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
            InvalidRow(first + row, [fault], {name: cells[row] for name, cells in zip(names, columns, strict=True)})
            for row, fault in sorted(faults.items())
        ]
        kept = [row for row in range(len(records)) if row not in faults]
        columns = [[cells[row] for row in kept] for cells in columns] if faults else columns
        rows = from_columns(self.source, origin, names, columns, pa.array([first + row for row in kept], pa.int64()))
        return replace(rows, invalid=invalid)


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


def uncalculated(stream: IO[bytes], sheet: str, origin: str) -> dict[int, list[int]]:
    """Map each row to its columns that hold a formula without a value, both from 0. Only .xlsx and .xlsm show them."""
    if not zipfile.is_zipfile(stream):
        return {}
    with zipfile.ZipFile(stream) as archive:
        try:
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            part = archive.open(_part(archive, workbook, sheet))
        except KeyError, StopIteration, ElementTree.ParseError:
            return {}
        with part:
            cells = _without_value(part, workbook)
    found: dict[int, list[int]] = {}
    for attributes in cells:
        if not (place := _PLACE.search(attributes)):
            raise GraphEtlError(f"{origin} has formulas that were never calculated. Save it from a spreadsheet.")
        column = reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, place[1], 0)
        found.setdefault(int(place[2]) - 1, []).append(column - 1)
    return found


def _part(archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet: str) -> str:
    entry = next(element for element in workbook.iterfind("{*}sheets/{*}sheet") if element.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _without_value(part: IO[bytes], workbook: ElementTree.Element) -> list[bytes]:
    """The tags of the formula cells that have no value. Some writers save 0 for all, and set `fullCalcOnLoad`."""
    may_be_stand_ins = any(element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr"))
    root = re.search(rb"<(\w+:)worksheet\b", part.read(ROOT_BYTES))
    prefix, empty, zeros = root[1] if root else b"", list[bytes](), list[bytes]()
    formula = re.compile(_FORMULA.replace(b"x:", prefix))
    part.seek(0)
    for block in _whole_rows(part, b"</%brow>" % prefix):
        for match in formula.finditer(block) if b"f>" in block else ():
            may_be_stand_ins = may_be_stand_ins and match[1] in (None, b"", b"0")
            if may_be_stand_ins or not match[1]:
                cell = block[block.rfind(b"<", 0, match.start()) : match.start()]
                if not _IS_TEXT.search(cell):
                    (zeros if match[1] else empty).append(cell)
    return empty + zeros if may_be_stand_ins else empty


def _whole_rows(part: IO[bytes], row_end: bytes) -> Iterator[bytes]:
    held: list[bytes] = []
    while block := part.read(BLOCK_BYTES):
        before, end, after = block.rpartition(row_end)
        if end:
            yield b"".join([*held, before])
            held = []
        held.append(after)
    yield b"".join(held)
