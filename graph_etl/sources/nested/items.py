"""Columns that hold a value for each item of a row's lists. They are typed like any other, one item at a time."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.values.convert import Converted
from graph_etl.values.source_types import with_items
from graph_etl.values.spelling import Locate


def as_lists(items: pa.Array, lengths: np.ndarray) -> pa.Array:
    """Cut items into lists of these lengths."""
    return pa.ListArray.from_arrays(pa.array(np.append(0, np.cumsum(lengths)), pa.int32()), items)


def innermost(array: pa.Array, depth: int) -> pa.Array:
    """The items under so many levels of lists."""
    return innermost(pc.list_flatten(array), depth - 1) if depth else array


class Items:
    """The items under `depth` levels of lists, and the way back to their rows. At depth 0 they are the rows."""

    def __init__(self, array: pa.Array, depth: int) -> None:
        self._levels = [innermost(array, level) for level in range(depth)]
        self.values = innermost(array, depth)

    @classmethod
    def absent(cls, rows: int, depth: int) -> Items:
        """The items of a column that so many rows lack."""
        kind = pa.string()
        for _ in range(depth):
            kind = pa.list_(kind)
        return cls(pa.nulls(rows, kind), depth)

    def located(self, locate: Locate) -> Locate:
        """Gives an item's place, from a function that gives a row's."""
        return lambda item: locate(self._rows([item])[0])

    def in_rows(self, converted: Converted) -> Converted:
        """Converted items, in their rows' lists again. A row has the fault of its first faulty item."""
        values, faults = converted
        for lists in reversed(self._levels):
            values = with_items(lists, values)
        faulty = sorted(faults, reverse=True)
        return Converted(values, {row: faults[item] for item, row in zip(faulty, self._rows(faulty), strict=True)})

    def mapped(self, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
        """The rows, with a function applied to their items."""
        return self.in_rows(Converted(change(self.values), {})).values

    def _rows(self, items: list[int]) -> list[int]:
        for lists in reversed(self._levels if items else []):
            items = pc.list_parent_indices(lists).take(items).to_pylist()
        return items
