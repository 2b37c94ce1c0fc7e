"""Builds the table of a label, and that of a relationship type, whose rows name their ends by label and key."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from graph_etl.archive import cells
from graph_etl.archive.formats import ExportColumn, ExportTable, StagedEntities
from graph_etl.archive.manifest import EndReference, Pattern, Role
from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.graph.entities import Field
from graph_etl.graph.names import OURS
from graph_etl.graph.newer_types import Vector
from graph_etl.graph.scan import EMPTY_LIST, TEXTS, Scan
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import FLOAT, INTEGER, STRING, ValueType

_LABELS = f"list_sort(list_filter(labels, lambda name: NOT starts_with(name, '{OURS}')))"


@dataclass
class LabelTable:
    """A label's nodes in the order of their file. `identity` is their key or id, and `ids` spans their ids."""

    table: ExportTable
    identity: list[tuple[str, ValueType]]
    has_other_labels: bool
    ids: range

    @classmethod
    def of(cls, workspace: Workspace, name: str, staged: StagedEntities, constraints: list[Definition]) -> LabelTable:
        """Choose the label's key among its uniqueness constraints, and sort the nodes by it."""
        key = next(
            (candidate for candidate in _candidates(name, constraints) if _identifies(workspace, staged, candidate)), []
        )
        identity = [(value, kind) for part in key for kind, value in staged.properties[part].items()]
        # Text sorts temporals of different zones or precisions wrongly, but breaks every tie.
        order = dict.fromkeys(
            expression for value, kind in identity for expression in (sql.ordered(value, kind), value)
        )
        nodes = workspace.table("nodes", f"FROM {staged.relation} ORDER BY {sql.listed(order) or 'id'}")
        for scanned in staged.tables:
            workspace.drop(scanned)
        ((low, high),) = workspace.rows(f"SELECT min(id), max(id) FROM {nodes}")
        has_others = bool(workspace.count(nodes.where(f"len({_LABELS}) > 1").limit(1)))
        columns = staged.columns(key) if key else [staged.own("id", INTEGER, "id"), *staged.columns(key)]
        if has_others:
            columns.append(staged.own("labels", TEXTS, f"coalesce({_LABELS}, [{sql.constant(name)}])"))
        # Without ORDER BY, DuckDB may write a large table's rows out of order.
        table = ExportTable("node", name, staged, nodes, columns, "rowid", key=key)
        return cls(table, identity or [("id", INTEGER)], has_others, range(low, high + 1))


