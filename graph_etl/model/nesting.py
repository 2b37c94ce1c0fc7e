"""What a model says of the lists in a source's nested data: which names read their items."""

import re
from collections.abc import Mapping as Lookup
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from graph_etl.model.faults import Fault, Place
from graph_etl.model.mappings import Mapping
from graph_etl.model.sources import Source

POSITION = re.compile(r"-?[0-9]{1,9}")  # A step of a path that picks one item of a list.


def order_column(path: str) -> str:
    """The hidden column that numbers the items of an exploded list of objects."""
    return f"{path}[order]"


def item_column(path: str) -> str:
    """The hidden column with the whole items of an exploded list of objects."""
    return f"{path}[item]"


@dataclass(frozen=True)
class Nesting:
    """Only the source shows whether a dotted name is a path or a column. All of this holds for those that are paths."""

    lists: Lookup[str, tuple[str, ...]] = field(default_factory=dict)  # The exploded lists around a path, outer first.
    only_exploded: frozenset[str] = frozenset()  # Those of the lists that nothing but `explode` names.
    faults: Sequence[tuple[str, Fault]] = ()  # Each place that names a path without exploding its lists.

    @classmethod
    def of(cls, source: Source, place: Place, mappings: Sequence[tuple[Place, Mapping]]) -> Self:
        """The nesting of a source that is declared at a place, and that these mappings read."""
        uses = [
            ((*start, key), name, mapping.explode)
            for start, mapping in mappings
            for key, names in mapping.named_columns().items()
            for name in names
        ]
        slices = (("partition", source.partition), ("cursor", source.cursor))
        uses += [((*place, key), setting.column, ()) for key, setting in slices if setting and setting.column]
        points = {name: (str(of.latitude), str(of.longitude)) for name, of in source.columns.items() if of.latitude}
        paths = [(at, path, explode) for at, name, explode in uses for path in points.get(name, (name,))]
        declared = [path for name in source.columns for path in points.get(name, (name,))]
        exploded = sorted({path for _, mapping in mappings for path in mapping.explode}, key=len)
        read_as_items = {(path, outer) for _, path, explode in paths for outer in explode}
        lists = {
            path: around
            for path in (*declared, *(path for _, path, _ in paths))
            if (around := tuple(outer for outer in exploded if _reads_items(path, outer, read_as_items)))
        }
        faults = [
            (path, Fault(at, _unexploded(path, lists[path])))
            for at, path, explode in paths
            if not set(lists.get(path, ())) <= set(explode)
        ]
        faults += [
            (path, Fault((*place, "columns", name), "`latitude` and `longitude` must lie in the same list."))
            for name, pair in points.items()
            for path in pair
            if lists.get(pair[0]) != lists.get(pair[1])
        ]
        whole = {*declared, *(name for at, name, _ in uses if at[-1] != "explode")}
        return cls(lists, frozenset(outer for around in lists.values() for outer in around) - whole, faults)


def _reads_items(path: str, outer: str, read_as_items: set[tuple[str, str]]) -> bool:
    """A position, as in `lines.0.sku`, picks from the list itself, unless the path's own mapping explodes the list."""
    if not path.startswith(f"{outer}."):
        return False
    return (path, outer) in read_as_items or not POSITION.fullmatch(path[len(outer) + 1 :].partition(".")[0])


def _unexploded(path: str, lists: tuple[str, ...]) -> str:
    wanted = lists[0] if len(lists) == 1 else f"[{', '.join(lists)}]"
    return f"{path} has a value for each item of {lists[-1]}, so only a mapping with `explode: {wanted}` can use it."
