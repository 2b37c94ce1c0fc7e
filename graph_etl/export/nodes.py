"""A label's file, and the names by which relationships know its nodes."""

from collections.abc import Iterable
from dataclasses import dataclass

from graph_etl.export import cells
from graph_etl.export.sheets import Sheet, Staged
from graph_etl.graph.catalog import Definition
from graph_etl.graph.names import OURS
from graph_etl.graph.scan import TEXTS
from graph_etl.graph.values import FLOAT, INTEGER, Kind
from graph_etl.load import sql
from graph_etl.load.workspace import Workspace

_LABELS = f"list_sort(list_filter(labels, lambda name: NOT starts_with(name, '{OURS}')))"


@dataclass
class Label:
    """A label's nodes in the order of their file. `identity` is their key, or their id."""

    sheet: Sheet
    identity: list[tuple[str, Kind]]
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
        has_others = bool(workspace.rows(f"SELECT 1 FROM {table} WHERE len({_LABELS}) > 1 LIMIT 1"))
        columns = [
            *[staged.own("id", INTEGER, "id")] * (not key),
            *staged.cells(key),
            *[staged.own("labels", TEXTS, f"coalesce({_LABELS}, [{sql.constant(name)}])")] * has_others,
        ]
        # Without ORDER BY, DuckDB may write a large table's rows out of order.
        sheet = Sheet("node", name, staged, table, columns, "rowid", key=key)
        return cls(sheet, identity or [("id", INTEGER)], has_others, range(low, high + 1))

    def at_home(self, earlier: list[str]) -> str:
        """A relation of the nodes that have none of the labels that come before this one."""
        return self.sheet.source + f" WHERE {lacks_all('labels', earlier)}" * self.has_other_labels

    def reference(self, *, as_text: bool) -> str:
        """SQL for how relationships name a node."""
        return cells.reference(self.identity) if as_text else self.identity[0][0]


def by_precedence(keys: dict[str, list[str]]) -> list[str]:
    """Labels with a key first. A node with several is at home under the first: named by it, and restored from it."""
    return sorted(keys, key=lambda label: (not keys[label], label))


def lacks_all(labels: str, names: Iterable[str]) -> str:
    """SQL for whether a list of labels, which may be null, has none of these."""
    return f"NOT coalesce(list_has_any({labels}, {sql.constant(list(names))}::VARCHAR[]), false)"


def _candidates(label: str, constraints: list[Definition]) -> list[list[str]]:
    """The label's unique properties: those that sound like an id first, then the fewest."""
    keys = [c.properties for c in constraints if (c.entity, c.on) == ("node", [label]) and c.is_unique]
    return sorted(keys, key=lambda key: (not key[0].lower().endswith("id"), len(key), len(key[0]), key))


def _identifies(workspace: Workspace, staged: Staged, key: list[str]) -> bool:
    """A constraint still allows nodes without the key, both 1 and '1', and NaN twice."""
    if any(len(staged.properties.get(name, ())) != 1 for name in key):
        return False
    parts = [part for name in key for part in staged.properties[name].items()]
    if any(kind.scalar == "point" or kind == Kind("float", is_list=True) for kind, _ in parts):
        return False
    unfit = (f"{value} IS NULL" + f" OR isnan({value})" * (kind == FLOAT) for kind, value in parts)
    return not workspace.count(f"{staged.relation} WHERE {sql.some(unfit)}")
