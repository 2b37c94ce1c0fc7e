"""Tells a file's kind by its first bytes and its name, or says that it is of no kind that a source reads."""

import json
import re
from pathlib import PurePosixPath

from graph_etl.errors import GraphEtlError
from graph_etl.model.slices import PLACEHOLDER
from graph_etl.sources.files.paths import find_files
from graph_etl.sources.reader import probe
from graph_etl.sources.urls import is_url

START_BYTES = 4096
_PACKED = re.compile(r"\.(gz|bz2|xz|zstd?|zip)$", re.IGNORECASE)
_SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "parquet": (".parquet", ".pq"),
    "json": (".json", ".jsonl", ".ndjson", ".geojson", ".geojsonl"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
# Names that say nothing of the text within, as the lack of a suffix does.
_PLAIN_SUFFIX = re.compile(r"(\.(txt|text|dat|data|out|unl|del|dsv|ssv|asc|export|\d+))?")
_WORKBOOK = re.compile(rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.*(\[Content_Types\]|xl/|docProps/|opendocument\.spreadsheet)")
_SAVE_AS = "Save its tables as CSV or Parquet"
# How other kinds of file start, and what to do with each.
_OTHERS = {
    rb"SQLite format 3\0": "a SQLite database. Run init on it alone",
    rb"(?s).{8}DUCK": "a DuckDB database. Run init on it alone",
    rb"ARROW1|FEA1": f"an Arrow or Feather file. {_SAVE_AS}",
    rb"Obj\x01": f"an Avro file. {_SAVE_AS}",
    rb"PGDMP": "a PostgreSQL dump. Restore it, and run init on the database",
    rb"%PDF-": f"a PDF document. {_SAVE_AS}",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04": "compressed. End its name with .gz, .zip or the like",
}
_MARKUP = re.compile(r"(?i)\s*<(\?xml|!|html|table|meta|[\w:]+(\s+[\w:]+=|>\s*<))")
_BOX = re.compile(r"\s*(\+--[-+]*\+|┌─.*)\r?\n")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]')
_CONTROL = re.compile(r"[\x00\x02-\x08\x0e-\x19]")  # Without those that part fields or end a file.


class UnknownKind(GraphEtlError):
    """A file is of no kind that a source reads. The message says what it is instead, without the file's name."""


def without_packing(path: str) -> str:
    """A path without the suffix of its compression."""
    return _PACKED.sub("", path)


def kind_by_name(path: str) -> str | None:
    """The kind of source that a file's suffix names."""
    return next((kind for kind, suffixes in _SUFFIXES.items() if _suffix(path) in suffixes), None)


def kind_of(path: str) -> str:
    """The kind of source for a file. Its content goes before its name, since many an .xls is text."""
    if PLACEHOLDER in path:
        raise UnknownKind(f"a model would take the {PLACEHOLDER} in its name for a partition's key. Rename it")
    named = kind_by_name(path)
    if named and is_url(path):  # A look would cost a download.
        return named
    with find_files(probe("file", {"csv": path}))[0].open() as stream:
        start = stream.read(START_BYTES)
    if start.startswith(b"PAR1\x15") or (named == "parquet" and start[:4] in (b"PAR1", b"PARE", b"")):
        return "parquet"
    if _WORKBOOK.match(start) or (named == "excel" and start[:2] in (b"PK", b"")):
        return "excel"
    if other := next((what for signature, what in _OTHERS.items() if re.match(signature, start)), None):
        raise UnknownKind(f"it is {other}")
    return _kind_of_text(start.decode(json.detect_encoding(start), "replace"), path, named)


def _kind_of_text(text: str, path: str, named: str | None) -> str:
    if _MARKUP.match(text):
        raise UnknownKind(f"it is XML or HTML. {_SAVE_AS}")
    if _BOX.match(text):
        raise UnknownKind(f"it is a table as drawn in a terminal. {_SAVE_AS}, or run mysql with --batch")
    if named == "json" or _JSON.match(text):
        return "json"
    # A CSV file may have a stray control character, as a binary file has many.
    if len(_CONTROL.findall(text)) > (len(text) // 20 if named == "csv" else 0):
        raise UnknownKind(f"it is not text, Parquet or a workbook. {_SAVE_AS}")
    if not named and not _PLAIN_SUFFIX.fullmatch(_suffix(path)):
        raise UnknownKind(f"init knows no {_suffix(path)} files. If it is delimited text, end its name with .csv")
    return "csv"


def _suffix(path: str) -> str:
    return PurePosixPath(without_packing(path)).suffix.lower()
