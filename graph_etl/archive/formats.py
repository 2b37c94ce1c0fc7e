"""The table of one label or relationship type, written as CSV or Parquet and read back as staged values."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.archive import cells
from graph_etl.archive.folder import blocks_of
from graph_etl.archive.manifest import EndReference, Entity, FileColumn, ManifestFile, Pattern, Role
from graph_etl.safe_names import escape_formula
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import BOOLEAN, INTEGER, STRING, ValueType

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


class ExportColumn(NamedTuple):
    """A column of an export, with SQL for its values: staged, or as text if the column has several types.

    `escaped` is SQL for the text with formulas escaped, where that was computed already.
    """

    spec: FileColumn
    value: str
    escaped: str | None = None

    @property
    def kind(self) -> ValueType:
        """The type of the SQL expression `value`."""
        return self.spec.kinds[0] if len(self.spec.types) == 1 else STRING


@dataclass
class StagedEntities:
    """The staged rows of a label or relationship type, with the SQL for each property's values of each type."""

    relation: Relation
    tables: list[Relation]
    rows: int
    row_bytes: int
    properties: dict[str, dict[ValueType, str]]

    def own(self, role: Role, kind: ValueType, value: str, of: str | None = None) -> ExportColumn:
        """A column that graph-etl adds, under a name that clashes with no property."""
        name, taken = f"_{role}" if of is None else f"_type_{of}", {existing.casefold() for existing in self.properties}
        while name.casefold() in taken:
            name = f"_{name}"
        return ExportColumn(FileColumn(name=name, role=role, types=[str(kind)], of=of), value)

    def columns(self, first: list[str]) -> list[ExportColumn]:
        """The columns of the properties: those in `first`, and then the others by name."""
        return [column for name in dict.fromkeys([*first, *sorted(self.properties)]) for column in self._columns(name)]

    def _columns(self, name: str) -> Iterator[ExportColumn]:
        kinds = self.properties[name]
        column = FileColumn(name=name, types=list(map(str, kinds)))
        if len(kinds) == 1:
            yield ExportColumn(column, *kinds.values())
            return
        yield ExportColumn(column, f"coalesce({sql.listed(cells.text(value, kind) for kind, value in kinds.items())})")
        cases = " ".join(f"WHEN {value} IS NOT NULL THEN '{kind}'" for kind, value in kinds.items())
        yield self.own("type", STRING, f"CASE {cases} END", of=name)


@dataclass
class ExportTable:
    """The content of one file: `columns` over the relation `source`, sorted by `order`."""

    kind: Entity
    name: str
    staged: StagedEntities
    source: Relation
    columns: list[ExportColumn]
    order: str
    key: list[str] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)
    ends: dict[str, EndReference] = field(default_factory=dict)

    def query(self, values: list[str]) -> str:
        """SQL for the rows, with these expressions as columns."""
        columns = sql.listed(f"{value} AS c{n}" for n, value in enumerate(values))
        return f"SELECT {columns} FROM {self.source} ORDER BY {self.order}"


class EncodedRows(NamedTuple):
    """A scratch file of rows, the header that belongs before them, their number, and the first few."""

    path: Path
    header: bytes
    rows: int
    preview: list[list[Any]]

    def blocks(self) -> Iterator[bytes]:
        """The bytes of the whole file."""
        with self.path.open("rb") as stream:
            yield from chain([self.header], blocks_of(stream))


