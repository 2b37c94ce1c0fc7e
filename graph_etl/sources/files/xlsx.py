"""Reads from an .xlsx file's XML what calamine does not tell: formulas without a value, and zeros that a format shows.

The cells are found by patterns, since an XML parser would take longer than the whole read.
"""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import reduce
from typing import IO, NamedTuple
from xml.etree import ElementTree

from graph_etl.errors import GraphEtlError

BLOCK_BYTES = 2**20
ROOT_BYTES = 1024
# A formula and its saved value, with x: for the sheet's prefix.
_FORMULA = rb"<x:f\b[^<>]*+(?:(?<=/)>|>[^<]*+</x:f>)\s*+(?:<x:(?:v|is)\b[^<>]*+>\s*+([^<]*+))?"
_IS_TEXT = re.compile(rb"""\bt=["'](?:str|inlineStr)["']""")
_PLACE = re.compile(rb"""\br=["']([A-Z]{1,3})([1-9]\d{0,6})["']""")
_BUILT_IN_FORMATS = {"2": "0.00"}
_LITERAL = r"""\\.|"[^"]*"|[-() /+]"""
_DIGITS_FORMAT = re.compile(rf"((?:[0#]|{_LITERAL})+)(?:\.(0+))?")


class DigitsFormat(NamedTuple):
    """A number format that shows zeros which the number lacks, such as 00000, 000-00-0000 or 0.00."""

    parts: list[str]  # Left of the decimal point: each 0 or #, and the literal texts as they are written.
    decimals: int

    @property
    def pads(self) -> bool:
        """Whether the format shows leading zeros, as only codes have."""
        return self.parts.count("0") > 1

    def shown(self, number: float) -> str:
        """A number with its zeros. Unlike a spreadsheet, this never rounds digits away.

        >>> DigitsFormat([*"000-00"], 0).shown(2134), DigitsFormat(["0"], 2).shown(250.1)
        ('021-34', '250.10')
        """
        whole, _, fraction = f"{Decimal(repr(abs(number))):f}".partition(".")
        digits, shown = list(whole.lstrip("0")), []
        first = next(position for position, part in enumerate(self.parts) if part in ("0", "#"))
        for position, part in reversed(list(enumerate(self.parts))):
            if part in ("0", "#"):
                shown.append(digits.pop() if digits else part.strip("#"))
                shown += reversed(digits) if position == first else ()
            else:
                shown.append(part[1:] if part.startswith("\\") else part.strip('"'))
        fraction = fraction.rstrip("0").ljust(self.decimals, "0")
        return "-" * (number < 0) + "".join(reversed(shown)) + f".{fraction}" * bool(fraction)


class _Sheet(NamedTuple):
    archive: zipfile.ZipFile
    workbook: ElementTree.Element
    part: IO[bytes]
    prefix: bytes


def uncalculated(stream: IO[bytes], name: str, origin: str) -> dict[int, list[int]]:
    """Map each row of a sheet to its columns that hold a formula without a value, both from 0."""
    found: dict[int, list[int]] = {}
    with _opened(stream, name) as sheet:
        for tag in _without_value(sheet) if sheet else ():
            if not (place := _place(tag)):
                raise GraphEtlError(f"{origin} has formulas that were never calculated. Save it from a spreadsheet.")
            found.setdefault(place[0], []).append(place[1])
    return found


def digit_formats(stream: IO[bytes], name: str, *, with_decimals: bool) -> dict[int, dict[int, DigitsFormat]]:
    """By column and row, both from 0, the formats that show leading zeros, or also those that show trailing ones."""
    found: dict[int, dict[int, DigitsFormat]] = {}
    with _opened(stream, name) as sheet:
        styles = _digit_styles(sheet.archive) if sheet else {}
        styles = {number: style for number, style in styles.items() if style.pads or with_decimals}
        if sheet and styles:
            cell = re.compile(rb"""<%bc\s[^<>]*?\bs=["'](%b)["'][^<>]*+""" % (sheet.prefix, b"|".join(styles)))
            for match in (match for block in _whole_rows(sheet) for match in cell.finditer(block)):
                if place := _place(match[0]):
                    found.setdefault(place[1], {})[place[0]] = styles[match[1]]
    return found


@contextmanager
def _opened(stream: IO[bytes], name: str) -> Iterator[_Sheet | None]:
    """A sheet's XML, or None for a workbook in another format."""
    if not zipfile.is_zipfile(stream):
        yield None
        return
    with zipfile.ZipFile(stream) as archive:
        try:
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            part = archive.open(_part(archive, workbook, name))
        except KeyError, StopIteration, ElementTree.ParseError:
            part = None
        if not part:
            yield None
            return
        with part:
            root = re.search(rb"<(\w+:)worksheet\b", part.read(ROOT_BYTES))
            part.seek(0)
            yield _Sheet(archive, workbook, part, root[1] if root else b"")


def _part(archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet: str) -> str:
    entry = next(element for element in workbook.iterfind("{*}sheets/{*}sheet") if element.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _place(tag: bytes) -> tuple[int, int] | None:
    """A cell's row and column, both from 0."""
    if not (place := _PLACE.search(tag)):
        return None
    return int(place[2]) - 1, reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, place[1], 0) - 1


def _digit_styles(archive: zipfile.ZipFile) -> dict[bytes, DigitsFormat]:
    """The cell styles that show zeros, by their number."""
    try:
        styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    except KeyError, ElementTree.ParseError:
        return {}
    custom = {each.get("numFmtId", ""): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    codes, found = _BUILT_IN_FORMATS | custom, {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        # The first section is for positive numbers. A locale, a colour and alignment show no digit.
        code = re.sub(r"\[(\$-\w+|[A-Za-z]+)\]|_.", "", codes.get(style.get("numFmtId", ""), "").partition(";")[0])
        if match := _DIGITS_FORMAT.fullmatch(code):
            digits = DigitsFormat(re.findall(f"[0#]|{_LITERAL}", match[1]), len(match[2] or ""))
            if digits.pads or (digits.decimals and digits.parts == ["0"]):
                found[b"%d" % number] = digits
    return found


def _without_value(sheet: _Sheet) -> list[bytes]:
    """The tags of the formula cells that have no value. Some writers save 0 for all, and set `fullCalcOnLoad`."""
    may_be_stand_ins = any(each.get("fullCalcOnLoad") in ("1", "true") for each in sheet.workbook.iterfind("{*}calcPr"))
    formula, empty, zeros = re.compile(_FORMULA.replace(b"x:", sheet.prefix)), list[bytes](), list[bytes]()
    for block in _whole_rows(sheet):
        for match in formula.finditer(block) if b"f>" in block else ():
            may_be_stand_ins = may_be_stand_ins and match[1] in (None, b"", b"0")
            if may_be_stand_ins or not match[1]:
                cell = block[block.rfind(b"<", 0, match.start()) : match.start()]
                if not _IS_TEXT.search(cell):
                    (zeros if match[1] else empty).append(cell)
    return empty + zeros if may_be_stand_ins else empty


def _whole_rows(sheet: _Sheet) -> Iterator[bytes]:
    held: list[bytes] = []
    while block := sheet.part.read(BLOCK_BYTES):
        before, end, after = block.rpartition(b"</%brow>" % sheet.prefix)
        if end:
            yield b"".join([*held, before])
            held = []
        held.append(after)
    yield b"".join(held)
