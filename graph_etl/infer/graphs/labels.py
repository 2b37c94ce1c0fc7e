"""Chooses the label under which each node is an entry of the model, and drafts the mappings of node files."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import DraftItem, ModelDraft, some_of
from graph_etl.infer.graphs.files import NodeFile, alone, field_keys
from graph_etl.infer.names import Namer
from graph_etl.load.labels import MOST_LABELS
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import may_repeat
from graph_etl.staging.messages import plural
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace
from graph_etl.values.graph_formats import GraphConverter


@dataclass(eq=False)
class NodeGroup:
    """A file's nodes whose label column reads `written`. Without an `entry`, they are not loaded from that file."""

    file: NodeFile
    written: str | None
    labels: list[str]
    size: int
    entry: str = ""


def node_groups(workspace: Workspace, file: NodeFile) -> list[NodeGroup]:
    """A file's nodes by their labels, the largest group first."""
    counted = file.staged.rows.select(written=_written(file)).group_by("written", n="count(*)")
    found = workspace.rows(f"FROM {counted} ORDER BY n DESC, written")
    is_list = file.label_column and file.staged.kinds[file.label_column].is_list
    spelling = "export" if is_list else file.label_list.get("format", "neo4j")
    converter = GraphConverter("list:string", separator=file.label_list.get("separator"), format=spelling)
    lists = converter.convert(pa.array([written for written, _ in found], pa.string())).values.to_pylist()
    return [
        NodeGroup(file, written, list(dict.fromkeys(filter(None, map(str.strip, file.labels + (names or []))))), size)
        for (written, size), names in zip(found, lists, strict=True)
    ]


def _written(file: NodeFile) -> str:
    if not file.label_column:
        return "NULL::VARCHAR"
    value = file.staged.column(file.label_column)
    return f"to_json({value})::VARCHAR" if file.staged.kinds[file.label_column].is_list else f"trim({value}::VARCHAR)"


def ids_of(groups: Sequence[NodeGroup]) -> Relation:
    """The `id`, `space` and `entry` of these groups' nodes."""

    def of_file(file: NodeFile) -> Relation:
        cases = " ".join(
            f"WHEN written IS NOT DISTINCT FROM {sql.constant(group.written)} THEN {sql.constant(group.entry)}"
            for group in groups
            if group.file is file
        )
        key = list(file.key.values())
        rows = file.staged.rows.select(written=_written(file), id=file.text(*key) if key else "row::VARCHAR")
        return rows.select("id", space=sql.constant(file.space), entry=f"CASE {cases} END").where("entry IS NOT NULL")

    return union(map(of_file, dict.fromkeys(group.file for group in groups)))


def choose_entries(workspace: Workspace, groups: Sequence[NodeGroup]) -> None:
    """Give each group its entry: a label that its whole id space has, or else one of its own, or else a new one."""
    carriers: dict[str, list[NodeGroup]] = {}
    for group in groups:
        group.labels = group.labels or [group.file.fallback]
        for label in group.labels:
            carriers.setdefault(label, []).append(group)
    usable = [label for label, having in carriers.items() if _has_one_key(workspace, having)]
    chosen, namer, made = list[str](), Namer(carriers), dict[NodeFile, str]()
    for space in dict.fromkeys(group.file.space for group in groups):
        members = [group for group in groups if group.file.space == space]
        chosen += [label for label in usable if all(label in group.labels for group in members)][:1]
    for group in sorted(groups, key=lambda group: -group.size):
        own = [label for label in (*chosen, *group.labels) if label in group.labels and label in usable]
        if not own and group.file not in made:
            made[group.file] = namer.name(group.file.fallback, f"{group.file.fallback}Node")
        group.entry = own[0] if own else made[group.file]
        chosen += [group.entry] * (group.entry not in chosen)


def _has_one_key(workspace: Workspace, groups: Sequence[NodeGroup]) -> bool:
    """Whether the same properties, of the same types, tell apart all of a label's nodes."""
    files = {group.file for group in groups}
    if len({tuple((name, file.staged.kinds[column]) for name, column in file.key.items()) for file in files}) > 1:
        return False
    return len({file.space for file in files}) == 1 or not may_repeat(
        workspace, ids_of(groups).group_by("space", "id"), ["id"]
    )


def check_one_entry(workspace: Workspace, ids: Relation) -> None:
    """Fail if an id stands for nodes of two entries, since its relationships could mean either."""
    both = ids.group_by("space", "id", low="min(entry)", high="max(entry)").where("low <> high AND id IS NOT NULL")
    for _, node, first, second in workspace.rows(both.limit(1, "id")):
        raise GraphEtlError(
            f"The id {node!r} is that of a {first} and of a {second}, so relationships could mean either. Make the "
            "ids unique, or give each file an id space of its own, as in id:ID(Person) and :START_ID(Person)."
        )


def add_nodes(draft: ModelDraft, groups: Sequence[NodeGroup], conflicting: Collection[NodeFile] = ()) -> None:
    """Draft the mappings of all groups that have an entry. In `conflicting` files, rows of an id disagree."""
    entries = {group.entry for group in groups} - {""}
    for file in dict.fromkeys(group.file for group in groups):
        own = [group for group in groups if group.file is file]
        key = file.key or dict.fromkeys([file.numbering()], file.numbering())
        for members, labelling in _mappings(own, entries):
            entry, size = members[0].entry, sum(group.size for group in members)
            item = DraftItem({"source": file.source, **field_keys(key, file.properties), **labelling})
            item.notes.append(f"{plural(size, 'row')} of {file.source}.")
            if not file.key:
                item.notes.append("They have no id, so they are numbered. The numbers shift when rows come or go.")
            if entry not in members[0].labels:
                item.notes.append(
                    f"No one key tells apart all nodes of {some_of(members[0].labels)}, so these get one more label."
                )
            if file in conflicting:
                item.content["on_conflict"] = file.on_conflict
                item.notes.append(f"Some ids have rows that disagree, of which the {file.on_conflict} is loaded.")
            draft.nodes.setdefault(entry, []).append(item)
            draft.further_labels.update(label for group in members for label in group.labels)


def _mappings(groups: list[NodeGroup], entries: set[str]) -> Iterator[tuple[list[NodeGroup], dict[str, Any]]]:
    """One file's groups as they share a mapping, with that mapping's `labels` and `where`."""
    file, entry = groups[0].file, groups[0].entry
    given = {label for group in groups for label in group.labels} - {entry, *file.labels}
    # A column cannot give another entry's label, and a blank in it gives none.
    fits_a_column = not given & entries and len(given) <= MOST_LABELS
    fits_a_column &= all(group.entry == entry and (group.written or file.labels or not given) for group in groups)
    if entry and file.label_column and fits_a_column:
        if not file.staged.kinds[file.label_column].is_list:
            file.declare(file.label_column, file.label_list)
        yield groups, {"labels": [*(label for label in file.labels if label != entry), {"column": file.label_column}]}
        return
    alike: dict[tuple[str, frozenset[str]], list[NodeGroup]] = {}
    for group in (group for group in groups if group.entry):
        alike.setdefault((group.entry, frozenset(group.labels)), []).append(group)
    for members in alike.values():
        further = [label for label in members[0].labels if label != members[0].entry]
        labelling: dict[str, Any] = {"labels": further} if further else {}
        if len(members) < len(groups):
            labelling["where"] = {file.label_column: alone([group.written for group in members])}
        yield members, labelling
