"""Drafts the model for a set of files, by deciding which tables each file holds and what their keys are."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.infer.arranging import arrange
from graph_etl.infer.draft import SECRET, ModelDraft, Reference, Table
from graph_etl.infer.files.edges import link_edges
from graph_etl.infer.files.nested import NestedFiles
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import is_secret, read_file
from graph_etl.infer.files.references import FileTable, find_references, own_key, split_embedded
from graph_etl.infer.files.sources import find_sources
from graph_etl.infer.names import CODE_WORDS, Namer, is_id, is_ordinal, singular, source_name
from graph_etl.sources import headers
from graph_etl.sources.reader import EmptyFile
from graph_etl.staging.messages import plural
from graph_etl.staging.workspace import Workspace, open_workspace

NEARLY_UNIQUE = 0.9
MOST_KEY_COLUMNS = 6


def draft_files(inputs: Sequence[str], folder: Path) -> ModelDraft:
    """The model for these files, folders, globs and URLs, to be saved in `folder`."""
    draft = ModelDraft(
        "Written by graph-etl init from every row of its files. Each guess has its evidence: check them."
    )
    with open_workspace() as workspace:
        nested = NestedFiles(workspace, draft)
        profiles = list(_profiles(workspace, inputs, draft, nested))
        keys = [own_key(profile, profiles) for profile in profiles]
        files = [
            FileTable(profile, Table(profile.found.name, profile.source, (key,) if key else ()))
            for profile, key in zip(profiles, keys, strict=True)
        ]
        for file in files:
            file.table.has_unread_rows = "on_invalid" in file.profile.found.item.content
        for file in files:
            find_references(file, files)
        ends = {file: link_edges(file, files) for file in files}
        referred = {reference.target for file in files for reference in file.references.values()}
        tables = {file: ends[file] + tables_of(file, is_referred=file.table in referred) for file in files}
        keyed = [file for file, key in zip(files, keys, strict=True) if file.table.key == (key,)]
        targets = [file for file in keyed if not file.table.is_join]
        for file in files:
            tables |= nested.lists(file, tables[file], targets, partial(tables_of, is_referred=False))
    draft.sources = {profile.source: profile.found.seen_from(folder) for profile in profiles}
    _share_labels(tables)
    for file, found in tables.items():
        nested.write_paths(file, found)
    arrange(draft, [table for found in tables.values() for table in found])
    if not draft.nodes:
        raise GraphEtlError(" ".join(["There is nothing to make a model from.", *draft.left_out]))
    return draft


def _profiles(workspace: Workspace, inputs: Sequence[str], draft: ModelDraft, nested: NestedFiles) -> Iterator[Profile]:
    namer, sources = Namer(), list(find_sources(inputs, draft))
    for found in sources:
        try:
            staged = read_file(workspace, found, [source.name for source in sources], with_paths=True)
        except EmptyFile:
            draft.leave_out(found.origin, "it is empty")
            continue
        staged = nested.flattened(found, staged)
        hidden = [name for name, kind in staged.kinds.items() if is_secret(name, str(kind))]
        for name in hidden:
            draft.leave_out(f"{name} of {found.origin}", SECRET)
        columns = [name for name in staged.kinds if name not in hidden]
        if columns and workspace.count(staged.rows):
            yield Profile(workspace, found, namer.name(source_name(found.name)), staged, columns)
        elif hidden and not columns:
            draft.leave_out(found.origin, "it has no other column")
        elif "on_invalid" in found.item.content:
            draft.leave_out(found.origin, f"it has only {found.item.notes[-1].partition(': ')[2].rstrip('.')}")
        else:
            passed_over = (line.sentence for line in staged.passed_over)
            draft.leave_out(found.origin, " ".join(["it has no rows to go by.", *passed_over]).rstrip("."))


def _share_labels(tables: dict[FileTable, list[Table]]) -> None:
    """Give one label to embedded tables of one name. A text key leads, since any other key converts to text."""
    embedded = [
        (str(file.profile.kinds[table.key[0]]) != "string", table)
        for file, found in tables.items()
        for table in found
        if table is not file.table and len(table.key) == 1 and not table.is_join and not table.name.endswith("_line")
        if not table.same_as
    ]
    first: dict[tuple[str, ...], Table] = {}
    for _, table in sorted(embedded, key=lambda pair: pair[0]):
        if (leader := first.setdefault(singular(table.name), table)) is not table:
            table.same_as = leader


def tables_of(file: FileTable, *, is_referred: bool) -> list[Table]:
    """The tables that a file holds. `is_referred` says that references lead to the file's own key."""
    profile, table = file.profile, file.table
    profile.found.item.notes += file.doubted.values()
    is_repeated = bool(table.key) and (
        _has_lines(profile, table.key[0]) or _has_mistakes(profile, table) or _has_gaps(file, is_referred)
    )
    as_found = list[Table](), table.properties, table.references
    embedded, columns, references = as_found if table.is_join else split_embedded(file, is_repeated)
    if is_repeated:
        if not columns and len(references) == 1:
            return embedded
        table = Table("_".join((*singular(table.name), "line")), table.source)
    table.properties, table.references = columns, references
    has_own_key = bool(table.key)
    if not has_own_key:
        _choose_key(file, table, may_join=not any(reference.is_unlike for reference in references))
    key = [*(_linking(table) if table.is_join else ()), *table.key]
    if has_own_key or (key and profile.is_key(*key)):
        _note_key(profile, table, key)
    else:
        _number_rows(profile, table)
    table.properties = [name for name in columns if name not in table.key]
    for reference in table.references if table.is_join else ():
        if reference.is_dangling and not reference.target.has_unread_rows:  # Bare nodes would hide those rows' loss.
            embedded.append(_missing_ends(table, reference))
    return [*embedded, table]


