"""Lists the entities to edit, all before the first write. Each entity is in one step, which makes all of its edits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Literal, NamedTuple

import pyarrow as pa

from graph_etl.changes.groups import Stored
from graph_etl.changes.listing import Change
from graph_etl.graph import read
from graph_etl.graph.conditions import any_of, read_where
from graph_etl.graph.edits import Edit, combined
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.journal import Line, Step
from graph_etl.migrate.context import MigrationContext, id_columns
from graph_etl.migrate.keys import NewKeys
from graph_etl.staging import sql
from graph_etl.staging.messages import SHOWN_ROWS, plural
from graph_etl.staging.relation import Relation, union

type Kind = Literal["node", "relationship"]


class _NumberedEdit(NamedTuple):
    edit: Edit
    name: str  # A label or type that the entities have before the edit.
    values: Relation | None  # For each `id`, the columns that the edit sends.


@dataclass(frozen=True)
class StepList:
    """Collects which entities get which edits, and then sorts them into steps."""

    context: MigrationContext
    _edits: list[_NumberedEdit] = field(default_factory=list)
    # Tables of ids with `edits`, the numbers of each entity's edits as text.
    _tables: dict[Kind, list[Relation]] = field(default_factory=lambda: {"relationship": [], "node": []})

    def add_changes(self, changes: Sequence[Change]) -> list[Line]:
        """Add the edits of some changes. Gives a line for the relationships that go with deleted nodes."""
        doomed, dropped = [], []
        for group, of_group in groupby((change for change in changes if change.edits), lambda change: change.group):
            if group and (some := [change for change in of_group if change.entities]):
                dropped += [group] if some[0].kind == "entry_dropped" else []
                if (deleted := self._add_group(group, some)) and isinstance(group.entities, Nodes):
                    doomed.append(deleted)
        return self._add_attached(union(doomed), dropped) if doomed else []

    def add_keys(self, keys: NewKeys) -> None:
        """Add the edit that gives entities their new keys."""
        entities, rows = keys.succession.old.entities, self.context.workspace.table("keys", keys.rows)
        values = rows.select(*(name for name in rows.columns if name not in ("a", "b")))
        self._add(entities, rows, {"true": _NumberedEdit(keys.edit, str(entities), values)})

    def steps(self) -> Iterator[tuple[Step, Relation]]:
        """Each step with its rows. Relationships come first, so that deleted nodes have none left."""
        workspace = self.context.workspace
        for kind, tables in ((kind, tables) for kind, tables in self._tables.items() if tables):
            ids = [name for name in tables[0].columns if name != "edits"]
            merged = tables[0]
            if len(tables) > 1:
                apart = union(table.select(*ids, **{f"edits{n}": "edits"}) for n, table in enumerate(tables))
                listed = sql.listed(f"max(edits{n})" for n in range(len(tables)))
                merged = workspace.table("edited", apart.group_by(*ids, edits=f"concat_ws(' ', {listed})"))
            for numbers, size in sorted(workspace.rows(merged.group_by("edits", n="count(*)"))):
                edits = [self._edits[int(number)] for number in numbers.split()]
                rows = merged.where(f"edits = {sql.constant(numbers)}").select(*ids)
                for values in filter(None, (edit.values for edit in edits)):
                    rows = rows.join(values, ["id"])
                yield Step(kind=kind, name=edits[0].name, edit=combined(one.edit for one in edits), size=size), rows

    def _add_group(self, group: Stored, changes: list[Change]) -> Relation | None:
        """Gives the ids of the group's entities that are deleted, if any can be."""
        edits = [pair for change in changes for pair in change.edits]
        touched = any_of(change.touched for change in changes)
        conditions = list(dict.fromkeys([touched, *(condition for condition, _ in edits)]))
        rows = self.context.flagged(group.entities, conditions).where("is0")
        by_flag = {
            f"is{number}": combined(edit for applies, edit in edits if applies == condition)
            for number, condition in enumerate(conditions)
        }
        tested = {flag: _NumberedEdit(edit, group.name, None) for flag, edit in by_flag.items() if edit != Edit()}
        self._add(group.entities, rows, tested)
        return next((rows.where(flag).select("id") for flag, edit in by_flag.items() if edit.deletes), None)

    def _add(self, entities: Entities, rows: Relation, edits: dict[str, _NumberedEdit]) -> None:
        """Give each edit to the rows for which its SQL is true."""
        numbers = [f"CASE WHEN {test} THEN '{number}' END" for number, test in enumerate(edits, len(self._edits))]
        self._edits.extend(edits.values())
        listed = rows.select(*id_columns(entities), edits=f"concat_ws(' ', {sql.listed(numbers)})").where("edits <> ''")
        self._tables["node" if isinstance(entities, Nodes) else "relationship"].append(listed)

    def _add_attached(self, doomed: Relation, dropped: list[Stored]) -> list[Line]:
        """A deleted node takes the model's own relationships with it. Any other is a problem."""
        context, workspace, comparison = self.context, self.context.workspace, self.context.comparison
        own, others, named = (
            any_of(group.reach for group in groups if isinstance(group.entities, Relationships))
            for groups in ([*(one.old for one in comparison.successions), *comparison.gone], comparison.others, dropped)
        )
        columns = dict.fromkeys(["a", "b", "id"], pa.int64()) | dict.fromkeys(["is_ours", "is_named"], pa.bool_())
        layout = pa.schema(columns | {"type": pa.string()})
        selections = (read.attached(context.graph, ids[0].to_pylist()) for ids in workspace.batches(doomed))
        batches = (
            pa.record_batch(chunk, schema=layout)
            for selection in selections
            for chunk in read_where(context.graph, selection, [own & ~others, named], with_type=True)
        )
        found = workspace.store("attached", chain([layout.empty_table()], batches))
        attached = workspace.table("attached", found.group_by(*found.columns))
        labels = " or ".join(group.name for group in dropped if isinstance(group.entities, Nodes))
        if foreign := sorted(workspace.rows(attached.where("NOT is_ours").group_by("type", n="count(*)"))):
            listed = sql.listed(f"{number:,} {name}" for name, number in foreign[: 2 * SHOWN_ROWS])
            context.problems.append(
                f"The {labels} nodes have {plural(sum(number for _, number in foreign), 'relationship')} that this "
                f"model did not write: {listed}. Delete those first, or keep the nodes with `--keep`."
            )
        self._add(Relationships(""), attached, {"true": _NumberedEdit(Edit(deletes=True), "", None)})
        taken = sorted(workspace.rows(attached.where("NOT is_named").group_by("type", n="count(*)")))
        return [Line(text=f"remove {name} with the {labels} nodes", entities=number) for name, number in taken]
