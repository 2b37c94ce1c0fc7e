"""A relationship type's file, whose rows name their ends by label and key."""

from graph_etl.errors import GraphEtlError
from graph_etl.export import cells
from graph_etl.export.manifest import End, Pattern, Role
from graph_etl.export.nodes import Label, by_precedence
from graph_etl.export.sheets import Cell, Sheet, Staged
from graph_etl.graph.values import FLOAT, INTEGER, STRING
from graph_etl.load import sql
from graph_etl.load.workspace import Workspace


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
            found = self._workspace.rows(
                f"SELECT a_label, b_label, count(*) FROM {self._joined(staged, starts, ends)} GROUP BY ALL"
            )
        if sum(rows for _, _, rows in found) != staged.rows:
            raise MissingEnds(name)
        return [Pattern(start=start, end=end, rows=rows) for start, end, rows in sorted(found)]

    def _joined(self, staged: Staged, starts: list[str], ends: list[str]) -> str:
        return f"{staged.relation} JOIN {self._side('a', starts)} USING (a) JOIN {self._side('b', ends)} USING (b)"

    def _side(self, side: str, labels: list[str]) -> str:
        """A relation of ends. Escaping a key here does it once for a node, not once for each of its relationships."""
        as_text, selects, first = not self._are_integers(labels), [], 0
        for name in labels:
            key = self._labels[name].reference(as_text=as_text)
            columns = {"rank": f"{first} + rowid", "label": sql.constant(name), "key": key}
            columns |= {"escaped": cells.escaped(key)} if as_text else {}
            named = sql.listed(f"{value} AS {side}_{column}" for column, value in columns.items())
            selects.append(f"SELECT id AS {side}, {named} FROM {self._at_home(name)}")
            first += self._labels[name].sheet.staged.rows
        return f"({' UNION ALL '.join(selects)})"

    def _cells(self, staged: Staged, side: str, labels: list[str]) -> list[Cell]:
        roles: tuple[Role, Role] = ("from", "from_label") if side == "a" else ("to", "to_label")
        key = staged.own(roles[0], INTEGER if self._are_integers(labels) else STRING, f"{side}_key")
        key = key._replace(escaped=f"{side}_escaped")
        return [key] if len(labels) == 1 else [staged.own(roles[1], STRING, f"{side}_label"), key]

    def _are_integers(self, labels: list[str]) -> bool:
        return all([kind for _, kind in self._labels[name].identity] == [INTEGER] for name in labels)

    def _at_home(self, name: str) -> str:
        return self._labels[name].at_home(self._order[: self._order.index(name)])


def _signs(cell: Cell) -> str | None:
    """SQL that tells 0.0 from -0.0, which sort as equals."""
    if cell.kind == FLOAT:
        return f"signbit({cell.value})"
    return f"{cell.value}::VARCHAR" if cell.kind.scalar in ("float", "point") else None
