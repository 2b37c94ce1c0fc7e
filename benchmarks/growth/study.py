"""What the growth cases share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from benchmarks.arena import Arena
from benchmarks.contestants import PRODUCT
from benchmarks.dataset import Dataset
from benchmarks.process import Timing
from benchmarks.race import perform


@dataclass(frozen=True)
class Finding:
    """A measured value, the figures behind it, and the most that it may be."""

    measure: str
    figures: str
    value: float
    limit: float | None


def ratio(measure: str, seconds: float, baseline: float, limit: float, times_the_rows: float = 1) -> Finding:
    """One time over another, per row where they differ in size."""
    return Finding(measure, f"{seconds:.2f} s against {baseline:.2f} s", seconds / baseline / times_the_rows, limit)


@dataclass
class Study:
    """A server, a scale, and the timings taken so far, which cases share because the large ones are slow."""

    arena: Arena
    scale: float
    seed: int
    _timings: dict[tuple[str, Dataset], Timing] = field(default_factory=dict)

    def timing(self, work: str, dataset: Dataset) -> Timing:
        if (work, dataset) not in self._timings:
            self._timings[work, dataset] = perform(self.arena, PRODUCT, work, dataset)
        return self._timings[work, dataset]


Measure = Callable[..., Iterator[Finding]]


@dataclass(frozen=True)
class Case:
    """A function of a study and of one dataset for each size, and what writes its further files from those."""

    measure: Measure
    sizes: tuple[int, ...]
    shape: str
    derive: Callable[..., None] | None

    def prepare(self, scale: float, seed: int) -> list[Dataset]:
        datasets = [Dataset(self.shape, max(round(size * scale), 2_000), seed) for size in self.sizes]
        for dataset in datasets:
            dataset.prepare()
        if self.derive:
            self.derive(*datasets)
        return datasets


def case(*sizes: int, shape: str = "social", derive: Callable[..., None] | None = None) -> Callable[[Measure], Case]:
    """Declare a case's data, with its sizes at scale 1, so that it can be generated ahead."""
    return lambda measure: Case(measure, sizes, shape, derive)
