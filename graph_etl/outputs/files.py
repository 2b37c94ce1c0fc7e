"""An output as CSV or Parquet files, each of which appears whole or not at all."""

import csv
import io
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from graph_etl.archive import formats
from graph_etl.archive.folder import Folder
from graph_etl.archive.formats import ExportColumn, ExportTable, StagedEntities
from graph_etl.archive.manifest import FileColumn
from graph_etl.errors import GraphEtlError
from graph_etl.graph.state_format import AssetState
from graph_etl.model.model import Model
from graph_etl.model.output_rules import NeededFiles, file_fault, file_location
from graph_etl.outputs.rows import OutputRows
from graph_etl.scratch import scratch_folder
from graph_etl.staging import sql
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.outcome import Written
from graph_etl.staging.relation import Relation
from graph_etl.values.types import ValueType


class FileSink:
    """An output's file, or one file for each partition that was read."""

    def __init__(self, model: Model, name: str) -> None:
        self._output = model.file.outputs[name]
        self._model, self._place = model, ("outputs", name, self._output.target)
        partition, named = model.sources[self._output.source].partition, dict[str, str]()
        for key in partition.values if partition else ():
            if (other := named.setdefault(self._location(key), key)) != key:
                raise model.error(self._place, f"the partitions {other!r} and {key!r} would share a file. Rename one.")

    def limits(self, _value: str, _kind: ValueType) -> Iterable[tuple[str, str]]:
        """A file holds every value."""
        return ()

    def state(self) -> AssetState:
        """A file is replaced whole, so it has no watermarks."""
        return AssetState()

    def has_rows(self, rows: OutputRows) -> bool:
        """Whether a file that these rows would replace has more than a header."""
        return any(self._has_rows(self._location(key)) for key in rows.partitions.values() or [""])

    def plan(self, rows: OutputRows, _ledger: Ledger) -> Written:
        """Every row of a file counts as created."""
        self._refuse_needed_files(rows)
        return rows.report

    def write(self, rows: OutputRows, _ledger: Ledger, advance: Callable[[int], None]) -> Written:
        """Replace the files."""
        self._refuse_needed_files(rows)
        files = {self._location(key): rows.relation.where(f"counted_in = {n}") for n, key in rows.partitions.items()}
        with scratch_folder() as folder, Folder.at(str(folder)).explained("written"):
            scratch, total = folder / "rows", 0
            for location, relation in (files or {self._location(""): rows.relation}).items():
                table = _export_table(rows, relation)
                if self._output.to_csv:
                    written = formats.write_csv(rows.workspace, table, scratch, self._output.escape_formulas)
                else:
                    written = formats.write_parquet(rows.workspace, table, scratch)
                _publish(location, written.blocks())
                total += written.rows
                advance(written.rows)
        return replace(rows.report, entities=total)

    def _refuse_needed_files(self, rows: OutputRows) -> None:
        needed = NeededFiles(self._model, list_folders=True)
        for location in map(self._location, rows.partitions.values() or [""]):
            if cause := file_fault(needed, location):
                raise self._model.error(self._place, cause)

    def _has_rows(self, location: str) -> bool:
        import pyarrow.parquet

        folder, name = Folder.around(location)
        with folder.explained("read"):
            if not folder.files.isfile(folder.path(name)):
                return False
            with folder.open(name) as stream, suppress(csv.Error, pyarrow.ArrowInvalid):
                if self._output.to_parquet:
                    return bool(pyarrow.parquet.read_metadata(stream).num_rows)
                return len(list(islice(csv.reader(io.TextIOWrapper(stream, "latin-1", newline="")), 2))) > 1
        return True

    def _location(self, key: str) -> str:
        return file_location(self._model, self._output, key)


def _export_table(rows: OutputRows, relation: Relation) -> ExportTable:
    cells = [ExportColumn(FileColumn(name=field.name, types=[str(field.kind)]), field.column) for field in rows.fields]
    order = sql.listed([*(sql.ordered(field.column, field.kind) for field in rows.key), "row"])
    first = rows.workspace.arrow(relation.limit(100))
    return ExportTable(
        "node", "", StagedEntities(relation, [], 0, first.nbytes // max(len(first), 1), {}), relation, cells, order
    )


def _publish(location: str, blocks: Iterable[bytes]) -> None:
    """Write beside the file and rename, so that readers see the old one or the new."""
    (folder, name), draft = Folder.around(location), f".{uuid.uuid4().hex}.part"
    with folder.explained("written"):
        if folder.files.isdir(folder.path(name)):
            raise GraphEtlError(f"{folder.place(name)} is a folder. Give the path of a file.")
        try:
            folder.write(draft, blocks)
            folder.move(draft, name)
        except BaseException:
            with suppress(Exception):
                folder.remove(draft)
            raise
