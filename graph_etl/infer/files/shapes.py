"""Finds the paths in a file's nested columns, and the lists of objects among them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import STRING

MOST_KEYS = 200  # An object with more is keyed by data.
MOST_STEPS = 6
# A shape is a dict of shapes, a list of one shape, or a word, as DuckDB's `json_structure` gives it.
_NULL, _PLAIN, _MIXED = "NULL", "PLAIN", "JSON"


@dataclass
class Level:
    """A file's rows, or the items of one of its lists of objects: their columns and paths, and the lists below."""

    explode: tuple[str, ...] = ()
    columns: list[str] = field(default_factory=list)
    lists: dict[str, Level] = field(default_factory=dict)

    def levels(self) -> Iterator[Level]:
        """This level and all below it."""
        yield self
        for level in self.lists.values():
            yield from level.levels()


def find_paths(workspace: Workspace, staged: StagedSource) -> Level | None:
    """The top level of a JSON or Parquet source, or None if no column has objects that paths can read."""
    if staged.settings.kind in ("csv", "excel"):
        return None
    top = Level()
    for name, kind in staged.kinds.items():
        is_hidden = any(other.casefold().startswith(f"{name.casefold()}.") for other in staged.kinds)
        _add(top, name, _shape(workspace, staged, name) if kind == STRING and not is_hidden else _PLAIN, MOST_STEPS)
    return top if top.lists or top.columns != list(staged.kinds) else None


def _shape(workspace: Workspace, staged: StagedSource, name: str) -> Any:
    column = staged.column(name)
    rows = staged.rows.where(f"{column} IS NOT NULL")
    if workspace.count(rows.where(f"NOT (prefix({column}, '{{') OR prefix({column}, '['))").limit(1)):
        return _PLAIN
    shape: Any = _NULL
    each = f"CASE WHEN json_valid({column}) THEN json_structure({column})::VARCHAR ELSE '\"{_MIXED}\"' END"
    for batch in workspace.batches(f"SELECT {each} AS shape FROM {rows} GROUP BY shape ORDER BY min(row)"):
        for text in batch[0].to_pylist():
            if (shape := _merged(shape, json.loads(text), 2 * MOST_STEPS)) == _MIXED:
                return shape
    return shape


def _merged(known: Any, new: Any, depth: int) -> Any:
    """One shape that fits the values of two."""
    if new == _NULL:
        return known
    if isinstance(new, dict) and depth and (known == _NULL or isinstance(known, dict)):
        fields = {} if known == _NULL else known
        for key, shape in new.items():
            fields[key] = _merged(fields.get(key, _NULL), shape, depth - 1)
        return fields if len(fields) <= MOST_KEYS else _MIXED
    if isinstance(new, list) and depth and (known == _NULL or isinstance(known, list)):
        return [_merged(_NULL if known == _NULL else known[0], new[0], depth - 1)]
    return _PLAIN if isinstance(new, str) and new != _MIXED and known in (_NULL, _PLAIN) else _MIXED


def _add(level: Level, path: str, shape: Any, steps: int) -> None:
    """Add the paths into a value, or else the value itself. A list of objects stays a column until it is exploded."""
    if steps and _has_fields(shape):
        for key, inner in shape.items():
            _add(level, f"{path}.{key}", inner, steps - 1)
        return
    level.columns.append(path)
    if steps and isinstance(shape, list) and _has_fields(shape[0]):
        level.lists[path] = Level((*level.explode, path))
        _add(level.lists[path], path, shape[0], steps)


def _has_fields(shape: Any) -> bool:
    """Whether a shape is an object whose keys are names that paths tell apart. A line or an area stays whole."""
    if not isinstance(shape, dict) or not shape:
        return False
    if "type" in shape and (shape.get("coordinates", [_PLAIN]) != [_PLAIN] or "geometries" in shape):
        return False
    starts = {key[: dot.start()] for key in shape for dot in re.finditer(r"\.", key)}
    are_data = all(re.fullmatch(r"[\d\W]+", key) for key in shape)
    return not are_data and starts.isdisjoint(shape) and all(key.strip() and key.isprintable() for key in shape)
