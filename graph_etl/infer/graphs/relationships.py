"""Drafts the mappings of edge files: their types, their ends, and a key where relationships are parallel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple

from graph_etl.infer.draft import DraftItem, ModelDraft, some_of
from graph_etl.infer.graphs.ends import SIDES, LinkedFile
from graph_etl.infer.graphs.files import GraphFile, alone, field_keys
from graph_etl.infer.graphs.keys import describe, is_fit_key, telling_key
from graph_etl.infer.names import Namer
from graph_etl.load.open_set import MOST_TYPES
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import may_repeat
from graph_etl.staging.messages import plural
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace

_IDENTITY = ["type", *SIDES]


class EdgeGroup(NamedTuple):
    """A file's rows of one type between two entries. `written` is the type as the file has it."""

    linked: LinkedFile
    written: str | None
    type: str
    start: str
    end: str
    size: int
    dangling: int


@dataclass
class Bundle:
    """Groups between two entries that share a key.

    `key` names properties. It is None if only their numbers tell the rows apart.
    """

    groups: list[EdgeGroup]
    key: list[str] | None = None
    is_declared: bool = False  # Whether the key is the one that the files' format declares.

    @property
    def types(self) -> list[str]:
        """The types, the commonest first."""
        return list(dict.fromkeys(group.type for group in self.groups))

    @property
    def files(self) -> list[LinkedFile]:
        """The files that have the rows."""
        return list(dict.fromkeys(group.linked for group in self.groups))

    def rows(self, linked: LinkedFile) -> Relation:
        """The bundle's rows in one file."""
        start, end = map(sql.constant, (self.groups[0].start, self.groups[0].end))
        types = sql.listed(map(sql.constant, self.types))
        return linked.rows.where(f"type IN ({types}) AND a_entry = {start} AND b_entry = {end}")


def add_relationships(workspace: Workspace, draft: ModelDraft, files: Sequence[LinkedFile]) -> None:
    """Draft the mappings of these files. The types of a file, and of those that have them too, share an entry."""
    in_file = {linked: _groups(workspace, linked) for linked in files}
    groups = [group for found in in_file.values() for group in found]
    namer, has_rest = Namer(group.type for group in groups), set[tuple[object, ...]]()
    for bundles in (entry for kin in _kindred(groups) for entry in _entries(workspace, kin)):
        own = [group for bundle in bundles for group in bundle.groups]
        types, first = {group.type for group in own}, own[0]
        is_whole = own == in_file[first.linked] and all(group.written for group in own)
        is_open, source = len(types) > 1 or is_whole, first.linked.file.source
        name = namer.name(source, f"{source}_types") if is_open else first.type
        draft.column_types.update(types if is_open else ())
        for bundle, linked in [(each, linked) for each in bundles for linked in each.files]:
            looked_up = _looked_up(linked, bundle.groups[0])
            # Of the mappings that could, one also takes the types that the file will have later.
            takes_rest = is_open and (linked, *looked_up.values()) not in has_rest
            has_rest.update([(linked, *looked_up.values())] * takes_rest)
            rivals = [group for group in in_file[linked] if _looked_up(linked, group) == looked_up]
            where = _of_types(bundle, rivals, takes_rest=takes_rest) | looked_up
            draft.relationships.setdefault(name, []).append(_mapping(workspace, bundle, linked, where, is_open=is_open))


def _groups(workspace: Workspace, linked: LinkedFile) -> list[EdgeGroup]:
    names = "written", "type", "a_entry", "b_entry"
    counted = linked.rows.group_by(*names, n="count(*)", absent="count_if(is_dangling)")
    return [EdgeGroup(linked, *row) for row in workspace.rows(f"FROM {counted} ORDER BY n DESC, {sql.listed(names)}")]


def _kindred(groups: Sequence[EdgeGroup]) -> Iterator[list[EdgeGroup]]:
    """The groups that may share an entry. A type that some row does not name has an entry of its own."""
    fixed = dict.fromkeys(group.type for group in groups if not group.written)
    families: list[set[str]] = []
    for linked in dict.fromkeys(group.linked for group in groups):
        types = {group.type for group in groups if group.linked is linked and group.type not in fixed}
        joined = types.union(*(family for family in families if family & types))
        families = [*(family for family in families if not family & types), joined]
    for family in (*families, *({name} for name in fixed)):
        for some in map(set, batched(sorted(family), MOST_TYPES, strict=False)):
            yield [group for group in groups if group.type in some]


