"""Gives a batch a column for each path that the model names. A dotted name is a path unless a column has that name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from graph_etl.errors import nearest
from graph_etl.model.faults import Fault, ModelError
from graph_etl.model.nesting import POSITION, item_column, order_column
from graph_etl.sources.headers import match_columns, split_path
from graph_etl.sources.nested.items import as_lists
from graph_etl.sources.nested.values import Containers, Shape, containers
from graph_etl.sources.reader import Request, Rows
from graph_etl.sources.records import from_columns
from graph_etl.values.convert import short_repr

_OPTIONAL_HINT = "If every row may lack it, give the column `required: false`."


@dataclass(eq=False)
class _Step:
    """The values at one path. After `lengths` of lists there is one for each item, and else one for each row."""

    path: str
    values: Any  # An Arrow array, or a list of Python objects.
    lengths: tuple[np.ndarray, ...] = ()
    faults: dict[int, str] = field(default_factory=dict)  # By row, where the way here led through the wrong shape.
    is_found: bool = True
    obstacle: str = ""  # Why the path is not found, if there were values to look into.
    is_certain: bool = False  # Whether a schema shows the obstacle, so that no other row can have the path.
    nulls: Sequence[str] = ()  # The source's words for a missing value.
    _next: dict[str, _Step] = field(default_factory=dict)

    @cached_property
    def inside(self) -> Containers:
        return containers(self.values)

    @cached_property
    def items(self) -> _Step:
        lengths, items = self.inside.items()
        step = replace(self._through(self.path, items, "list"), lengths=(*self.lengths, lengths))
        return step if self.inside.has("list") else self._lacking(step, f"{self.path} is not a list.")

    @property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        rows = np.arange(len(self.lengths[0] if self.lengths else self.values))
        for lengths in self.lengths:
            rows = np.repeat(rows, lengths)
        return rows

    def follow(self, path: str | None) -> _Step:
        """The values at a path from here. A key may hold dots, and the longest one that fits is taken."""
        if path is None:
            return self
        first, dot, rest = path.partition(".")
        key, further = split_path(self.inside.keys, path) or (first, rest if dot else None)
        if key not in self._next:
            self._next[key] = self._step(key)
        return self._next[key].follow(further)

    def _step(self, key: str) -> _Step:
        inside, path = self.inside, f"{self.path}.{key}"
        if key in inside.keys:
            return self._through(path, inside.field(key), "object")
        shapes: tuple[Shape, ...] = ("object", "list") if POSITION.fullmatch(key) else ("object",)
        if "list" in shapes and inside.has("list"):
            return self._through(path, inside.item(int(key)), *shapes)
        if inside.has("object"):
            obstacle = nearest(path, [f"{self.path}.{other}" for other in inside.keys]) or f"{self.path} is empty."
        elif inside.has("list"):
            obstacle = f"{self.path} is a list: add it to `explode`, or pick one item, as in {self.path}.0.{key}."
        else:
            obstacle = f"{self.path} holds no object."
        return self._lacking(self._through(path, pa.nulls(len(self.values)), *shapes), obstacle)

    def _through(self, path: str, values: Any, *shapes: Shape) -> _Step:
        misfits, wanted = self.inside.misfits(*shapes), {"object": "an object", "list": "a list"}[shapes[-1]]
        rows = self.rows if misfits else ()
        faults = {
            int(rows[position]): f"cannot be read, since {self.path} is {short_repr(value)} and not {wanted}."
            for position, value in misfits.items()
            if str(value).strip() not in self.nulls
        }
        return replace(self, path=path, values=values, faults=faults | self.faults, _next={})

    def _lacking(self, step: _Step, obstacle: str) -> _Step:
        """Nulls alone say nothing about whether a path is right."""
        is_shown = self.inside.is_declared or self.inside.has("object") or self.inside.has("list")
        if self.obstacle or not (is_shown or self.inside.misfits()):
            return replace(step, is_found=False)
        return replace(step, is_found=False, obstacle=obstacle, is_certain=self.inside.is_declared)


class PathReader:
    """Extracts the paths from each batch of one read, and remembers which of them the batches had."""

    def __init__(self, request: Request, *, has_header: bool) -> None:
        self._request, self._has_header = request, has_header
        self._dotted = [name for name in request.columns if "." in name]
        self._columns: set[str] = set()  # The dotted names that are a column's, in any batch.
        self.extracted: set[str] = set()  # The paths and hidden columns that any batch got.
        self._found: set[str] = set()
        self._obstacles: dict[str, str] = {}
        self.unread: dict[str, None] = {}  # Nested columns that the model needs only parts of, or none.

    @property
    def lists(self) -> dict[str, tuple[str, ...]]:
        """For each path and each hidden column, the exploded lists that it lies in. Final after the last batch."""
        nesting, paths = self._request.nesting, [name for name in self._dotted if name not in self._columns]
        lists = {name: nesting.lists.get(name, ()) if name in self.extracted else () for name in paths}
        for around in list(lists.values()):
            for depth, outer in enumerate(around, 1):
                lists |= dict.fromkeys(self._hidden_columns(outer), around[:depth])
        return lists

    def with_paths(self, rows: Rows) -> Rows:
        """A batch with the paths as further columns, and without the nested columns that are not needed whole."""
        if not self._dotted:
            return rows
        header = rows.table.column_names
        self._columns.update(match_columns(header, self._dotted))
        steps = dict(self._steps(rows))
        self._note(steps, rows.origin)
        is_nested = {name: name in rows.nested or pa.types.is_nested(rows.table[name].type) for name in header}
        whole = match_columns(header, set(self._request.columns) - self._request.nesting.only_exploded).values()
        unread = [name for name in header if steps and is_nested[name] and name not in whole]
        unread = [] if self._request.needs_all else unread
        self.unread |= dict.fromkeys(unread)
        kept = {name: _Step(name, values) for name, values in rows.nested.items() if name not in unread}
        kept |= {name: step for name, step in steps.items() if name not in self._request.nesting.only_exploded}
        arrays = {name: rows.table[name] for name in header if name not in unread}
        types = {name: kind for name, kind in rows.types.items() if name not in unread}
        for name, step in kept.items():
            arrays[name], types[name] = self._column(name, step, rows)
        depths = {name: len(step.lengths) for name, step in steps.items()}
        faults = {name: step.faults for name, step in steps.items() if step.faults}
        return replace(rows, table=pa.table(arrays), types=types, nested={}, depths=depths, path_faults=faults)

    def faults(self, *, is_whole: bool) -> list[Fault]:
        """The model's mistakes in naming paths. Only a whole read shows that no row has a path."""
        paths = self.extracted - self._columns
        misplaced = dict.fromkeys(fault for name, fault in self._request.nesting.faults if name in paths)
        lacking = {name: f"{cause} {_OPTIONAL_HINT}" for name, cause in self._obstacles.items() if name in paths}
        lacking = {name: cause for name, cause in lacking.items() if is_whole and name not in self._found}
        return [*misplaced, *self._missing(lacking, self._request.name)]

    def _steps(self, rows: Rows) -> Iterator[tuple[str, _Step]]:
        header, tops = rows.table.column_names, dict[str, _Step]()
        for name in (name for name in self._dotted if name not in self._columns):
            around = self._request.nesting.lists.get(name, ())
            first, *others = *around, name
            if not (start := split_path(header, first)):
                continue
            top, rest = start
            if top not in tops:
                values = rows.nested[top] if top in rows.nested else rows.table[top].combine_chunks()
                tops[top] = _Step(top, values, nulls=self._request.source.nulls)
            step = tops[top].follow(rest)
            for outer, inner in zip(around, others, strict=True):
                order, *whole = self._hidden_columns(outer)
                yield order, _Step(order, pa.arange(0, len(step.items.values)), step.items.lengths)
                yield from ((column, replace(step.items, faults={})) for column in whole)
                step = step.items.follow(inner[len(outer) + 1 :])
            yield name, step

    def _hidden_columns(self, path: str) -> list[str]:
        needs_items = self._request.needs_all or path not in self._request.nesting.only_exploded
        return [order_column(path), *([item_column(path)] if needs_items else [])]

    def _note(self, steps: dict[str, _Step], origin: str) -> None:
        self.extracted.update(steps)
        self._found.update(name for name, step in steps.items() if step.is_found)
        self._obstacles = {name: step.obstacle for name, step in steps.items() if step.obstacle} | self._obstacles
        certain = {name: step.obstacle for name, step in steps.items() if step.is_certain and self._has_header}
        if faults := self._missing(certain, origin):
            raise ModelError(self._request.locator, faults)

    def _missing(self, causes: dict[str, str], origin: str) -> list[Fault]:
        optional = self._request.source.optional_columns
        return [
            Fault(place, f"{origin} has no column {name!r}. {causes[name]}")
            for place, name in self._request.column_uses
            if name in causes and name not in optional
        ]

    def _column(self, name: str, step: _Step, rows: Rows) -> tuple[pa.Array, str]:
        lines: Sequence[int] = rows.lines.take(step.rows) if step.lengths else rows.lines
        column = from_columns(self._request.source, rows.origin, [name], [step.values], lines)
        array = column.table[0].combine_chunks()
        for lengths in reversed(step.lengths):
            array = as_lists(array, lengths)
        return array, column.types[name]
