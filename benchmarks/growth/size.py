"""Cases about large graphs."""

from collections.abc import Iterator, Sequence
from statistics import median

from benchmarks import contestants
from benchmarks.arena import Arena
from benchmarks.dataset import Dataset
from benchmarks.growth.copies import expect_counts
from benchmarks.growth.study import Finding, Study, case, ratio

_TOLERANCE = 1.3
_SLICE = 1_000


def _per_row(study: Study, small: Dataset, large: Dataset, works: Sequence[str]) -> Iterator[Finding]:
    before, after = ([study.timing(work, dataset).seconds for work in works] for dataset in (small, large))
    for work, baseline, seconds in zip(works, before, after, strict=True):
        measure = f"{work}: time per row at {large.size:,} over {small.size:,}"
        yield ratio(measure, seconds, baseline, _TOLERANCE, large.size / small.size)


@case(500_000, 5_000_000)
def linear(study: Study, small: Dataset, large: Dataset) -> Iterator[Finding]:
    """Time per row at ten times the size."""
    return _per_row(study, small, large, ["first", "export"])


@case(500_000, 2_000_000, shape="hub")
def hub(study: Study, small: Dataset, large: Dataset) -> Iterator[Finding]:
    """A node with a million relationships against one with a quarter of that; each has a node at its end."""
    return _per_row(study, small, large, ["first", "unchanged", "export"])


@case(5_000_000, 20_000_000)
def memory(study: Study, *datasets: Dataset) -> Iterator[Finding]:
    """The client's peak memory."""
    for dataset in datasets:
        for work in ("first", "export"):
            timing = study.timing(work, dataset)
            yield Finding(f"{work}: MiB at {dataset.size:,}", f"{timing.seconds:.1f} s", timing.peak_mib, 1024)


@case(5_000_000)
def heap(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A server with a small heap takes the whole load."""
    study.arena.stop()
    with Arena(study.arena.version, "512m") as arena:
        timing = Study(arena, study.scale, study.seed).timing("first", dataset)
    yield Finding(f"seconds to load {dataset.size:,} with a 512 MiB heap", "graph checked", timing.seconds, None)


def _slice_seconds(arena: Arena, dataset: Dataset) -> float:
    arena.fill(dataset)
    arena.holds = None
    timings = [contestants.load(model, arena.environment()) for model in dataset.write_slices(_SLICE, 3)]
    for timing in timings:
        expect_counts(timing, updated=_SLICE)
    return median(timing.seconds for timing in timings)


@case(5_000_000, 100_000)
def slice_(study: Study, large: Dataset, small: Dataset) -> Iterator[Finding]:
    """Files that hold only a thousand changed rows, into a large graph and a small one."""
    measure = f"{_SLICE:,} changed rows in {large.size:,} over {small.size:,}"
    yield ratio(measure, _slice_seconds(study.arena, large), _slice_seconds(study.arena, small), _TOLERANCE)


def _small_label_seconds(arena: Arena, small: Dataset) -> dict[str, float]:
    env, label = arena.environment(small), small.shape.nodes[0].name
    rounds = []
    for _ in range(3):
        loads = [contestants.load(small.model, env) for _ in range(2)]
        rounds.append([timing.seconds for timing in (*loads, contestants.export(env, "--label", label))])
        contestants.check_export(small)
        arena.driver.execute_query(f"MATCH (n:{label}) DELETE n")
    return dict(zip(("first", "unchanged", "export"), map(median, zip(*rounds, strict=True)), strict=True))


@case(5_000_000)
def beside(study: Study, large: Dataset) -> Iterator[Finding]:
    """A small label beside a large graph, against the same label alone."""
    small = Dataset("wide", 2_000, study.seed)
    study.arena.empty()
    alone = _small_label_seconds(study.arena, small)
    study.arena.fill(large)
    for work, seconds in _small_label_seconds(study.arena, small).items():
        yield ratio(f"{work}: a small label beside {large.size:,} over alone", seconds, alone[work], _TOLERANCE)
