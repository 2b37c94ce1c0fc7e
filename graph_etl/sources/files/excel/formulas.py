"""Formulas that a program wrote and no spreadsheet calculated. The workbook's reader takes them for empty cells."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from typing import IO
from xml.etree import ElementTree

from graph_etl.errors import GraphEtlError

BLOCK_BYTES = 2**20
ROOT_BYTES = 1024
# A formula and its saved value, with x: for the sheet's prefix. An XML parser would take longer than the whole read.
_FORMULA = rb"<x:f\b[^<>]*+(?:(?<=/)>|>[^<]*+</x:f>)\s*+(?:<x:(?:v|is)\b[^<>]*+>\s*+([^<]*+))?"
_IS_TEXT = re.compile(rb"""\bt=["'](?:str|inlineStr)["']""")
_PLACE = re.compile(rb"""\br=["']([A-Z]{1,3})([1-9]\d{0,6})["']""")


def uncalculated(stream: IO[bytes], sheet: str, origin: str) -> dict[int, list[int]]:
    """By row the columns of such cells, both counted from 0. Only .xlsx and .xlsm files show them."""
    if not zipfile.is_zipfile(stream):
        return {}
    with zipfile.ZipFile(stream) as archive:
        try:
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            part = archive.open(_part(archive, workbook, sheet))
        except (KeyError, StopIteration, ElementTree.ParseError):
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
    entry = next(each for each in workbook.iterfind("{*}sheets/{*}sheet") if each.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _without_value(part: IO[bytes], workbook: ElementTree.Element) -> list[bytes]:
    """Some writers save 0 for every formula, and ask for the workbook to be calculated when it is opened."""
    may_be_stand_ins = any(each.get("fullCalcOnLoad") in ("1", "true") for each in workbook.iterfind("{*}calcPr"))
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
