"""Whether the files that a partial export renews still make one graph with those that it keeps."""

from collections.abc import Iterator

from graph_etl.archive.manifest import File, Manifest, Subject
from graph_etl.archive.reader import Archive, check_unchanged
from graph_etl.errors import GraphEtlError
from graph_etl.export.draft import Draft
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace


def at_odds(draft: Draft, described: Manifest, progress: Progress) -> set[Subject]:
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
        archive = Archive(draft.folder, [(file, draft.path_of(file)) for file in files], workspace, progress)
        involved = {subject for fault in archive.faults() for subject in fault.subjects}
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