def write_csv(workspace: Workspace, table: ExportTable, path: Path, escape_formulas: bool) -> EncodedRows:
    """Write a table's rows as CSV. The header is separate, since DuckDB rejects names that differ only in case."""
    query = table.query([_csv_value(column, escape_formulas) for column in table.columns])
    options = r"FORMAT csv, HEADER false, NEW_LINE '\r\n', COMPRESSION none, USE_TMP_FILE false"
    ((rows,),) = workspace.rows(f"COPY ({query}) TO {sql.constant(str(path))} ({options})")
    names = [escape_formula(column.spec.name) if escape_formulas else column.spec.name for column in table.columns]
    header = ",".join(name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"' for name in names)
    with path.open("rb") as stream:
        start = io.StringIO(stream.read(PREVIEW_BYTES).decode(errors="ignore"), newline="")
    first = [row + [""] * (len(names) - len(row)) for row in islice(csv.reader(start), PREVIEW_ROWS)]
    return EncodedRows(path, f"{header}\r\n".encode(), rows, first)


def write_parquet(workspace: Workspace, table: ExportTable, path: Path) -> EncodedRows:
    """Write a table as Parquet, in row groups of a fixed size."""
    import pyarrow.parquet

    types = [_parquet_type(workspace, table, column) for column in table.columns]
    values = [
        cells.text(column.value, column.kind) if column.kind.scalar == "point" else column.value
        for column in table.columns
    ]
    schema = pa.schema(
        [(column.spec.name, arrow_type) for column, arrow_type in zip(table.columns, types, strict=True)]
    )
    # A power of two, since the measured width of a row varies a little from run to run.
    size = max(1, min(GROUP_ROWS, GROUP_BYTES >> table.staged.row_bytes.bit_length()))
    rows = 0
    first: list[list[Any]] = []
    with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in workspace.batches(table.query(values), size):
            arrays = [_to_parquet(column, arrow_type) for column, arrow_type in zip(batch.columns, types, strict=True)]
            writer.write_batch(pa.record_batch(arrays, schema=schema))
            first = first or [list(row.values()) for row in batch.slice(0, PREVIEW_ROWS).to_pylist()]
            rows += len(batch)
    return EncodedRows(path, b"", rows, first)


def read_file(stream: BinaryIO, file: ManifestFile) -> Iterator[list[pa.Array]]:
    """Batches of columns: staged values, or text for a property with several types."""
    if file.path.endswith(".parquet"):
        import pyarrow.parquet

        for batch in pyarrow.parquet.ParquetFile(stream).iter_batches():
            yield [_from_parquet(*pair) for pair in zip(batch.columns, file.columns, strict=True)]
        return
    for texts in _csv_texts(stream, len(file.columns)):
        plain = map(cells.unescaped, texts) if file.escaped_formulas else texts
        yield [_from_text(*pair) for pair in zip(plain, file.columns, strict=True)]


def _csv_value(column: ExportColumn, escape_formulas: bool) -> str:
    if column.kind == STRING:
        return (column.escaped or cells.escaped(column.value)) if escape_formulas else column.value
    return column.value if column.kind in (INTEGER, BOOLEAN) else cells.text(column.value, column.kind)


def _whole_rows(stream: BinaryIO) -> Iterator[bytes]:
    """Blocks that end at the end of a row, which in an export is a line break after an even number of quotes."""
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


def _from_text(texts: pa.Array, column: FileColumn) -> pa.Array:
    return cells.parsed(texts, column.kinds[0]) if len(column.types) == 1 else texts


def _parquet_type(workspace: Workspace, table: ExportTable, column: ExportColumn) -> pa.DataType:
    if column.kind.scalar == "point":
        return pa.string()
    pattern, native = _NATIVE.get(str(column.kind), (None, None))
    # Relationships name a node by the text of its key, which only a date gives back letter for letter.
    if pattern and (column.kind.scalar == "date" or column.spec.name not in table.key):
        rows = table.source if table.kind == "node" else table.staged.relation
        if not workspace.count(rows.where(f"NOT regexp_full_match({column.value}, '{pattern}')").limit(1)):
            return native
    return column.kind.arrow


def _to_parquet(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(wanted):
        values = pc.replace_substring_regex(values, r"(\.\d{6})0+", r"\1")
    return values.cast(wanted)


def _from_parquet(values: pa.Array, column: FileColumn) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        local = pc.replace_substring(values.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
        return pc.binary_join_element_wise(local, "Z" if values.type.tz else "", "")
    return _from_text(values, column) if pa.types.is_string(values.type) else values.cast(column.kinds[0].arrow)
