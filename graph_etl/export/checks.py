"""Checks that a draft may replace a folder's previous export, and that new and kept files make one graph."""

from collections.abc import Iterator

from graph_etl.archive.manifest import File, Manifest, Subject
from graph_etl.archive.reader import Archive, check_unchanged, read_archive
from graph_etl.errors import GraphEtlError
from graph_etl.export.draft import Draft
from graph_etl.graph import catalog, mirror, read, restoring
from graph_etl.graph.catalog import UNLABELLED
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace

GRANT = "Export as a user with SHOW CONSTRAINT and SHOW INDEX, which the built-in role `reader` has"
SHOWN_LABELS = 5


def check_same_graph(graph: Graph, draft: Draft) -> None:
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
    """The nodes are counted, since the catalog also lists a label that has only a constraint or an index."""
    if labels == {UNLABELLED}:
        return bool(catalog.nodes_of(graph, UNLABELLED).items)
    return any(read.count(graph, Nodes(name)) for name in labels - {UNLABELLED})


def check_schema_is_kept(draft: Draft, unread: list[catalog.SchemaPart]) -> None:
    """Fail if the previous export has constraints or indexes, and this user may not list them."""
    if lost := [name for name in unread if getattr(draft.previous, name)]:
        raise GraphEtlError(
            f"The export in {draft.folder.shown} has {' and '.join(lost)}, which this user may not list, so it stays "
            f"as it is. {GRANT}, or to another folder."
        )


def inconsistent_subjects(draft: Draft, described: Manifest, progress: Progress) -> set[Subject]:
    """The labels and types whose files `restore` would refuse, or would miss."""
    labels = {file.name for file in described.files if file.kind == "node"}
    lacking = {("node", label) for file in described.files for label in file.ends if label not in labels}
    if not draft.kept:
        return lacking
    added = (each for each in described.constraints if each not in draft.previous.constraints)
    new_rules: set[Subject] = {(each.entity, each.on[0]) for each in added}
    unfit = {file.subject for file in draft.kept if file.subject in new_rules or not _is_intact(draft, file)}
    if lacking or unfit:
        return lacking | unfit
    with open_workspace() as workspace:
        files = _affected(draft, described, new_rules)
        archive = read_archive(draft.folder, [(file, draft.path_of(file)) for file in files], workspace, progress)
        involved = {subject for fault in archive.inconsistencies() for subject in fault.subjects}
        return involved | set(_unchecked_constraints(archive, described, new_rules, labels))


def _is_intact(draft: Draft, file: File) -> bool:
    try:
        check_unchanged(draft.folder, file, file.path)
    except (GraphEtlError, FileNotFoundError):
        return False
    return True


def _affected(draft: Draft, described: Manifest, new_rules: set[Subject]) -> list[File]:
    """The files to compare. The others fitted together in the previous export, unless that was never checked."""
    if draft.previous.version == 1:
        return described.files
    before, after = ({(file.subject, file.sha256) for file in each.files} for each in (draft.previous, described))
    changed = {subject for subject, _ in before ^ after} | new_rules
    shared = {file.subject for file in described.files if file.has("labels")}
    if any(kind == "node" for kind, _ in changed):
        changed |= shared
    for file in described.files:
        if any(("node", label) in changed for label in file.ends):
            changed.add(file.subject)
    ends = {("node", label) for file in described.files if file.subject in changed for label in file.ends}
    wanted = changed | ends | (shared if ends & shared else set())
    return [file for file in described.files if file.subject in wanted]


def _unchecked_constraints(
    archive: Archive, described: Manifest, new_rules: set[Subject], labels: set[str]
) -> Iterator[Subject]:
    """A label without a file can have a constraint, which nodes that were exported at different times may break."""
    for label in {each.on[0] for each in described.constraints if each.entity == "node"} - labels:
        holders = archive.files_with(label)
        if len(holders) > 1 or (holders and ("node", label) in new_rules):
            yield from (("node", name) for name in (label, *holders))
