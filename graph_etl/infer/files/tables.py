"""The model for a set of files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.infer.arranging import arrange
from graph_etl.infer.draft import SECRET, Draft, Table
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import is_secret, read_file
from graph_etl.infer.files.references import Subject, find_references, own_key
from graph_etl.infer.files.rows import tables_of
from graph_etl.infer.files.sources import find_sources
from graph_etl.infer.names import Namer, source_name, thing
from graph_etl.staging.workspace import Workspace, open_workspace


def draft_files(inputs: Sequence[str], folder: Path) -> Draft:
    """The model for these files, folders, globs and URLs, to be saved in `folder`."""
    draft = Draft("Written by graph-etl init from every row of its files. Each guess has its evidence: check them.")
    with open_workspace() as workspace:
        profiles = list(_profiles(workspace, inputs, draft))
        keys = [own_key(each, profiles) for each in profiles]
        subjects = [
            Subject(each, Table(each.found.name, each.source, (key,) if key else ()))
            for each, key in zip(profiles, keys, strict=True)
        ]
        for subject in subjects:
            find_references(subject, subjects)
        tables = {subject: tables_of(subject) for subject in subjects}
    draft.sources = {each.source: each.found.seen_from(folder) for each in profiles}
    _share_labels(tables)
    arrange(draft, [table for found in tables.values() for table in found])
    if not draft.nodes:
        raise GraphEtlError(" ".join(["There is nothing to make a model from.", *draft.left_out]))
    return draft


def _profiles(workspace: Workspace, inputs: Sequence[str], draft: Draft) -> Iterator[Profile]:
    namer, sources = Namer(), list(find_sources(inputs, draft))
    for found in sources:
        try:
            staged = read_file(workspace, found, [each.name for each in sources])
        except GraphEtlError as error:
            if " is empty. " not in str(error):
                raise
            draft.leave_out(found.shown, "it is empty")
            continue
        hidden = [name for name, kind in staged.kinds.items() if is_secret(name, str(kind))]
        for name in hidden:
            draft.leave_out(f"{name} of {found.shown}", SECRET)
        columns = [name for name in staged.kinds if name not in hidden]
        if columns and workspace.count(staged.rows):
            yield Profile(workspace, found, namer.name(source_name(found.name)), staged, columns)
        elif hidden and not columns:
            draft.leave_out(found.shown, "it has no other column")
        elif "on_invalid" in found.item.content:
            draft.leave_out(found.shown, f"it has only {found.item.notes[-1].partition(': ')[2].rstrip('.')}")
        else:
            draft.leave_out(found.shown, "it has no rows to go by")


def _share_labels(tables: dict[Subject, list[Table]]) -> None:
    """The `store_id` of two files names the same stores. A text key leads, since any other converts to it."""
    folded = [
        (str(subject.profile.kinds[table.key[0]]) != "string", table)
        for subject, found in tables.items()
        for table in found
        if table is not subject.table and len(table.key) == 1 and not table.is_join and not table.name.endswith("_line")
    ]
    first: dict[tuple[str, ...], Table] = {}
    for _, table in sorted(folded, key=lambda each: each[0]):
        if (leader := first.setdefault(thing(table.name), table)) is not table:
            table.same_as = leader
