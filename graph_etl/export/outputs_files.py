"""An output as CSV or Parquet files, each of which appears whole or not at all."""

import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.export import formats
from graph_etl.export.folder import Folder, blocks_of
from graph_etl.export.manifest import Column
from graph_etl.export.outputs_rows import OutputRows
from graph_etl.export.sheets import Cell, Sheet, Staged
from graph_etl.graph.values import Kind
from graph_etl.load import sql
from graph_etl.load.ledger import Ledger
from graph_etl.model.model import Model
from graph_etl.model.outputs import Output
from graph_etl.model.slices import PLACEHOLDER


class FileTarget:
    """One file, or one for each partition that was read."""

    def __init__(self, model: Model, output: Output) -> None:
        self._output = output
        self._location = output.location if "://" in output.location else str(model.folder / output.location)

    def limits(self, _value: str, _kind: Kind) -> Iterable[tuple[str, str]]:
        """A file holds every value."""
        return ()

    def write(self, rows: OutputRows, ledger: Ledger, advance: Callable[[int], None]) -> None:
        """Replace the files."""
        files = {
            self._location.replace(
                PLACEHOLDER, key.replace("/", "%2F")
            ): f"(FROM {rows.relation} WHERE part = {number})"
            for number, key in rows.partitions.items()
        }
        with tempfile.TemporaryDirectory(prefix="graph-etl-") as folder:
            scratch = Path(folder) / "rows"
            for location, relation in (files or {self._location: rows.relation}).items():
                sheet = _sheet(rows, relation)
                if self._output.to_csv:
                    written = formats.write_csv(rows.workspace, sheet, scratch, self._output.escape_formulas)
                else:
                    written = formats.write_parquet(rows.workspace, sheet, scratch)
                with scratch.open("rb") as stream:
                    _publish(location, chain([written.header], blocks_of(stream)))
                ledger.outcome.entities += written.rows
                advance(written.rows)


def _sheet(rows: OutputRows, relation: str) -> Sheet:
    cells = [Cell(Column(name=each.name, types=[str(each.kind)]), each.column) for each in rows.fields]
    order = sql.listed([*(sql.ordered(each.column, each.kind) for each in rows.key), "row"])
    first = rows.workspace.arrow(f"FROM {relation} LIMIT 100")
    return Sheet("node", "", Staged(relation, [], 0, first.nbytes // max(len(first), 1), {}), relation, cells, order)


def _publish(location: str, blocks: Iterable[bytes]) -> None:
    """Write beside the file and rename, so that readers see the old one or the new."""
    path, mark, query = location.partition("?") if "://" in location else (location, "", "")
    parent, _, name = path.rpartition("/")
    folder, draft = Folder(f"{parent}/{mark}{query}"), f".{uuid.uuid4().hex}.part"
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
