"""Drafts the mappings of edge files: their types, their ends, and a key where relationships are parallel."""

from collections.abc import Iterable, Iterator, Sequence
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
    """Groups between two entries that share a key: one type from any files, or several types from one file.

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
    """Draft the mappings of these files. A file's types share one entry as far as their ends and their key agree."""
    groups = {linked: _groups(workspace, linked) for linked in files}
    everything = [group for found in groups.values() for group in found]
    bundles = [keyed for bundle in _bundles(everything) for keyed in _with_keys(workspace, bundle)]
    namer, has_rest = Namer(group.type for group in everything), set[LinkedFile]()
    for bundle in sorted(bundles, key=lambda bundle: -len(bundle.types)):
        first = bundle.groups[0]
        is_whole = groups[first.linked] == [group for group in everything if group.type == first.type] == bundle.groups
        is_open = len(bundle.types) > 1 or (is_whole and all(group.written for group in bundle.groups))
        name = namer.name(first.linked.file.source, f"{first.linked.file.source}_types") if is_open else first.type
        for linked in bundle.files:
            # One entry of a file also takes the types that the file will have later.
            takes_rest = is_open and linked not in has_rest and not linked.lookups
            has_rest.update([linked] * takes_rest)
            where = _where(bundle, linked, groups[linked], is_open=is_open, takes_rest=takes_rest)
            item = _mapping(workspace, bundle, linked, where, is_open=is_open)
            draft.relationships.setdefault(name, []).append(item)
        draft.column_types.update(bundle.types * is_open)


def _groups(workspace: Workspace, linked: LinkedFile) -> list[EdgeGroup]:
    counted = linked.rows.group_by(
        "written", "type", "a_entry", "b_entry", n="count(*)", absent="count_if(is_dangling)"
    )
    return [
        EdgeGroup(linked, *row) for row in workspace.rows(f"FROM {counted} ORDER BY n DESC, type, a_entry, b_entry")
    ]


def _bundles(groups: Sequence[EdgeGroup]) -> list[Bundle]:
    """A type can share an entry with others only if no other mapping gives it."""
    by_type: dict[str, list[EdgeGroup]] = {}
    for group in groups:
        by_type.setdefault(group.type, []).append(group)
    bundles: dict[tuple[object, str, str], Bundle] = {}
    for group in groups:
        owner = group.linked if group.written and len(by_type[group.type]) == 1 else group.type
        bundles.setdefault((owner, group.start, group.end), Bundle([])).groups.append(group)
    return [Bundle(list(some)) for bundle in bundles.values() for some in _within_limit(bundle)]


def _within_limit(bundle: Bundle) -> Iterable[Sequence[EdgeGroup]]:
    return batched(bundle.groups, MOST_TYPES, strict=False) if len(bundle.types) > 1 else [bundle.groups]


def _with_keys(workspace: Workspace, bundle: Bundle) -> Iterator[Bundle]:
    """A bundle with its key. If rows must be numbered, the types that do without are split off."""
    rows: dict[GraphFile, Relation] = {linked.file: bundle.rows(linked) for linked in bundle.files}
    declared = list(bundle.files[0].file.key)
    if declared and all(
        list(file.key) == declared and all(is_fit_key(workspace, file, some, column) for column in file.key.values())
        for file, some in rows.items()
    ):
        yield Bundle(bundle.groups, declared, is_declared=True)
        return
    key = telling_key(workspace, rows, _IDENTITY)
    if key is not None or len(bundle.types) == 1:
        yield Bundle(bundle.groups, key)
        return
    repeated = union(rows.values()).group_by(*_IDENTITY, n="count(*)").where("n > 1")
    parallel = {name for (name,) in workspace.rows(repeated.group_by("type"))}
    if others := [group for group in bundle.groups if group.type not in parallel]:
        yield Bundle(others, [])
        yield from _with_keys(workspace, Bundle([group for group in bundle.groups if group.type in parallel]))
    else:
        yield bundle


def _where(
    bundle: Bundle, linked: LinkedFile, in_file: Sequence[EdgeGroup], *, is_open: bool, takes_rest: bool
) -> dict[str, Any]:
    """The conditions that pick a bundle's rows among those of a file."""
    types, column, where = set(bundle.types), linked.file.type_column, dict[str, Any]()
    own = list(dict.fromkeys(group.written for group in bundle.groups if group.linked is linked))
    others = list(dict.fromkeys(group.written for group in in_file if group.type not in types))
    if column and (others or not is_open):
        where[column] = {"not": alone(others)} if takes_rest else alone(own)
    entries = zip(SIDES, (bundle.groups[0].start, bundle.groups[0].end), strict=True)
    return where | {linked.lookups[side]: entry for side, entry in entries if side in linked.lookups}


def _mapping(
    workspace: Workspace, bundle: Bundle, linked: LinkedFile, where: dict[str, Any], *, is_open: bool
) -> DraftItem:
    file, own = linked.file, [group for group in bundle.groups if group.linked is linked]
    entries = own[0].start, own[0].end
    start, end = ({entry: alone(end.columns)} for entry, end in zip(entries, file.ends, strict=True))
    types = f", as {some_of(bundle.types)}" * is_open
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
