"""A label or type as the columns and rows of its file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from graph_etl.archive import cells
from graph_etl.archive.manifest import Column, End, Entity, Pattern, Role
from graph_etl.graph.entities import Field
from graph_etl.graph.scan import EMPTY_LIST, TEXTS, Scan
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import STRING, ValueType


class Cell(NamedTuple):
    """A column, and SQL for its values: staged, or as text if it has several types.

    `escaped` is SQL for its text with formulas escaped, where that is at hand already.
    """

    column: Column
    value: str
    escaped: str | None = None

    @property
    def kind(self) -> ValueType:
        """The kind of what `value` gives."""
        return self.column.kinds[0] if len(self.column.types) == 1 else STRING


@dataclass
class Staged:
    """What was read of a label or type: a relation, and for each property the SQL of each of its kinds."""

    relation: Relation
    tables: list[Relation]
    rows: int
    row_bytes: int
    properties: dict[str, dict[ValueType, str]]

    def own(self, role: Role, kind: ValueType, value: str, of: str | None = None) -> Cell:
        """A column of ours, whose name clashes with no property."""
        name, taken = f"_{role}" if of is None else f"_type_{of}", {each.casefold() for each in self.properties}
        while name.casefold() in taken:
            name = f"_{name}"
        return Cell(Column(name=name, role=role, types=[str(kind)], of=of), value)

    def cells(self, first: list[str]) -> list[Cell]:
        """The properties: these first, and the others by name."""
        return [cell for name in dict.fromkeys([*first, *sorted(self.properties)]) for cell in self._cells(name)]

    def _cells(self, name: str) -> Iterator[Cell]:
        kinds = self.properties[name]
        column = Column(name=name, types=list(map(str, kinds)))
        if len(kinds) == 1:
            yield Cell(column, *kinds.values())
            return
        yield Cell(column, f"coalesce({sql.listed(cells.text(value, kind) for kind, value in kinds.items())})")
        cases = " ".join(f"WHEN {value} IS NOT NULL THEN '{kind}'" for kind, value in kinds.items())
        yield self.own("type", STRING, f"CASE {cases} END", of=name)


@dataclass
class Sheet:
    """The content of one file: `cells` over the relation `source`, sorted by `order`."""

    kind: Entity
    name: str
    staged: Staged
    source: Relation
    cells: list[Cell]
    order: str
    key: list[str] = field(default_factory=list)
    patterns: list[Pattern] = field(default_factory=list)
    ends: dict[str, End] = field(default_factory=dict)

    def query(self, values: list[str]) -> str:
        """SQL for the rows, with these expressions as columns."""
        columns = sql.listed(f"{value} AS c{n}" for n, value in enumerate(values))
        return f"SELECT {columns} FROM {self.source} ORDER BY {self.order}"


def stage(workspace: Workspace, scan: Scan, advance: Callable[[int], None]) -> Staged | None:
    """Read it all, unless there is nothing."""
    rows = size = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows, size
        for batch in scan:
            rows, size = rows + len(batch), size + batch.nbytes
            advance(len(batch))
            yield batch

    tables = [workspace.store("read", batches) for _, batches in groupby(counted(), lambda batch: batch.num_columns)]
    return Staged(union(tables), tables, rows, size // rows, by_property(scan.fields)) if tables else None


def by_property(fields: Iterable[Field]) -> dict[str, dict[ValueType, str]]:
    """For each property, the SQL of each of its kinds."""
    by_name = groupby(sorted(fields, key=lambda each: (each.name, str(each.kind))), lambda each: each.name)
    return {name: _by_kind(list(own)) for name, own in by_name}


def _by_kind(fields: list[Field]) -> dict[ValueType, str]:
    """Empty lists join the property's first kind of list."""
    kinds = {each.kind: each.column for each in fields}
    if is_empty := kinds.pop(EMPTY_LIST, None):
        kind = next((each for each in kinds if each.is_list), TEXTS)
        kinds[kind] = f"(CASE WHEN {is_empty} THEN [] ELSE {kinds.get(kind, sql.null(kind))} END)"
    return kinds


def by_precedence(keys: dict[str, list[str]]) -> list[str]:
    """Labels with a key first. A node with several is at home under the first: named by it, and restored from it."""
    return sorted(keys, key=lambda label: (not keys[label], label))


def lacks_all(labels: str, names: Iterable[str]) -> str:
    """SQL for whether a list of labels, which may be null, has none of these."""
    return f"NOT coalesce(list_has_any({labels}, {sql.constant(list(names))}::VARCHAR[]), false)"
