"""Runs an export, and starts over when the graph changes or more labels are needed."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from graph_etl.archive import manifest
from graph_etl.archive.folder import Folder
from graph_etl.archive.formats import FORMATS
from graph_etl.archive.manifest import Manifest, ManifestEntry, ManifestFile, Subject
from graph_etl.errors import UsageError, nearest
from graph_etl.export import checks
from graph_etl.export.draft import ExportDraft, FileWriter, WrittenFile, open_draft
from graph_etl.export.reader import GraphReader, LiveGraphReader
from graph_etl.graph import catalog
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.lock import check_finished, holders, wait_while
from graph_etl.graph.rights import Rights, sees_all
from graph_etl.graph.snapshots import GraphChanged, Snapshot
from graph_etl.graph.state import read_states
from graph_etl.graph.state_format import LoadState
from graph_etl.scratch import scratch_folder
from graph_etl.settings import log
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace

_CHANGED = (
    "This export is no snapshot: the graph was written while it was read. It restores, and each entity is as it was "
    "at some moment of the export. For a snapshot, export while nothing writes."
)
_HIDDEN = "This export may be no whole backup: its user may not read all of the graph. The role `reader` may."
_PARTIAL = "This export is no snapshot: some of its files are from an earlier one. For a snapshot, export everything."


class ExportOptions(NamedTuple):
    """How to export. `choose` gets ("node", label) or ("relationship", type); unlabelled nodes have the label ""."""

    format: str = "csv"
    escape_formulas: bool = True
    choose: Callable[[str, str], bool] | None = None
    replace: bool = False


@dataclass(frozen=True)
class ExportedFile:
    """One label's or type's file. `preview` has its first rows, by column.

    `shown_properties` gives, for each column of values, the labels or type and the properties whose values it holds.
    """

    kind: str
    name: str
    path: str
    rows: int
    columns: dict[str, str]
    preview: list[dict[str, Any]]
    shown_properties: dict[str, set[tuple[Subject, str]]]


@dataclass(frozen=True)
class ExportResult:
    """The files written and removed. A label or type that the graph does not hold has no file."""

    files: list[ExportedFile]
    schema_path: str
    removed: list[str]
    snapshot: bool
    warnings: list[str]


EVERYTHING = ExportOptions()


def export_graph(
    graph: Graph, to: str, options: ExportOptions = EVERYTHING, progress: Progress | None = None
) -> ExportResult:
    """Write a file for each chosen label and type into a folder or URL. A failure leaves what was there.

    Other labels and types are exported too, where the folder would not restore without that.
    """
    if options.format not in FORMATS:
        raise UsageError(f"There is no export format {options.format!r}. {nearest(options.format, FORMATS)}")
    folder, progress = Folder.at(to), progress or Progress()
    export, is_busy = _Export(graph, options, progress), False
    while True:
        _wait_for_loads(graph)
        with open_draft(folder, export.is_chosen) as draft:
            try:
                written_files, new_manifest = export.draft(draft, is_busy=is_busy)
            except GraphChanged:
                log.info("The graph is being written, so the export starts over and reads with more care.")
                is_busy = True
                continue
            if not export.widen(
                checks.inconsistent_subjects(draft, new_manifest, progress) if export.is_partial else set()
            ):
                return _result(
                    folder, written_files, draft.publish(new_manifest), new_manifest.snapshot, export.warnings
                )


class _Export:
    """The attempts at one export. `warnings` are those of the last attempt."""

    def __init__(self, graph: Graph, options: ExportOptions, progress: Progress) -> None:
        self._graph, self._options, self._progress = graph, options, progress
        self._rights = Rights(graph)
        self._added: set[Subject] = set()
        self.is_partial = options.choose is not None
        self.warnings: list[str] = []

    def is_chosen(self, kind: str, name: str) -> bool:
        choose = self._options.choose if self.is_partial else None
        return not choose or choose(kind, name) or (kind, name) in self._added

    def widen(self, subjects: set[Subject]) -> bool:
        """Add these labels and types to the export, or everything if none is new. Gives whether to start over."""
        if not subjects:
            return False
        more = {subject for subject in subjects if not self.is_chosen(*subject)}
        self._added |= more
        self.is_partial = bool(more)
        names = ", ".join(sorted(name or "unlabelled nodes" for _, name in more)) or "everything else"
        log.info(f"Exporting {names} too, since the folder would not restore otherwise.")
        return True

    def draft(self, draft: ExportDraft, *, is_busy: bool) -> tuple[list[WrittenFile], Manifest]:
        """Write the chosen files. Unless `is_busy`, a commit during the read raises `GraphChanged`."""
        graph, snapshot = self._graph, Snapshot(self._graph)
        self._check_may_replace(draft)
        constraints, indexes, unread = catalog.schema(graph)
        checks.check_schema_is_kept(draft, unread)
        graph_type = None if "constraints" in unread else catalog.graph_type(graph)
        states = read_states(graph)
        written_files, is_quiet = self._write(draft, constraints, snapshot, is_busy=is_busy)
        if not is_quiet:
            self._check_may_replace(draft)
            states |= {name: states.get(name, LoadState()).with_claims_of(s) for name, s in read_states(graph).items()}
        files, empty = self._with_states(draft, written_files, states)
        self.warnings = [_CHANGED] if not is_quiet else [_PARTIAL] if draft.kept else []
        if unread:
            self.warnings.insert(0, f"This export is no whole backup: it has no {' or '.join(unread)}. {checks.GRANT}.")
        if not sees_all(self._rights.privileges):
            self.warnings.insert(0, _HIDDEN)
        is_snapshot = is_quiet and not draft.kept
        schema = {"constraints": constraints, "indexes": indexes, "unread": unread, "graph_type": graph_type}
        return written_files, Manifest.model_validate(
            {"snapshot": is_snapshot, "files": files, "empty": empty, **schema}
        )

    def _check_may_replace(self, draft: ExportDraft) -> None:
        check_finished(self._graph, ["migration"])  # An export would not hold what is needed to finish it.
        if not self._options.replace:
            checks.check_same_graph(self._graph, draft)

    def _write(
        self, draft: ExportDraft, constraints: list[catalog.Definition], snapshot: Snapshot, *, is_busy: bool
    ) -> tuple[list[WrittenFile], bool]:
        """Read the graph and write the files. Also gives whether nothing was committed during the read."""
        options = self._options
        with (
            open_workspace() as workspace,
            scratch_folder() as scratch,
            closing(FileWriter(workspace, draft, scratch, options.format, options.escape_formulas)) as writer,
        ):
            reader_class = LiveGraphReader if is_busy else GraphReader
            reader = reader_class(self._graph, workspace, self.is_chosen, constraints, self._progress, snapshot)
            with _as_graph_changed(None if is_busy else snapshot):
                reader.start()
                writer.prepare(reader.labels, reader.types, self.is_chosen)
                for table in reader.tables():
                    writer.add(table)
                if not (is_quiet := snapshot.is_current()) and not is_busy:
                    raise GraphChanged
            self._progress.start("writing")
            return writer.finish(), is_quiet

    def _with_states(
        self, draft: ExportDraft, written_files: list[WrittenFile], states: dict[str, LoadState]
    ) -> tuple[list[ManifestFile], list[ManifestEntry]]:
        """All files with their load state, and the labels and types that have state but no entities."""
        stored = {tuple(name.split("/", 1)): state.stored() for name, state in states.items()}
        files = [
            *draft.kept,
            *(file.model_copy(update={"state": stored.pop(file.subject, None)}) for file, _ in written_files),
        ]
        empty = [entry for entry in draft.previous.empty if not self.is_chosen(*entry.subject)]
        for (kind, name), state in stored.items():
            if self.is_chosen(kind, name):
                empty.append(ManifestEntry.model_validate({"kind": kind, "name": name, "state": state}))
        return sorted(files, key=attrgetter("subject")), sorted(empty, key=attrgetter("subject"))


@contextmanager
def _as_graph_changed(snapshot: Snapshot | None) -> Iterator[None]:
    """Turn a failure into `GraphChanged` if the graph was written, since that can break a read in many ways."""
    try:
        yield
    except Exception as error:
        is_unreachable = isinstance(error, ServerError) and not error.code
        if snapshot and not is_unreachable and not snapshot.is_current():
            raise GraphChanged from None
        raise


def _wait_for_loads(graph: Graph) -> None:
    logged: set[str] = set()

    def loading() -> str | None:
        if not (held := holders(graph)):
            return None
        name, holder = min(held.items())
        if name not in logged:
            log.info(f"Waiting for {name}, which {holder} is loading.")
            logged.add(name)
        return f"{name} is still being loaded by {holder}"

    wait_while(loading)


def _result(
    folder: Folder, written_files: list[WrittenFile], removed: list[str], snapshot: bool, warnings: list[str]
) -> ExportResult:
    files = []
    for file, first_rows in sorted(written_files, key=lambda written: written.file.subject):
        columns = {column.name: " or ".join(column.types) for column in file.columns}
        preview = [dict(zip(columns, row, strict=True)) for row in first_rows]
        place = folder.place(file.path)
        files.append(ExportedFile(file.kind, file.name, place, file.rows, columns, preview, _shown_properties(file)))
    return ExportResult(files, folder.place(manifest.NAME), list(map(folder.place, removed)), snapshot, warnings)


def _shown_properties(file: ManifestFile) -> dict[str, set[tuple[Subject, str]]]:
    shown: dict[str, set[tuple[Subject, str]]] = {}
    for column in file.columns:
        if column.role == "property":
            shown[column.name] = {(file.subject, column.name)}
        elif column.role in ("from", "to"):
            labels = {pattern.start if column.role == "from" else pattern.end for pattern in file.patterns}
            shown[column.name] = {(("node", label), name) for label in labels for name in file.ends[label].key}
    return shown