def stage(workspace: Workspace, scan: Scan, advance: Callable[[int], None]) -> StagedEntities | None:
    """Stage all rows of a scan. Gives None if there are none."""
    rows = size = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows, size
        for batch in scan:
            rows, size = rows + len(batch), size + batch.nbytes
            advance(len(batch))
            yield batch

    tables = [workspace.store("read", batches) for _, batches in groupby(counted(), lambda batch: batch.num_columns)]
    return StagedEntities(union(tables), tables, rows, size // rows, by_property(scan.fields)) if tables else None


def by_property(fields: Iterable[Field]) -> dict[str, dict[ValueType, str]]:
    """For each property, the SQL for its values of each type."""
    by_name = groupby(sorted(fields, key=lambda field: (field.name, str(field.kind))), lambda field: field.name)
    return {name: _by_kind(list(own)) for name, own in by_name}


def _by_kind(fields: list[Field]) -> dict[ValueType, str]:
    """The SQL for one property's values of each type. Empty lists count as its first list type."""
    kinds = {field.kind: field.column for field in fields}
    if is_empty := kinds.pop(EMPTY_LIST, None):
        kind = next((other for other in kinds if other.is_list and not isinstance(other, Vector)), TEXTS)
        kinds[kind] = f"(CASE WHEN {is_empty} THEN [] ELSE {kinds.get(kind, sql.null(kind))} END)"
    return kinds


def _candidates(label: str, constraints: list[Definition]) -> list[list[str]]:
    """The label's unique keys: those whose name ends in `id` first, and then the shortest."""
    keys = [rule.properties for rule in constraints if (rule.entity, rule.on) == ("node", [label]) and rule.is_unique]
    return sorted(keys, key=lambda key: (not key[0].lower().endswith("id"), len(key), len(key[0]), key))


def _identifies(workspace: Workspace, staged: StagedEntities, key: list[str]) -> bool:
    """Whether a unique key names every node. A constraint still allows a missing key, both 1 and '1', and NaN twice."""
    if any(len(staged.properties.get(name, ())) != 1 for name in key):
        return False
    parts = [part for name in key for part in staged.properties[name].items()]
    if any(kind.scalar == "point" or kind == ValueType("float", is_list=True) for kind, _ in parts):
        return False
    unfit = (f"{value} IS NULL OR isnan({value})" if kind == FLOAT else f"{value} IS NULL" for kind, value in parts)
    return not workspace.count(staged.relation.where(sql.some(unfit)))


class MissingEnds(GraphEtlError):
    """Relationships of a type lead to nodes that were not read."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} relationships lead to nodes that cannot be exported. Export as a user who may read every node, "
            "and delete any relationships to graph-etl's own nodes."
        )


class EndNodes:
    """The nodes that relationships can lead to, each under its primary label."""

    def __init__(self, workspace: Workspace, labels: dict[str, LabelTable]) -> None:
        self._workspace, self._labels = workspace, labels
        self._order = cells.by_precedence({name: label.table.key for name, label in labels.items()})

    def count(self) -> int:
        """The number of distinct nodes."""
        return sum(self._workspace.count(self._primary_nodes(name)) for name in self._order)

    def table(self, name: str, staged: StagedEntities) -> ExportTable:
        """A relationship type's table. It has fewer rows than were staged if end nodes are missing."""
        patterns = self._patterns(name, staged)
        starts, ends = sorted({pattern.start for pattern in patterns}), sorted({pattern.end for pattern in patterns})
        source = self._joined(staged, starts, ends)
        columns = [*self._columns(staged, "a", starts), *self._columns(staged, "b", ends), *staged.columns([])]
        # Parallel relationships go by their values, which a restored graph shares.
        values = [*(column.value for column in staged.columns([])), *filter(None, map(_signs, staged.columns([])))]
        ranks = sum(self._labels[label].table.staged.rows for label in ends)
        order = sql.listed([f"a_rank * {ranks} + b_rank", *values])  # One number sorts twice as fast as two.
        named = {label: EndReference(key=self._labels[label].table.key) for label in sorted({*starts, *ends})}
        return ExportTable("relationship", name, staged, source, columns, order, patterns=patterns, ends=named)

    def _patterns(self, name: str, staged: StagedEntities) -> list[Pattern]:
        ((*bounds,),) = self._workspace.rows(f"SELECT min(a), max(a), min(b), max(b) FROM {staged.relation}")
        starts, ends = (
            [candidate for candidate, label in self._labels.items() if label.ids.start <= high and low < label.ids.stop]
            for low, high in (bounds[:2], bounds[2:])
        )
        found = [(starts[0], ends[0], staged.rows)] if len(starts) == len(ends) == 1 else []
        if starts and ends and not found:
            joined = self._joined(staged, starts, ends)
            found = self._workspace.rows(joined.group_by("a_label", "b_label", n="count(*)"))
        if sum(rows for _, _, rows in found) != staged.rows:
            raise MissingEnds(name)
        return [Pattern(start=start, end=end, rows=rows) for start, end, rows in sorted(found)]

    def _joined(self, staged: StagedEntities, starts: list[str], ends: list[str]) -> Relation:
        return staged.relation.join(self._side("a", starts), ["a"]).join(self._side("b", ends), ["b"])

    def _side(self, side: str, labels: list[str]) -> Relation:
        """The nodes for one end. Escaping a key here does it once for a node, not once for each relationship."""
        as_text, selects, first = not self._are_integers(labels), [], 0
        for name in labels:
            identity = self._labels[name].identity
            key = cells.reference(identity) if as_text else identity[0][0]
            columns = {"rank": f"{first} + row_no", "label": sql.constant(name), "key": key}
            columns |= {"escaped": cells.escaped(key)} if as_text else {}
            named = {f"{side}_{column}": value for column, value in columns.items()}
            selects.append(self._primary_nodes(name).select(**{side: "id"}, **named))
            first += self._labels[name].table.staged.rows
        return union(selects)

    def _columns(self, staged: StagedEntities, side: str, labels: list[str]) -> list[ExportColumn]:
        roles: tuple[Role, Role] = ("from", "from_label") if side == "a" else ("to", "to_label")
        key = staged.own(roles[0], INTEGER if self._are_integers(labels) else STRING, f"{side}_key")
        key = key._replace(escaped=f"{side}_escaped")
        return [key] if len(labels) == 1 else [staged.own(roles[1], STRING, f"{side}_label"), key]

    def _are_integers(self, labels: list[str]) -> bool:
        return all([kind for _, kind in self._labels[name].identity] == [INTEGER] for name in labels)

    def _primary_nodes(self, name: str) -> Relation:
        """A label's nodes that have no label of higher precedence, with their `row_no` in its file."""
        label, earlier = self._labels[name], self._order[: self._order.index(name)]
        nodes = label.table.source.with_columns(row_no="rowid")
        return nodes.where(cells.lacks_all("labels", earlier)) if label.has_other_labels else nodes


def _signs(column: ExportColumn) -> str | None:
    """SQL that tells 0.0 from -0.0, which sort as equals."""
    if column.kind == FLOAT:
        return f"signbit({column.value})"
    return f"{column.value}::VARCHAR" if column.kind.scalar in ("float", "point") else None
