"""Streams the data files of an Iceberg table. pyiceberg's own reader holds each file in memory whole."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.io.pyarrow import ArrowAccessor, ArrowProjectionVisitor, pyarrow_to_schema
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.schema import Schema, visit_with_partner
from pyiceberg.table import FileScanTask, Table
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import ListType, MapType

from graph_etl.sources.files.parquet import open_parquet, rows_per_batch
from graph_etl.sources.urls import redact_url

_CACHED_DELETE_FILES = 16  # One delete file may serve all the data files of a partition.


class DataFiles:
    """Gives some columns of a table's files as the current schema has them, without the deleted rows."""

    def __init__(self, table: Table, names: list[str]) -> None:
        self._table = table
        by_name = {field.name: field for field in table.schema().fields}
        self._wanted = Schema(*(by_name[name] for name in names))
        self._positions_in = lru_cache(_CACHED_DELETE_FILES)(self._read_positions)

    def rows(self, task: FileScanTask) -> Iterator[pa.Table]:
        """The rows of one data file, in batches."""
        path, metadata, first = _parquet_path(task.file), self._table.metadata, 0
        deleted = np.unique(np.concatenate([[], *(self._positions_in(one).get(path, []) for one in task.delete_files)]))
        with self._table.io.new_input(path).open() as stream:
            parquet = open_parquet(stream)
            has_no_nanoseconds = metadata.format_version < 3
            stored = pyarrow_to_schema(
                parquet.schema_arrow, metadata.name_mapping(), has_no_nanoseconds, metadata.format_version
            )
            # Columns are found by id, since they may have been renamed, or dropped and added again.
            ids = {field.field_id for field in self._wanted.fields}
            stored = Schema(*(field for field in stored.fields if field.field_id in ids))
            projection = _Projection(
                stored,
                has_no_nanoseconds,
                projected_missing_fields=self._partition_values(task.file),
                allow_timestamp_tz_mismatch=True,
            )
            size = rows_per_batch(parquet.metadata, redact_url(path))
            for batch in parquet.iter_batches(size, columns=[field.name for field in stored.fields]):
                rows = pa.Table.from_struct_array(
                    visit_with_partner(self._wanted, batch, projection, ArrowAccessor(stored))
                ).cast(self._wanted.as_arrow())
                start, end = np.searchsorted(deleted, [first, first + len(batch)])
                if start < end:
                    rows = rows.take(np.delete(np.arange(len(batch)), deleted[start:end].astype(int) - first))
                yield rows
                first += len(batch)

    def _partition_values(self, file: DataFile) -> dict[int, Any]:
        """The values of the columns that a file may lack, if it was taken over from a Hive table."""
        fields = enumerate(self._table.specs()[file.spec_id].fields)
        return {
            field.source_id: file.partition[position]
            for position, field in fields
            if isinstance(field.transform, IdentityTransform)
        }

    def _read_positions(self, file: DataFile) -> dict[str, Any]:
        """For each data file that a delete file names, the positions of the deleted rows."""
        with self._table.io.new_input(file.file_path).open() as stream:
            if file.file_format == FileFormat.PUFFIN:
                vectors = deletion_vectors_from_puffin_file(PuffinFile(stream.read()))
                return {vector.referenced_data_file: vector.to_vector().to_numpy() for vector in vectors}
            _parquet_path(file)
            deletes = pq.ParquetFile(stream, read_dictionary=["file_path"]).read(["file_path", "pos"])
        groups = deletes.unify_dictionaries().group_by("file_path").aggregate([("pos", "list")])
        return {path.as_py(): found.values.to_numpy() for path, found in zip(*groups.columns, strict=True)}


def _parquet_path(file: DataFile) -> str:
    if file.file_format != FileFormat.PARQUET:
        raise ValueError(f"it has {file.file_format.name} files, and only Parquet is read. Rewrite them as Parquet.")
    return file.file_path


class _Projection(ArrowProjectionVisitor):
    """pyiceberg's projection makes an empty list or map of a null one, if its items are structs."""

    def list(self, list_type: ListType, list_array: pa.Array | None, value_array: pa.Array | None) -> pa.Array | None:
        return _with_nulls_of(list_array, super().list(list_type, list_array, value_array))

    def map(
        self, map_type: MapType, map_array: pa.Array | None, key_result: pa.Array | None, value_result: pa.Array | None
    ) -> pa.Array | None:
        return _with_nulls_of(map_array, super().map(map_type, map_array, key_result, value_result))


def _with_nulls_of(original: pa.Array | None, projected: pa.Array | None) -> pa.Array | None:
    if original is None or projected is None or original.null_count == projected.null_count:
        return projected
    return projected.take(pc.if_else(original.is_valid(), pa.arange(0, len(original)), None))
