"""Builds the table of a label, and that of a relationship type, whose rows name their ends by label and key."""

from dataclasses import dataclass

from graph_etl.archive import cells
from graph_etl.archive.manifest import End, Pattern, Role
from graph_etl.archive.tables import Cell, Sheet, Staged, by_precedence, lacks_all
from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.graph.names import OURS
from graph_etl.graph.scan import TEXTS
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import FLOAT, INTEGER, STRING, ValueType

_LABELS = f"list_sort(list_filter(labels, lambda name: NOT starts_with(name, '{OURS}')))"


@dataclass
class Label:
    """A label's nodes in the order of their file. `identity` is their key, or their id."""

    sheet: Sheet
    identity: list[tuple[str, ValueType]]
    has_other_labels: bool
    ids: range

    @classmethod
    def of(cls, workspace: Workspace, name: str, staged: Staged, constraints: list[Definition]) -> "Label":
        """Find the key, and sort by it."""
        key = next((each for each in _candidates(name, constraints) if _identifies(workspace, staged, each)), [])
        identity = [(value, kind) for each in key for kind, value in staged.properties[each].items()]
        # Text sorts temporals of different zones or precisions wrongly, but breaks every tie.
        order = dict.fromkeys(each for value, kind in identity for each in (sql.ordered(value, kind), value))
        table = workspace.table("nodes", f"FROM {staged.relation} ORDER BY {sql.listed(order) or 'id'}")
        for each in staged.tables:
            workspace.drop(each)
        ((low, high),) = workspace.rows(f"SELECT min(id), max(id) FROM {table}")
        has_others = bool(workspace.count(table.where(f"len({_LABELS}) > 1").limit(1)))
        columns = staged.cells(key) if key else [staged.own("id", INTEGER, "id"), *staged.cells(key)]
        if has_others:
            columns.append(staged.own("labels", TEXTS, f"coalesce({_LABELS}, [{sql.constant(name)}])"))
        # Without ORDER BY, DuckDB may write a large table's rows out of order.
        sheet = Sheet("node", name, staged, table, columns, "rowid", key=key)
        return cls(sheet, identity or [("id", INTEGER)], has_others, range(low, high + 1))


def _candidates(label: str, constraints: list[Definition]) -> list[list[str]]:
    """The label's unique properties: those that sound like an id first, then the fewest."""
    keys = [c.properties for c in constraints if (c.entity, c.on) == ("node", [label]) and c.is_unique]
    return sorted(keys, key=lambda key: (not key[0].lower().endswith("id"), len(key), len(key[0]), key))


def _identifies(workspace: Workspace, staged: Staged, key: list[str]) -> bool:
    """A constraint still allows nodes without the key, both 1 and '1', and NaN twice."""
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


class Ends:
    """Every node that was read, once, under the label where it is at home."""

    def __init__(self, workspace: Workspace, labels: dict[str, Label]) -> None:
        self._workspace, self._labels = workspace, labels
        self._order = by_precedence({name: label.sheet.key for name, label in labels.items()})

    def count(self) -> int:
        """How many there are."""
        return sum(self._workspace.count(self._at_home(name)) for name in self._order)

    def sheet(self, name: str, staged: Staged) -> Sheet:
        """The file. It comes out with fewer rows than were staged if ends are missing."""
        patterns = self._patterns(name, staged)
        starts, ends = sorted({each.start for each in patterns}), sorted({each.end for each in patterns})
        source = self._joined(staged, starts, ends)
        columns = [*self._cells(staged, "a", starts), *self._cells(staged, "b", ends), *staged.cells([])]
        # Parallel relationships go by their values, which a restored graph shares.
        values = [*(cell.value for cell in staged.cells([])), *filter(None, map(_signs, staged.cells([])))]
        ranks = sum(self._labels[label].sheet.staged.rows for label in ends)
        order = sql.listed([f"a_rank * {ranks} + b_rank", *values])  # One number sorts twice as fast as two.
        named = {label: End(key=self._labels[label].sheet.key) for label in sorted({*starts, *ends})}
        return Sheet("relationship", name, staged, source, columns, order, patterns=patterns, ends=named)

    def _patterns(self, name: str, staged: Staged) -> list[Pattern]:
        ((*bounds,),) = self._workspace.rows(f"SELECT min(a), max(a), min(b), max(b) FROM {staged.relation}")
        starts, ends = (
            [each for each, label in self._labels.items() if label.ids.start <= high and low < label.ids.stop]
            for low, high in (bounds[:2], bounds[2:])
        )
        found = [(starts[0], ends[0], staged.rows)] if len(starts) == len(ends) == 1 else []
        if starts and ends and not found:
            joined = self._joined(staged, starts, ends)
            found = self._workspace.rows(joined.group_by("a_label", "b_label", n="count(*)"))
        if sum(rows for _, _, rows in found) != staged.rows:
            raise MissingEnds(name)
        return [Pattern(start=start, end=end, rows=rows) for start, end, rows in sorted(found)]

    def _joined(self, staged: Staged, starts: list[str], ends: list[str]) -> Relation:
        return staged.relation.join(self._side("a", starts), ["a"]).join(self._side("b", ends), ["b"])

    def _side(self, side: str, labels: list[str]) -> Relation:
        """A relation of ends. Escaping a key here does it once for a node, not once for each of its relationships."""
        as_text, selects, first = not self._are_integers(labels), [], 0
        for name in labels:
            identity = self._labels[name].identity
            key = cells.reference(identity) if as_text else identity[0][0]
            columns = {"rank": f"{first} + row_no", "label": sql.constant(name), "key": key}
            columns |= {"escaped": cells.escaped(key)} if as_text else {}
            named = {f"{side}_{column}": value for column, value in columns.items()}
            selects.append(self._at_home(name).select(**{side: "id"}, **named))
            first += self._labels[name].sheet.staged.rows
        return union(selects)

    def _cells(self, staged: Staged, side: str, labels: list[str]) -> list[Cell]:
        roles: tuple[Role, Role] = ("from", "from_label") if side == "a" else ("to", "to_label")
        key = staged.own(roles[0], INTEGER if self._are_integers(labels) else STRING, f"{side}_key")
        key = key._replace(escaped=f"{side}_escaped")
        return [key] if len(labels) == 1 else [staged.own(roles[1], STRING, f"{side}_label"), key]

    def _are_integers(self, labels: list[str]) -> bool:
        return all([kind for _, kind in self._labels[name].identity] == [INTEGER] for name in labels)

    def _at_home(self, name: str) -> Relation:
        """A label's nodes that have no label of higher precedence, with their `row_no` in its file."""
        label, earlier = self._labels[name], self._order[: self._order.index(name)]
        nodes = label.sheet.source.with_columns(row_no="rowid")
        return nodes.where(lacks_all("labels", earlier)) if label.has_other_labels else nodes


def _signs(cell: Cell) -> str | None:
    """SQL that tells 0.0 from -0.0, which sort as equals."""
    if cell.kind == FLOAT:
        return f"signbit({cell.value})"
    return f"{cell.value}::VARCHAR" if cell.kind.scalar in ("float", "point") else None
