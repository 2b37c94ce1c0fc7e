"""What is wrong with a model, and where."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from graph_etl.errors import UsageError

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Fault:
    """One mistake, at a path of keys in the model."""

    place: Place
    cause: str


@dataclass(frozen=True)
class Locator:
    """Finds the line of a place in a model file."""

    file: str
    lines: Mapping[Place, int] = field(default_factory=dict)

    def line(self, place: Place) -> int:
        """The line of a place, or of the nearest key above it."""
        return next((self.lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in self.lines), 1)

    def describe(self, fault: Fault) -> str:
        """The fault as one line: file, line, keys and cause."""
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in fault.place)
        where = f"{self.file}:{self.line(fault.place)}" if self.lines else self.file
        return f"{where} {keys[1:]}: {fault.cause}" if keys else f"{where}: {fault.cause}"


class ModelError(UsageError):
    """All the faults of a model, in the order of its lines."""

    def __init__(self, locator: Locator, faults: Iterable[Fault]) -> None:
        self.faults = sorted(dict.fromkeys(faults), key=lambda fault: locator.line(fault.place))
        super().__init__("\n".join(map(locator.describe, self.faults)))
