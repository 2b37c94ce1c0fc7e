"""Reads Parquet files, whose columns have types of their own."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.paths import SourceFile, find_files, folder_holding
from graph_etl.sources.headers import column_names, split_needed
from graph_etl.sources.limits import batch_rows, check_columns, check_expansion
from graph_etl.sources.reader import Reader, ReadResult, Rows, numbered

# The folder that marks each kind of table. Such a table keeps the files of deleted and replaced rows.
_TABLE_MARKS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/snap-*.avro": "an Iceberg"}


class ParquetReader(Reader):
    """The `parquet` source."""

    def header(self) -> list[str]:
        with _opened(self._files()[0]) as parquet:
            return column_names(_names(parquet.schema_arrow))

    def read(self) -> Generator[Rows, None, ReadResult]:
        for file in self._files():
            with _opened(file) as parquet:
                schema, first = parquet.schema_arrow, 1
                check_columns(len(schema), file.origin)
                names, unread = split_needed(self.request, _names(schema))
                empty = pa.schema([field for field in schema if field.name in names]).empty_table()
                yield Rows(file.origin, empty, numbered(first, 0))
                for batch in parquet.iter_batches(_batch_rows(parquet.metadata, file), columns=names):
                    yield Rows(file.origin, pa.table(batch), numbered(first, len(batch)))
                    first += len(batch)
        return ReadResult(unread_columns=unread)

    def _files(self) -> list[SourceFile]:
        files = find_files(self.request)
        if found := folder_holding(files, _TABLE_MARKS):
            file, mark = found
            raise GraphEtlError(
                f"{file.origin} belongs to {_TABLE_MARKS[mark]} table, as {mark} shows, whose files also hold deleted "
                "and replaced rows. Read the table with a `python` source, such as a function that returns "
                "deltalake.DeltaTable(path).to_pyarrow_table(), or save its current rows as Parquet elsewhere."
            )
        return files


def _names(schema: pa.Schema) -> list[str]:
    """The columns, but for an index without a name that pandas saved."""
    return [name for name in schema.names if not name.startswith("__index_level_")]


@contextmanager
def _opened(file: SourceFile) -> Iterator[pq.ParquetFile]:
    with file.open(seekable=True) as stream:
        try:
            # In nanoseconds, the year 9999 of Spark's and Hive's timestamps would silently wrap around.
            yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**20)
        except pa.ArrowException as error:
            raise GraphEtlError(f"{file.origin} cannot be read as Parquet: {error}") from None


def _batch_rows(metadata: pq.FileMetaData, file: SourceFile) -> int:
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    check_expansion(sum(chunk.total_compressed_size for chunk in chunks), size, file.origin)
    return batch_rows(metadata.num_rows, size)