def _entries(workspace: Workspace, groups: Sequence[EdgeGroup]) -> list[list[Bundle]]:
    """The bundles of one entry. If rows must be numbered, there are two, so that the other types do without."""
    bundles = _bundles(workspace, groups)
    rows = (
        bundle.rows(linked).select(*_IDENTITY, "a_entry", "b_entry")
        for bundle in bundles
        if bundle.key is None
        for linked in bundle.files
    )
    if not (numbered := list(rows)):
        return [bundles]
    repeated = union(numbered).group_by(*numbered[0].columns, n="count(*)").where("n > 1")
    parallel = {name for (name,) in workspace.rows(repeated.group_by("type"))}
    parts = [[group for group in groups if (group.type in parallel) == is_parallel] for is_parallel in (False, True)]
    return [_bundles(workspace, part) for part in parts] if all(parts) else [bundles]


def _bundles(workspace: Workspace, groups: Sequence[EdgeGroup]) -> list[Bundle]:
    """A bundle with its key for each pair of entries."""
    bundles: dict[tuple[str, str], Bundle] = {}
    for group in groups:
        bundles.setdefault((group.start, group.end), Bundle([])).groups.append(group)
    for bundle in bundles.values():
        rows: dict[GraphFile, Relation] = {linked.file: bundle.rows(linked) for linked in bundle.files}
        declared = list(bundle.files[0].file.key)
        bundle.is_declared = bool(declared) and all(
            list(file.key) == declared and all(is_fit_key(workspace, file, some, name) for name in file.key.values())
            for file, some in rows.items()
        )
        bundle.key = declared if bundle.is_declared else telling_key(workspace, rows, _IDENTITY)
    return list(bundles.values())


def _looked_up(linked: LinkedFile, group: EdgeGroup) -> dict[str, str]:
    """The values that a group's rows have in the columns which a file's query adds."""
    entries = zip(SIDES, (group.start, group.end), strict=True)
    return {linked.lookups[side]: entry for side, entry in entries if side in linked.lookups}


def _of_types(bundle: Bundle, rivals: Sequence[EdgeGroup], *, takes_rest: bool) -> dict[str, Any]:
    """The condition on the type column that picks a bundle's rows among these groups of one file."""
    column, own = rivals[0].linked.file.type_column, set(bundle.groups)
    others = [group.written for group in rivals if group not in own]
    if not column or (takes_rest and not others):
        return {}
    return {
        column: {"not": alone(others)} if takes_rest else alone([group.written for group in rivals if group in own])
    }


def _mapping(
    workspace: Workspace, bundle: Bundle, linked: LinkedFile, where: dict[str, Any], *, is_open: bool
) -> DraftItem:
    file, own = linked.file, [group for group in bundle.groups if group.linked is linked]
    entries = own[0].start, own[0].end
    start, end = ({entry: alone(end.columns)} for entry, end in zip(entries, file.ends, strict=True))
    types = f", as {some_of(list(dict.fromkeys(group.type for group in own)))}" * is_open
    item = DraftItem(
        {"source": linked.source}, [f"{plural(sum(group.size for group in own), 'row')} of {file.source}{types}."]
    )
    item.content |= {"type": {"column": file.type_column}} if is_open else {}
    item.content |= {"from": start, "to": end, **field_keys(_key(bundle, file, item), file.properties)}
    if where:
        item.content["where"] = where
    if bundle.is_declared:
        ids = bundle.rows(linked).select(*_IDENTITY, id=file.text(*file.key.values()))
        if may_repeat(workspace, ids, list(ids.columns)):
            item.content["on_conflict"] = file.on_conflict
            item.notes.append(f"Some ids have several rows, of which the {file.on_conflict} is loaded.")
    if dangling := sum(group.dangling for group in own):
        item.content["on_missing_node"] = "skip"
        item.notes.append(f"Skipped, and listed in the rejects file: {plural(dangling, 'row')} with an absent end.")
    return item


def _key(bundle: Bundle, file: GraphFile, item: DraftItem) -> dict[str, Any]:
    if bundle.key is not None:
        item.notes += [describe(bundle.key)] * bool(bundle.key and not bundle.is_declared)
        return {name: (file.properties | file.key)[name] for name in bundle.key}
    namer = Namer(name for linked in bundle.files for name in linked.file.properties)
    key: dict[str, Any] = {namer.name("row_number"): file.numbering()}
    if len(bundle.files) > 1:
        key[namer.name("source")] = {"constant": file.source}
    item.notes.append(
        "Some of these relationships join the same two nodes, and no properties tell them apart. So each stores its "
        "row's number, which shifts when rows come or go. Without `key`, they would be merged."
    )
    return key
