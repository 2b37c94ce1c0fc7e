"""Any graph to files."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from graph_etl.errors import GraphEtlError, UsageError, nearest
from graph_etl.export import manifest
from graph_etl.export.draft import Draft, drafted
from graph_etl.export.folder import Folder
from graph_etl.export.formats import FORMATS
from graph_etl.export.manifest import Manifest
from graph_etl.export.reading import Reading
from graph_etl.export.relationships import MissingEnds
from graph_etl.export.writing import Made, Writing
from graph_etl.graph import catalog
from graph_etl.graph.connection import Graph
from graph_etl.graph.lock import holders, wait_while
from graph_etl.load.progress import Progress
from graph_etl.load.workspace import Workspace
from graph_etl.settings import log

ATTEMPTS = 3
_GRANT = "Export as a user with SHOW CONSTRAINT and SHOW INDEX, which the built-in role `reader` has"


class ExportOptions(NamedTuple):
    """`choose` gets ("node", label) or ("relationship", type), with the label "" for nodes that have none."""

    format: str = "csv"
    escape_formulas: bool = True
    choose: Callable[[str, str], bool] | None = None


@dataclass(frozen=True)
class ExportedFile:
    """One label's or type's file. `preview` has its first rows, by column."""

    kind: str
    name: str
    path: str
    rows: int
    columns: dict[str, str]
    preview: list[dict[str, Any]]


@dataclass(frozen=True)
class ExportResult:
    """The files written and removed. A label or type that the graph does not hold has no file."""

    files: list[ExportedFile]
    schema_path: str
    removed: list[str]


EVERYTHING = ExportOptions()


def export_graph(
    graph: Graph, to: str, options: ExportOptions = EVERYTHING, progress: Progress | None = None
) -> ExportResult:
    """Write a file for each chosen label and type into a folder or URL. A failure leaves what was there."""
    if options.format not in FORMATS:
        raise UsageError(f"There is no export format {options.format!r}. {nearest(options.format, FORMATS)}")
    folder, cause = Folder(to), ""
    for attempt in range(ATTEMPTS):
        _wait_for_loads(graph)
        with drafted(folder, options.choose or _any) as draft:
            try:
                made, described = _draft(graph, draft, options, progress or Progress(), is_retry=attempt > 0)
            except MissingEnds as error:
                cause = f"{error} relationships lead to nodes that were not there when the nodes were read"
            else:
                if not (loading := holders(graph)):
                    return _result(folder, made, draft.publish(described))
                cause = f"a load of {', '.join(loading)} began"
        log.info(f"The graph changed during the export: {cause}.")
    raise GraphEtlError(
        f"The graph changed during each of {ATTEMPTS} tries to export it: {cause}. {folder.shown} is as it was. "
        "Export while nothing else writes, as a user who may read every node."
    )


def _any(_kind: str, _name: str) -> bool:
    return True


def _draft(
    graph: Graph, draft: Draft, options: ExportOptions, progress: Progress, *, is_retry: bool
) -> tuple[list[Made], Manifest]:
    constraints, indexes, unread = catalog.schema(graph)
    if unread:
        _check_nothing_is_lost(draft.folder, unread)
        log.warning(f"This export is no whole backup: it has no {' or '.join(unread)}. {_GRANT}.")
    with Workspace() as workspace, Writing(workspace, draft, options.format, options.escape_formulas) as writing:
        reading = Reading(graph, workspace, options.choose or _any, constraints, progress)
        writing.prepare(reading.labels, reading.types, options.choose or _any)
        for sheet in reading.sheets(relationships_first=is_retry):
            writing.add(sheet)
        progress.start("writing")
        made = writing.finish()
    files = sorted([*draft.kept, *(each.file for each in made)], key=lambda file: (file.kind, file.name))
    return made, Manifest(files=files, constraints=constraints, indexes=indexes, unread=unread)


def _check_nothing_is_lost(folder: Folder, unread: list[catalog.SchemaPart]) -> None:
    previous = folder.manifest() or Manifest()
    if lost := [name for name in unread if getattr(previous, name)]:
        raise GraphEtlError(
            f"The export in {folder.shown} has {' and '.join(lost)}, which this user may not list, so it stays as it "
            f"is. {_GRANT}, or to another folder."
        )


def _wait_for_loads(graph: Graph) -> None:
    told: set[str] = set()

    def loading() -> str | None:
        if not (held := holders(graph)):
            return None
        name, holder = min(held.items())
        if name not in told:
            log.info(f"Waiting for {name}, which {holder} is loading.")
            told.add(name)
        return f"{name} is still being loaded by {holder}"

    wait_while(loading)


def _result(folder: Folder, made: list[Made], removed: list[str]) -> ExportResult:
    files = []
    for file, first_rows in sorted(made, key=lambda each: (each.file.kind, each.file.name)):
        columns = {column.name: " or ".join(column.types) for column in file.columns}
        preview = [dict(zip(columns, row, strict=True)) for row in first_rows]
        files.append(ExportedFile(file.kind, file.name, folder.place(file.path), file.rows, columns, preview))
    return ExportResult(files, folder.place(manifest.NAME), list(map(folder.place, removed)))
