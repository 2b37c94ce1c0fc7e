"""Sheets as CSV or Parquet, and such files as staged values again."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.archive import cells
from graph_etl.archive.folder import blocks_of
from graph_etl.archive.manifest import Column, File
from graph_etl.archive.tables import Cell, Sheet
from graph_etl.safe_names import escape_formula
from graph_etl.staging import sql
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import BOOLEAN, INTEGER, STRING

FORMATS = ("csv", "parquet")
PREVIEW_ROWS = 10
PREVIEW_BYTES = 100_000  # Less than the `csv` module allows for one field.
GROUP_ROWS = 100_000
GROUP_BYTES = 32 * 2**20
_DAY, _MICROSECONDS = r"[1-9]\d{3}-\d\d-\d\d", r"T\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?"
# Parquet's own types, for columns in which they lose nothing.
_NATIVE = {
    "date": (_DAY, pa.date32()),
    "local_datetime": (_DAY + _MICROSECONDS, pa.timestamp("us")),
    "zoned_datetime": (f"{_DAY}{_MICROSECONDS}Z", pa.timestamp("us", "UTC")),
}


class Written(NamedTuple):
    """A scratch file of rows, the header that belongs before them, their number, and the first few."""

    path: Path
    header: bytes
    rows: int
    preview: list[list[Any]]

    def blocks(self) -> Iterator[bytes]:
        """The bytes of the whole file."""
        with self.path.open("rb") as stream:
            yield from chain([self.header], blocks_of(stream))


def write_csv(workspace: Workspace, sheet: Sheet, path: Path, escape_formulas: bool) -> Written:
    """Write the rows. DuckDB cannot write a header with names that differ only in case."""
    query = sheet.query([_csv_value(cell, escape_formulas) for cell in sheet.cells])
    options = r"FORMAT csv, HEADER false, NEW_LINE '\r\n', COMPRESSION none, USE_TMP_FILE false"
    ((rows,),) = workspace.rows(f"COPY ({query}) TO {sql.constant(str(path))} ({options})")
    names = [escape_formula(cell.column.name) if escape_formulas else cell.column.name for cell in sheet.cells]
    header = ",".join(name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"' for name in names)
    with path.open("rb") as stream:
        start = io.StringIO(stream.read(PREVIEW_BYTES).decode(errors="ignore"), newline="")
    first = [row + [""] * (len(names) - len(row)) for row in islice(csv.reader(start), PREVIEW_ROWS)]
    return Written(path, f"{header}\r\n".encode(), rows, first)


def write_parquet(workspace: Workspace, sheet: Sheet, path: Path) -> Written:
    """Write the file, in row groups of a fixed size."""
    import pyarrow.parquet

    types = [_parquet_type(workspace, sheet, cell) for cell in sheet.cells]
    values = [cells.text(cell.value, cell.kind) if cell.kind.scalar == "point" else cell.value for cell in sheet.cells]
    schema = pa.schema([(cell.column.name, each) for cell, each in zip(sheet.cells, types, strict=True)])
    # A power of two, since the measured width of a row varies a little from run to run.
    size = max(1, min(GROUP_ROWS, GROUP_BYTES >> sheet.staged.row_bytes.bit_length()))
    rows = 0
    first: list[list[Any]] = []
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in workspace.batches(sheet.query(values), size):
            arrays = [_to_parquet(column, each) for column, each in zip(batch.columns, types, strict=True)]
            writer.write_batch(pa.record_batch(arrays, schema=schema))
            first = first or [list(row.values()) for row in batch.slice(0, PREVIEW_ROWS).to_pylist()]
            rows += len(batch)
    return Written(path, b"", rows, first)


def read_file(stream: BinaryIO, file: File) -> Iterator[list[pa.Array]]:
    """Batches of columns: staged values, or text for a property with several types."""
    if file.path.endswith(".parquet"):
        import pyarrow.parquet

        for batch in pyarrow.parquet.ParquetFile(stream).iter_batches():
            yield [_from_parquet(*each) for each in zip(batch.columns, file.columns, strict=True)]
        return
    for texts in _csv_texts(stream, len(file.columns)):
        plain = map(cells.unescaped, texts) if file.escaped_formulas else texts
        yield [_from_text(*each) for each in zip(plain, file.columns, strict=True)]


def _csv_value(cell: Cell, escape_formulas: bool) -> str:
    if cell.kind == STRING:
        return (cell.escaped or cells.escaped(cell.value)) if escape_formulas else cell.value
    return cell.value if cell.kind in (INTEGER, BOOLEAN) else cells.text(cell.value, cell.kind)


def _whole_rows(stream: BinaryIO) -> Iterator[bytes]:
    """Blocks of rows of any length. In our own files, a row ends at a line break after an even number of quotes."""
    for block in blocks_of(stream):
        pieces = [block, stream.readline()]
        quotes = sum(piece.count(b'"') for piece in pieces)
        while quotes % 2 and pieces[-1]:
            pieces.append(stream.readline())
            quotes += pieces[-1].count(b'"')
        yield b"".join(pieces)


def _csv_texts(stream: BinaryIO, width: int) -> Iterator[list[pa.Array]]:
    import pyarrow.csv

    names, header_rows = list(map(str, range(width))), 1
    for block in _whole_rows(stream):
        data = b"\n" + block  # Else Arrow would drop a byte order mark that starts a value.
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        yield [column.combine_chunks() for column in table.slice(header_rows).columns]
        header_rows = 0


def _from_text(texts: pa.Array, column: Column) -> pa.Array:
    return cells.parsed(texts, column.kinds[0]) if len(column.types) == 1 else texts


def _parquet_type(workspace: Workspace, sheet: Sheet, cell: Cell) -> pa.DataType:
    if cell.kind.scalar == "point":
        return pa.string()
    pattern, native = _NATIVE.get(str(cell.kind), (None, None))
    # Relationships name a node by the text of its key, which only a date gives back letter for letter.
    if pattern and (cell.kind.scalar == "date" or cell.column.name not in sheet.key):
        rows = sheet.source if sheet.kind == "node" else sheet.staged.relation
        if not workspace.count(rows.where(f"NOT regexp_full_match({cell.value}, '{pattern}')").limit(1)):
            return native
    return cell.kind.arrow


def _to_parquet(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(wanted):
        values = pc.replace_substring_regex(values, r"(\.\d{6})0+", r"\1")
    return values.cast(wanted)


def _from_parquet(values: pa.Array, column: Column) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        local = pc.replace_substring(values.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
        return pc.binary_join_element_wise(local, "Z" if values.type.tz else "", "")
    return _from_text(values, column) if pa.types.is_string(values.type) else values.cast(column.kinds[0].arrow)
