"""Writes new files into a hidden folder, and then publishes them together in place of the old ones."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from graph_etl.archive import formats, manifest
from graph_etl.archive.folder import Folder
from graph_etl.archive.manifest import End, File, Manifest
from graph_etl.archive.tables import Sheet
from graph_etl.errors import GraphEtlError
from graph_etl.export.tables import MissingEnds
from graph_etl.safe_names import digest, safe_name
from graph_etl.staging.workspace import Workspace

HIDDEN = ".graph-etl-draft"
NEW, OLD = f"{HIDDEN}/new", f"{HIDDEN}/old"
PLAN = f"{HIDDEN}/plan.json"


class Draft:
    """The next state of a folder. `kept` are the files of the last export that were not chosen this time."""

    def __init__(self, folder: Folder, previous: Manifest, choose: Callable[[str, str], bool]) -> None:
        self.folder, self.previous = folder, previous
        self.kept = [file for file in previous.files if not choose(*file.subject)]

    def paths(self, kind: str, names: Iterable[str], suffix: str) -> dict[str, str]:
        """A path for each label or type, distinct even where case does not count."""
        paths = {each.name: each.path for each in self.kept if each.kind == kind}
        taken = {path.casefold() for path in paths.values()}
        start = "" if kind == "node" else "relationships/"
        for name in sorted(set(names) - paths.keys()):
            stem = safe_name(name) if name else "_unlabelled"
            while (path := f"{start}{stem}.{suffix}").casefold() in taken:
                stem += f"_{digest(name)}"
            taken.add(path.casefold())
            paths[name] = path
        return paths

    def check_free(self, paths: Iterable[str]) -> None:
        """Fail if a file that we did not write is in the way."""
        others = {*self.folder.listing(), *self.folder.listing("relationships")} - {
            each.path for each in self.previous.files
        }
        wanted = {path.casefold() for path in paths}
        if in_the_way := sorted(path for path in others if path.casefold() in wanted):
            raise GraphEtlError(
                f"{self.folder.shown} holds {', '.join(in_the_way)}, which graph-etl did not write and will not "
                "replace. Move that away, or export to another folder."
            )

    def path_of(self, file: File) -> str:
        """Where a kept or a new file is until the draft is published."""
        return file.path if file in self.kept else f"{NEW}/{file.path}"

    def publish(self, described: Manifest) -> list[str]:
        """Put the files in place, and give the paths of those that are gone."""
        paths = {each.path for each in described.files}
        self.check_free(paths)
        self.folder.write(f"{NEW}/{manifest.NAME}", [described.to_bytes()])
        # From here on `_undo` knows what to take back, in this process or the next.
        self.folder.write(
            f"{PLAN}.part", [Manifest(files=[file for file in described.files if file not in self.kept]).to_bytes()]
        )
        self.folder.move(f"{PLAN}.part", PLAN)
        removed = sorted({file.path for file in self.previous.files} - paths)
        for path in [*removed, *sorted(paths - {file.path for file in self.kept}), manifest.NAME]:
            if self.folder.files.exists(self.folder.path(path)):
                self.folder.move(path, f"{OLD}/{path}")
            if path not in removed:
                self.folder.move(f"{NEW}/{path}", path)
        self.folder.remove(PLAN)
        return removed


@contextmanager
def drafted(folder: Folder, choose: Callable[[str, str], bool]) -> Iterator[Draft]:
    """A draft that leaves no trace unless it is published."""
    with folder.explained("written"), folder.locked():
        _undo(folder)
        try:
            yield Draft(folder, folder.manifest() or Manifest(), choose)
        finally:
            with suppress(Exception):  # Else the next export does it.
                _undo(folder)


def _undo(folder: Folder) -> None:
    """Take back a publication that stopped halfway, and remove the draft."""
    if plan := folder.manifest(PLAN):
        waiting = {*folder.listing(NEW), *folder.listing(f"{NEW}/relationships")}
        for path in [manifest.NAME, *(each.path for each in plan.files)]:
            if f"{NEW}/{path}" not in waiting and folder.files.exists(folder.path(path)):
                folder.move(path, f"{NEW}/{path}")
        for old in {*folder.listing(OLD), *folder.listing(f"{OLD}/relationships")} - {f"{OLD}/relationships"}:
            folder.move(old, old.removeprefix(f"{OLD}/"))
        folder.remove(PLAN)
    folder.remove(HIDDEN)


class Made(NamedTuple):
    """A file of the draft, and its first rows."""

    file: File
    preview: list[list[Any]]


class Writing:
    """Writes tables into a draft from a background thread. Labels must be added before relationship types."""

    def __init__(self, workspace: Workspace, draft: Draft, scratch: Path, suffix: str, escape_formulas: bool) -> None:
        self._workspace, self._draft, self._scratch, self._suffix = workspace, draft, scratch, suffix
        self._escapes = escape_formulas and suffix == "csv"
        self._paths: dict[tuple[str, str], str] = {}
        self._checksums: dict[str, str] = {}
        self._jobs: list[Future[Made]] = []
        self._thread = ThreadPoolExecutor(1)

    def close(self) -> None:
        """Cancel the files that are not finished."""
        running = [job for job in self._jobs if not job.cancel()]
        while wait(running, 0.05).not_done:  # Sorting a large file takes long.
            self._workspace.database.interrupt()
        self._thread.shutdown()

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
        results = [job.result() for job in self._jobs]
        return [written for written in results if written.file.subject in self._chosen]

    def _write(self, sheet: Sheet) -> Made:
        scratch, path = self._scratch / "rows", self._paths[sheet.kind, sheet.name]
        if self._suffix == "csv":
            written = formats.write_csv(self._workspace, sheet, scratch, self._escapes)
        else:
            written = formats.write_parquet(self._workspace, sheet, scratch)
        if written.rows != sheet.staged.rows:
            raise MissingEnds(sheet.name)
        size, checksum = self._draft.folder.write(f"{NEW}/{path}", written.blocks())
        scratch.unlink()
        if sheet.kind == "node":
            self._checksums[sheet.name] = checksum
        else:
            for table in sheet.staged.tables:
                self._workspace.drop(table)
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
