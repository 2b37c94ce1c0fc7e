"""Finds the coordinates in nested data: GeoJSON's points, and a latitude beside a longitude."""

from collections.abc import Iterator
from itertools import product

from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.shapes import Level
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace

_PAIRS = set(product(("lat", "latitude"), ("lon", "lng", "long", "longitude")))


def declare_points(workspace: Workspace, found: FoundSource, level: Level, items: StagedSource) -> None:
    """Put a point in place of a level's coordinates, if all are on the earth. `items` has them side by side."""
    for name, latitude, longitude, replaced in list(_points(workspace, level, items)):
        if name.casefold() not in map(str.casefold, (*items.kinds, *level.columns)):
            point = {"type": "point", "latitude": latitude, "longitude": longitude}
            found.item.content.setdefault("columns", {})[name] = point
            level.columns.insert(level.columns.index(replaced[0]), name)
            level.columns = [column for column in level.columns if column not in replaced]


def _points(workspace: Workspace, level: Level, items: StagedSource) -> Iterator[tuple[str, str, str, list[str]]]:
    """Yield a point's name, its latitude and longitude, and the columns that it makes needless."""

    def holds(condition: str) -> bool:
        return bool(workspace.value(f"SELECT bool_and(coalesce({condition}, false)) FROM {items.rows}"))

    def on_earth(latitude: str, longitude: str) -> str:
        return f"abs({latitude}) <= 90 AND abs({longitude}) <= 180"

    numbers = [
        name for name in level.columns if name in items.filled and items.kinds[name].scalar in ("integer", "float")
    ]
    for name in numbers:
        (start, dot, key), value = name.rpartition("."), items.column(name)
        if items.kinds[name].is_list:
            if key == "coordinates" and (kind := f"{start}{dot}type") in level.columns:
                is_point = f"{items.column(kind)}::VARCHAR = 'Point' AND {on_earth(f'{value}[2]', f'{value}[1]')}"
                if holds(f"({value} IS NULL AND {items.column(kind)} IS NULL) OR ({is_point})"):
                    has_height = not holds(f"{value} IS NULL OR len({value}) = 2")
                    point = "location" if start == "geometry" else f"{start}{dot}point"
                    yield point, f"{name}.1", f"{name}.0", [kind] if has_height else [kind, name]
            continue
        for other in (other for other in numbers if not items.kinds[other].is_list):
            beside, _, other_key = other.rpartition(".")
            is_pair = beside == start and (key.lower(), other_key.lower()) in _PAIRS
            if is_pair and holds(
                f"coalesce({value}, {(second := items.column(other))}) IS NULL OR {on_earth(value, second)}"
            ):
                yield f"{start}{dot}point", name, other, [name, other]
