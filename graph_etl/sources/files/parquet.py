"""Reads Parquet files, whose columns have types of their own."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.hive import Folders, with_constants
from graph_etl.sources.files.paths import SourceFile, find_files, folder_holding
from graph_etl.sources.filters import Filters, StrayRows
from graph_etl.sources.headers import column_names, split_needed
from graph_etl.sources.limits import batch_rows, check_columns, check_expansion
from graph_etl.sources.reader import Reader, ReadResult, Rows, numbered

# The folder that marks each kind of table, and how to read one. Such a table keeps deleted and replaced rows' files.
_TABLE_MARKS = {
    "_delta_log": ("a Delta", "Name the table's folder in a `delta` source."),
    ".hoodie": ("a Hudi", "Read the table with a `python` source, or save its current rows as Parquet elsewhere."),
    "metadata/snap-*.avro": ("an Iceberg", "Name the table in an `iceberg` source."),
}


class ParquetReader(Reader):
    """The `parquet` source."""

    def header(self) -> list[str]:
        with _opened(file := self._files()[0]) as parquet:
            own = _names(parquet.schema_arrow)
        return column_names([*own, *Folders(self.request, file, own).values(file, own)])

    def read(self) -> Generator[Rows, None, ReadResult]:
        strays, folders, is_bounded = StrayRows(self.source), None, False
        for file in self._files():
            if folders and folders.rule_out(file):
                is_bounded = True
                continue
            with _opened(file) as parquet:
                check_columns(len(parquet.schema_arrow), file.origin)
                folders = folders or Folders(self.request, file, _names(parquet.schema_arrow))
                result = yield from self._rows(file, parquet, folders, strays)
                is_bounded |= result.is_bounded
        return replace(result, unpartitioned=strays.unlisted, is_bounded=is_bounded)

    def _rows(
        self, file: SourceFile, parquet: pq.ParquetFile, folders: Folders, strays: StrayRows
    ) -> Generator[Rows, None, ReadResult]:
        """One file's rows. The model types the folders' columns, so they are text except for the filters."""
        values = folders.values(file, _names(parquet.schema_arrow))
        own = [name for name in _names(parquet.schema_arrow) if name not in values]
        names, unread = split_needed(self.request, [*own, *values])
        own, values = [name for name in names if name in own], {name: values[name] for name in names if name in values}
        texts, typed = {name: pa.scalar(text, pa.string()) for name, text in values.items()}, folders.typed(values)
        empty = pa.schema([field for field in parquet.schema_arrow if field.name in own]).empty_table()
        filters = Filters.of(self.request, with_constants(empty, typed, 0).schema) if folders.place_rows else None
        result, first = ReadResult(unread_columns=unread, is_bounded=filters is not None), 1
        yield Rows(file.origin, with_constants(empty, texts, 0), numbered(first, 0))
        if filters and strays.is_full and folders.are_in_no_partition(file):
            strays.unlisted += parquet.metadata.num_rows
            return result
        for batch in parquet.iter_batches(rows_per_batch(parquet.metadata, file.origin), columns=own):
            table, count = pa.table(batch), len(batch)
            rows = Rows(file.origin, with_constants(table, texts, count), numbered(first, count))
            yield filters.apply(rows, with_constants(table, typed, count), strays) if filters else rows
            first += count
        return result

    def _files(self) -> list[SourceFile]:
        files = find_files(self.request)
        if found := folder_holding(files, _TABLE_MARKS):
            file, mark = found
            kind, fix = _TABLE_MARKS[mark]
            raise GraphEtlError(
                f"{file.origin} belongs to {kind} table, as {mark} shows, whose files also hold deleted and replaced "
                f"rows. {fix}"
            )
        return files


def _names(schema: pa.Schema) -> list[str]:
    """The columns, but for an index without a name that pandas saved."""
    return [name for name in schema.names if not name.startswith("__index_level_")]


@contextmanager
def _opened(file: SourceFile) -> Iterator[pq.ParquetFile]:
    with file.open(seekable=True) as stream:
        try:
            yield open_parquet(stream)
        except pa.ArrowException as error:
            raise GraphEtlError(f"{file.origin} cannot be read as Parquet: {error}") from None


def open_parquet(stream: Any) -> pq.ParquetFile:
    """Open a file for streaming. In nanoseconds, the year 9999 of Spark's and Hive's timestamps would wrap around."""
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**20)


def rows_per_batch(metadata: pq.FileMetaData, origin: str) -> int:
    """How many of a file's rows make a batch. Raises if the file decompresses to too much."""
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    check_expansion(sum(chunk.total_compressed_size for chunk in chunks), size, origin)
    return batch_rows(metadata.num_rows, size)
