"""Writes new files into a hidden folder, and then publishes them together in place of the old ones."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from graph_etl.archive import formats, manifest
from graph_etl.archive.folder import Folder
from graph_etl.archive.formats import ExportTable
from graph_etl.archive.manifest import EndReference, Manifest, ManifestFile
from graph_etl.errors import GraphEtlError
from graph_etl.export.tables import MissingEnds
from graph_etl.safe_names import digest, safe_name
from graph_etl.staging.workspace import Workspace

HIDDEN = ".graph-etl-draft"
NEW, OLD = f"{HIDDEN}/new", f"{HIDDEN}/old"
PLAN = f"{HIDDEN}/plan.json"


class ExportDraft:
    """A folder's next export. `kept` are the files of the previous export that were not chosen this time."""

    def __init__(self, folder: Folder, previous: Manifest, choose: Callable[[str, str], bool]) -> None:
        self.folder, self.previous = folder, previous
        self.kept = [file for file in previous.files if not choose(*file.subject)]

    def paths(self, kind: str, names: Iterable[str], suffix: str) -> dict[str, str]:
        """A path for each label or type, distinct even where case does not count."""
        paths = {file.name: file.path for file in self.kept if file.kind == kind}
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
        """Fail if a file that graph-etl did not write is in the way."""
        others = {*self.folder.listing(), *self.folder.listing("relationships")} - {
            file.path for file in self.previous.files
        }
        wanted = {path.casefold() for path in paths}
        if in_the_way := sorted(path for path in others if path.casefold() in wanted):
            raise GraphEtlError(
                f"{self.folder.shown} holds {', '.join(in_the_way)}, which graph-etl did not write and will not "
                "replace. Move that away, or export to another folder."
            )

    def path_of(self, file: ManifestFile) -> str:
        """Where a kept or a new file is until the draft is published."""
        return file.path if file in self.kept else f"{NEW}/{file.path}"

    def publish(self, new_manifest: Manifest) -> list[str]:
        """Put the files in place, and give the paths of those that are gone."""
        paths = {file.path for file in new_manifest.files}
        self.check_free(paths)
        self.folder.write(f"{NEW}/{manifest.NAME}", [new_manifest.to_bytes()])
        # From here on `_undo` knows what to take back, in this process or the next.
        self.folder.write(
            f"{PLAN}.part", [Manifest(files=[file for file in new_manifest.files if file not in self.kept]).to_bytes()]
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
def open_draft(folder: Folder, choose: Callable[[str, str], bool]) -> Iterator[ExportDraft]:
    """A draft that leaves no trace unless it is published."""
    with folder.explained("written"), folder.locked():
        _undo(folder)
        try:
            yield ExportDraft(folder, folder.manifest() or Manifest(), choose)
        finally:
            with suppress(Exception):  # If this fails, the next export rolls back.
                _undo(folder)


def _undo(folder: Folder) -> None:
    """Roll back a publication that stopped halfway, and remove the draft."""
    if plan := folder.manifest(PLAN):
        waiting = {*folder.listing(NEW), *folder.listing(f"{NEW}/relationships")}
        for path in [manifest.NAME, *(file.path for file in plan.files)]:
            if f"{NEW}/{path}" not in waiting and folder.files.exists(folder.path(path)):
                folder.move(path, f"{NEW}/{path}")
        for old in {*folder.listing(OLD), *folder.listing(f"{OLD}/relationships")} - {f"{OLD}/relationships"}:
            folder.move(old, old.removeprefix(f"{OLD}/"))
        folder.remove(PLAN)
    folder.remove(HIDDEN)


class WrittenFile(NamedTuple):
    """A file of the draft, and its first rows."""

    file: ManifestFile
    preview: list[list[Any]]


class FileWriter:
    """Writes tables into a draft from a background thread. Labels must be added before relationship types."""

    def __init__(
        self, workspace: Workspace, draft: ExportDraft, scratch: Path, suffix: str, escape_formulas: bool
    ) -> None:
        self._workspace, self._draft, self._scratch, self._suffix = workspace, draft, scratch, suffix
        self._escapes = escape_formulas and suffix == "csv"
        self._paths: dict[tuple[str, str], str] = {}
        self._checksums: dict[str, str] = {}
        self._jobs: list[Future[WrittenFile]] = []
        self._thread = ThreadPoolExecutor(1)

    def close(self) -> None:
        """Cancel the files that are not finished."""
        running = [job for job in self._jobs if not job.cancel()]
        while wait(running, 0.05).not_done:  # Sorting a large file takes long.
            self._workspace.database.interrupt()
        self._thread.shutdown()

    def prepare(self, labels: list[str], types: list[str], choose: Callable[[str, str], bool]) -> None:
        """Choose the files' paths, and fail early if one is taken."""
        for kind, names in (("node", labels), ("relationship", types)):
            self._paths |= {(kind, name): path for name, path in self._draft.paths(kind, names, self._suffix).items()}
        self._chosen = {subject for subject in self._paths if choose(*subject)}
        self._draft.check_free(self._paths[subject] for subject in self._chosen if subject[1])

    def add(self, table: ExportTable) -> None:
        """Queue a table. A label that was not chosen is written only if relationships need its file's checksum."""
        for job in self._jobs:
            if job.done():
                job.result()
        if (table.kind, table.name) in self._chosen or not table.key:
            self._jobs.append(self._thread.submit(self._write, table))

    def finish(self) -> list[WrittenFile]:
        """Wait for the chosen files."""
        results = [job.result() for job in self._jobs]
        return [written for written in results if written.file.subject in self._chosen]

    def _write(self, table: ExportTable) -> WrittenFile:
        scratch, path = self._scratch / "rows", self._paths[table.kind, table.name]
        if self._suffix == "csv":
            written = formats.write_csv(self._workspace, table, scratch, self._escapes)
        else:
            written = formats.write_parquet(self._workspace, table, scratch)
        if written.rows != table.staged.rows:
            raise MissingEnds(table.name)
        size, checksum = self._draft.folder.write(f"{NEW}/{path}", written.blocks())
        scratch.unlink()
        if table.kind == "node":
            self._checksums[table.name] = checksum
        else:
            for scanned in table.staged.tables:
                self._workspace.drop(scanned)
        file = ManifestFile(
            kind=table.kind,
            name=table.name,
            path=path,
            rows=written.rows,
            size=size,
            sha256=checksum,
            escaped_formulas=self._escapes,
            key=table.key,
            columns=[column.spec for column in table.columns],
            patterns=table.patterns,
            ends={
                label: end if end.key else EndReference(sha256=self._checksums[label])
                for label, end in table.ends.items()
            },
        )
        return WrittenFile(file, written.preview)