def _linking(table: Table) -> list[str]:
    """The columns of a table's references, and that of its relationships' type."""
    return [*(reference.columns[0] for reference in table.references), *filter(None, [table.type_column])]


def _missing_ends(join: Table, reference: Reference) -> Table:
    """A table of the ends that their own file lacks, since a join's row is nothing but its relationship."""
    (column,), reference.is_dangling = reference.columns, False
    join.properties = [name for name in join.properties if name != column]
    note = f"Values of {column} that the first mapping lacks become nodes too, so that {join.source} loses no row."
    return Table(reference.target.name, join.source, (column,), notes=[note], same_as=reference.target)


def _has_lines(profile: Profile, key: str) -> bool:
    """Whether a key repeats by design, as an order's does in its lines, and not by a few mistakes."""
    if profile.is_key(key) or profile.distinct(key) == profile.filled[key]:
        return False
    if profile.distinct(key) < profile.different_rows * NEARLY_UNIQUE:
        return True
    others = (name for name in profile.identifying if name != key and is_id(name, ("id", "line", *CODE_WORDS)))
    return any(profile.is_key(key, name) for name in others)


def _has_mistakes(profile: Profile, table: Table) -> bool:
    """Whether a few rows disagree with others of their key. Such rows become lines too, so that none is lost."""
    if number := profile.contradictions(table.key[0]):
        table.notes.append(
            f"{table.key[0]} repeats with other values in {plural(number, 'row')}, so the columns that differ have an "
            "entry of their own. If those are mistakes, correct the file and run init again."
        )
    return bool(number)


def _has_gaps(file: FileTable, is_referred: bool) -> bool:
    """Whether rows without the key need an entry of their own. If no reference needs that key, it is given up."""
    profile, table, (key,) = file.profile, file.table, file.table.key
    if not (gaps := profile.rows - profile.filled[key]):
        return False
    outcome = "the columns that those fill have an entry of their own" if is_referred else "it is not the key"
    fix = "To key all rows on it, fill it in and run init again."
    table.notes.append(f"{key} is empty in {plural(gaps, 'row')}, so {outcome}. {fix}")
    if not is_referred:
        table.key, file.doubted[key] = (), table.notes[-1]
    return is_referred


def _choose_key(file: FileTable, table: Table, *, may_join: bool) -> None:
    """Choose a key of as few columns as will do. Rows with two references become relationships, and others nodes."""
    profile, linked = file.profile, _linking(table)
    filled = [name for name in profile.identifying if profile.filled[name] == profile.rows]
    rest = [name for name in table.properties if name in filled and name not in linked and not profile.is_measure(name)]
    if linked:  # Beside references, an integer is an amount unless its name says otherwise.
        rest = [name for name in rest if str(profile.kinds[name]) != "integer" or is_ordinal(name)]
    if table.is_join or (may_join and len(linked) == 2 and set(linked) <= set(filled)):
        table.is_join, table.key = True, tuple(_completed(profile, linked, rest)[len(linked) :])
    else:
        table.key = tuple(_completed(profile, [name for name in linked if name in filled], rest))
        if table.key == (file.holder,):  # Each list has one item so far, but the next may have two.
            table.key += tuple(rest[:1])


def _completed(profile: Profile, start: list[str], columns: list[str]) -> list[str]:
    """Extend `start` with the first column that makes it a key, or else with the columns that come nearest."""
    key = list(start)
    while (left := [name for name in columns if name not in key]) and len(key) < MOST_KEY_COLUMNS:
        if key and profile.is_key(*key):
            break
        enough = next((name for name in left if profile.is_key(*key, name)), None)
        best = enough or max(left, key=lambda name: profile.distinct(*key, name))
        if key and profile.distinct(*key, best) == profile.distinct(*key):
            break
        key.append(best)
    return key


def _note_key(profile: Profile, table: Table, key: list[str]) -> None:
    key_text, rows = f"({', '.join(key)})" if len(key) > 1 else key[0], plural(profile.rows, "row")
    repeats = profile.rows - profile.distinct(*key)
    but = f", but for {plural(repeats, 'exact repeat')}, which a load counts as duplicates" * bool(repeats)
    table.notes.append(f"{key_text} is filled and unique in all {rows} of {profile.source}{but}.")


def _number_rows(profile: Profile, table: Table) -> None:
    name = "row_number"
    while name in map(headers.fold_name, profile.kinds):
        name += "_"
    profile.found.item.content["row_number"], table.key = name, (name,)
    table.notes.append(
        f"No columns tell the {plural(profile.rows, 'row')} of {profile.source} apart, amounts aside, so they are "
        "numbered. The numbers shift when rows are added or removed: give the file an id if you can."
    )
