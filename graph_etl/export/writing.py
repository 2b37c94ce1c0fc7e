"""Writes sheets into a draft, in a thread of its own so that reading goes on meanwhile."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import chain
from typing import Any, NamedTuple, Self

from graph_etl.archive import formats
from graph_etl.archive.folder import blocks_of
from graph_etl.archive.manifest import End, File
from graph_etl.archive.tables import Sheet
from graph_etl.export.draft import Draft
from graph_etl.export.relationships import MissingEnds
from graph_etl.scratch import scratch_folder
from graph_etl.staging.workspace import Workspace


class Made(NamedTuple):
    """A file of the draft, and its first rows."""

    file: File
    preview: list[list[Any]]


class Writing:
    """Takes the sheets of labels before those of types."""

    def __init__(self, workspace: Workspace, draft: Draft, suffix: str, escape_formulas: bool) -> None:
        self._workspace, self._draft, self._suffix = workspace, draft, suffix
        self._escapes = escape_formulas and suffix == "csv"
        self._paths: dict[tuple[str, str], str] = {}
        self._chosen: set[tuple[str, str]] = set()
        self._checksums: dict[str, str] = {}
        self._jobs: list[Future[Made]] = []
        self._thread = ThreadPoolExecutor(1)
        self._closing = ExitStack()
        self._scratch = self._closing.enter_context(scratch_folder())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        running = [job for job in self._jobs if not job.cancel()]
        while wait(running, 0.05).not_done:  # Sorting a large file takes long.
            self._workspace.database.interrupt()
        self._thread.shutdown()
        self._closing.close()

    def prepare(self, labels: list[str], types: list[str], choose: Callable[[str, str], bool]) -> None:
        """Name the files, and fail early if one's place is taken."""
        for kind, names in (("node", labels), ("relationship", types)):
            self._paths |= {(kind, name): path for name, path in self._draft.paths(kind, names, self._suffix).items()}
        self._chosen = {each for each in self._paths if choose(*each)}
        self._draft.check_free(self._paths[each] for each in self._chosen if each[1])

    def add(self, sheet: Sheet) -> None:
        """Start on a file. That of a label that was not chosen is only made for its checksum, if ends need that."""
        for job in self._jobs:
            if job.done():
                job.result()
        if (sheet.kind, sheet.name) in self._chosen or not sheet.key:
            self._jobs.append(self._thread.submit(self._write, sheet))

    def finish(self) -> list[Made]:
        """Wait for the chosen files."""
        made = [job.result() for job in self._jobs]
        return [each for each in made if (each.file.kind, each.file.name) in self._chosen]

    def _write(self, sheet: Sheet) -> Made:
        scratch, path = self._scratch / "rows", self._paths[sheet.kind, sheet.name]
        if self._suffix == "csv":
            written = formats.write_csv(self._workspace, sheet, scratch, self._escapes)
        else:
            written = formats.write_parquet(self._workspace, sheet, scratch)
        if written.rows != sheet.staged.rows:
            raise MissingEnds(sheet.name)
        with scratch.open("rb") as stream:
            size, checksum = self._draft.write(path, chain([written.header], blocks_of(stream)))
        scratch.unlink()
        if sheet.kind == "node":
            self._checksums[sheet.name] = checksum
        else:
            for table in sheet.staged.tables:
                self._workspace.rows(f"DROP TABLE {table}")
        file = File(
            kind=sheet.kind,
            name=sheet.name,
            path=path,
            rows=written.rows,
            size=size,
            sha256=checksum,
            escaped_formulas=self._escapes,
            key=sheet.key,
            columns=[cell.column for cell in sheet.cells],
            patterns=sheet.patterns,
            ends={label: end if end.key else End(sha256=self._checksums[label]) for label, end in sheet.ends.items()},
        )
        return Made(file, written.preview)
