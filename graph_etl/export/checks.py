"""Checks that a draft may replace a folder's previous export, and that new and kept files make one graph."""

from collections.abc import Iterator

from graph_etl.archive.manifest import Manifest, ManifestFile, Subject
from graph_etl.archive.reader import Archive, check_unchanged, read_archive
from graph_etl.errors import GraphEtlError
from graph_etl.export.draft import ExportDraft
from graph_etl.graph import catalog, mirror, read, restoring
from graph_etl.graph.catalog import UNLABELLED
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace

GRANT = "Export as a user with SHOW CONSTRAINT and SHOW INDEX, which the built-in role `reader` has"
SHOWN_LABELS = 5


def check_same_graph(graph: Graph, draft: ExportDraft) -> None:
    """Fail if the database is empty, is another one, or is only half restored."""
    files = draft.previous.files
    exported = {name for file in files for name in ([file.name] if file.kind == "node" else file.ends)}
    exported = exported - set(mirror.LABELS) or exported  # An export's own run may put these into an empty database.
    if not exported:
        return
    if restoring.read_marker(graph):
        cause = "holds an unfinished restore"
    elif not _holds_any(graph, exported):
        names = [name or "unlabelled nodes" for name in sorted(exported)]
        shown = [*names[:SHOWN_LABELS], "..."] if len(names) > SHOWN_LABELS else names
        cause = f"holds none of its labels ({', '.join(shown)})"
    else:
        return
    raise GraphEtlError(
        f"The export in {draft.folder.shown} stays as it is, since the database {graph.database!r} at "
        f"{graph.settings.uri} {cause}. Check NEO4J_URI and NEO4J_DATABASE, or export to another folder. "
        "To replace it anyway, give --replace, or `replace: true` under the model's `export`."
    )


def _holds_any(graph: Graph, labels: set[str]) -> bool:
    """Whether any of the labels has a node. The catalog also lists labels that have only a constraint or index."""
    if labels == {UNLABELLED}:
        return bool(catalog.nodes_of(graph, UNLABELLED).items)
    return any(read.count(graph, Nodes(name)) for name in labels - {UNLABELLED})


def check_schema_is_kept(draft: ExportDraft, unread: list[catalog.SchemaPart]) -> None:
    """Fail if the previous export has constraints or indexes, and this user may not list them."""
    if lost := [name for name in unread if getattr(draft.previous, name)]:
        raise GraphEtlError(
            f"The export in {draft.folder.shown} has {' and '.join(lost)}, which this user may not list, so it stays "
            f"as it is. {GRANT}, or to another folder."
        )


def inconsistent_subjects(draft: ExportDraft, new_manifest: Manifest, progress: Progress) -> set[Subject]:
    """The labels and types whose files `restore` would refuse, or would miss."""
    labels = {file.name for file in new_manifest.files if file.kind == "node"}
    missing = {("node", label) for file in new_manifest.files for label in file.ends if label not in labels}
    if not draft.kept:
        return missing
    added = (constraint for constraint in new_manifest.constraints if constraint not in draft.previous.constraints)
    new_rules: set[Subject] = {(constraint.entity, constraint.on[0]) for constraint in added}
    unfit = {file.subject for file in draft.kept if file.subject in new_rules or not _is_intact(draft, file)}
    if missing or unfit:
        return missing | unfit
    with open_workspace() as workspace:
        files = _affected(draft, new_manifest, new_rules)
        archive = read_archive(draft.folder, [(file, draft.path_of(file)) for file in files], workspace, progress)
        involved = {subject for fault in archive.inconsistencies() for subject in fault.subjects}
        return involved | set(_unchecked_constraints(archive, new_manifest, new_rules, labels))


def _is_intact(draft: ExportDraft, file: ManifestFile) -> bool:
    try:
        check_unchanged(draft.folder, file, file.path)
    except GraphEtlError, FileNotFoundError:
        return False
    return True


def _affected(draft: ExportDraft, new_manifest: Manifest, new_rules: set[Subject]) -> list[ManifestFile]:
    """The files that need comparing. The others were consistent in the previous export, unless it has format 1."""
    if draft.previous.version == 1:
        return new_manifest.files
    before, after = (
        {(file.subject, file.sha256) for file in version.files} for version in (draft.previous, new_manifest)
    )
    changed = {subject for subject, _ in before ^ after} | new_rules
    shared = {file.subject for file in new_manifest.files if file.has("labels")}
    if any(kind == "node" for kind, _ in changed):
        changed |= shared
    for file in new_manifest.files:
        if any(("node", label) in changed for label in file.ends):
            changed.add(file.subject)
    ends = {("node", label) for file in new_manifest.files if file.subject in changed for label in file.ends}
    wanted = changed | ends | (shared if ends & shared else set())
    return [file for file in new_manifest.files if file.subject in wanted]


def _unchecked_constraints(
    archive: Archive, new_manifest: Manifest, new_rules: set[Subject], labels: set[str]
) -> Iterator[Subject]:
    """The labels involved in a constraint on a label without a file, which nodes from different exports may break."""
    for label in {constraint.on[0] for constraint in new_manifest.constraints if constraint.entity == "node"} - labels:
        holders = archive.files_with(label)
        if len(holders) > 1 or (holders and ("node", label) in new_rules):
            yield from (("node", name) for name in (label, *holders))
