"""Finds the entries at the ends of an edge file's rows, since the file itself gives only ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import DraftItem, ModelDraft
from graph_etl.infer.graphs.files import EdgeFile, FileEnd, add_lookup, alone, field_keys
from graph_etl.infer.graphs.labels import NodeGroup
from graph_etl.infer.names import Namer, label_of, singular
from graph_etl.safe_names import sql_identifier
from graph_etl.staging import sql
from graph_etl.staging.messages import plural
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace

SIDES = ("a", "b")
_LOOKED_UP = {"a": "start_label", "b": "end_label"}


@dataclass(eq=False)
class LinkedFile:
    """An edge file whose ends were found.

    `rows` has the file's columns, the type as `written` and as `type`, the ids `a` and `b`, their entries `a_entry`
    and `b_entry`, and `is_dangling`. `lookups` has the column of `source` for each side whose entry varies in a type.
    """

    file: EdgeFile
    rows: Relation
    source: str
    lookups: dict[str, str] = field(default_factory=dict)


class Linker:
    """Joins edge files to the nodes. `ids` has each node's `id`, `space` and `entry`."""

    def __init__(self, workspace: Workspace, draft: ModelDraft, groups: Sequence[NodeGroup], ids: Relation) -> None:
        self._workspace, self._draft, self._groups, self._ids = workspace, draft, groups, ids
        self._keys: dict[str, dict[str, list[str]]] = {}  # By space, the key properties of each entry.
        self._bare_spaces: set[str] = set()
        for group in groups:
            self._keys.setdefault(group.file.space, {})[group.entry] = list(group.file.key)

    def link(self, file: EdgeFile) -> LinkedFile:
        """Find a file's ends, and draft the nodes and the query that they need."""
        written = f"trim({file.staged.column(file.type_column)}::VARCHAR)" if file.type_column else "NULL::VARCHAR"
        rows = file.staged.rows.with_columns(written=written)
        rows = rows.with_columns(type=f"coalesce(nullif(written, ''), {sql.constant(file.fallback)})")
        ends = dict(zip(SIDES, file.ends, strict=True))
        for side, end in ends.items():
            known = self._ids.where(f"space = {sql.constant(end.space)}").select(
                **{side: "id", f"{side}_found": "entry"}
            )
            rows = rows.with_columns(**{side: file.text(*end.columns)}).join(known, [side], "LEFT")
        rows = self._workspace.table("edges", rows.where("a IS NOT NULL AND b IS NOT NULL"))
        linked, entries, dangling = LinkedFile(file, rows, file.source), {}, []
        for side, end in ends.items():
            *_, last = self._entries(file, end)
            if (file.makes_ends or end.space in self._bare_spaces) and (
                absent := self._workspace.count(rows.where(f"{side}_found IS NULL").group_by(side))
            ):
                self._make_ends(file, end, last, absent)
            else:
                dangling.append(f"{side}_found IS NULL")
            if self._workspace.rows(rows.group_by("type", n=f"count(DISTINCT {side}_found)").where("n > 1").limit(1)):
                linked.lookups[side] = file.new_column(_LOOKED_UP[side])
            usual = "NULL" if side in linked.lookups else f"min({side}_found) OVER (PARTITION BY type)"
            entries[f"{side}_entry"] = f"coalesce({side}_found, {usual}, {sql.constant(last)})"
        linked.rows = self._workspace.table("linked", rows.with_columns(**entries, is_dangling=sql.some(dangling)))
        self._workspace.drop(rows)
        if linked.lookups:
            added = {column: self._entry_sql(ends[side]) for side, column in linked.lookups.items()}
            linked.source = add_lookup(self._draft, file, added)
        return linked

    def _entries(self, file: EdgeFile, end: FileEnd) -> list[str]:
        """The entries of an end's space. A space that no node file has gets one."""
        if end.space not in self._keys:
            label = label_of(singular(end.space)) if end.space else file.bare_label
            key = ["id", *(f"id_{number}" for number in range(2, len(end.columns) + 1))]
            self._keys[end.space] = {Namer(self._draft.nodes).name(label): key}
            self._bare_spaces.add(end.space)
        for entry, key in self._keys[end.space].items():
            if len(key) != len(end.columns):
                raise GraphEtlError(
                    f"{file.staged.origins[0]} names a node by {plural(len(end.columns), 'column')}, but the id of "
                    f"{entry} has {len(key)}. Give each end one column for each part of the id."
                )
        return list(self._keys[end.space])

    def _make_ends(self, file: EdgeFile, end: FileEnd, entry: str, absent: int) -> None:
        key = dict(zip(self._keys[end.space][entry], end.columns, strict=True))
        note = f"No node file has {plural(absent, 'value')} of {alone(end.columns)}, so those become nodes too."
        self._draft.nodes.setdefault(entry, []).append(
            DraftItem({"source": file.source, **field_keys(key, {})}, [note])
        )

    def _entry_sql(self, end: FileEnd) -> str:
        """The model's SQL for the entry of the node at an end. An absent node is looked for under the last entry."""
        *entries, last = self._keys[end.space]
        lines, reference = ["CASE"], _trimmed("edge", end.columns)
        for entry in entries:
            members = [group for group in self._groups if (group.entry, group.file.space) == (entry, end.space)]
            for file in dict.fromkeys(group.file for group in members):
                query = f"SELECT {_trimmed('node', list(file.key.values()))} FROM {sql_identifier(file.source)} AS node"
                if any(group.file is file and group.entry != entry for group in self._groups):
                    values = sql.listed(sql.constant(group.written or "") for group in members if group.file is file)
                    query += f" WHERE coalesce(trim(node.{sql_identifier(str(file.label_column))}), '') IN ({values})"
                lines.append(f"    WHEN ({reference}) IN ({query}) THEN {sql.constant(entry)}")
        return "\n".join([*lines, f"    ELSE {sql.constant(last)} END"])


def _trimmed(table: str, columns: Sequence[str]) -> str:
    return sql.listed(f"trim({table}.{sql_identifier(name)}::VARCHAR)" for name in columns)
