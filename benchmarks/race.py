"""Take the contestants through each kind of work, in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchmarks import contestants
from benchmarks.arena import Arena
from benchmarks.contestants import ADMIN, APOC, EXPORTERS, LOADERS, PRODUCT
from benchmarks.dataset import Dataset
from benchmarks.process import Failure, Timing
from benchmarks.results import Recorder, tell
from benchmarks.shapes import Entity

# In this order each work leaves the graph that the next one needs.
ENTRANTS = {
    "nodes": LOADERS,
    "first": (*LOADERS, ADMIN),
    "unchanged": LOADERS,
    "changed": LOADERS,
    "export": EXPORTERS,
}
RELOADS = ("unchanged", "changed")
LOADS = ("nodes", "first", *RELOADS)

_REHEARSAL_VALUES = 1_500_000
_WARMS_ITSELF_SECONDS = 90  # The few seconds of compiling are lost in the noise of a longer run.


def start_empty(arena: Arena, name: str, dataset: Dataset) -> None:
    """Leave an empty, idle server that has compiled the code which this contestant's statements need."""
    arena.empty()
    if (name, dataset.name) not in arena.rehearsed:
        width = max(6, *(len(entity.columns) for entity in dataset.shape.entities))
        small = replace(dataset, size=min(dataset.size, _REHEARSAL_VALUES // width), seed=0, changed=False)
        for each in (small, small.other):
            _run(arena, name, "changed" if each.changed else "first", each)
        arena.empty()
        arena.rehearsed.add((name, dataset.name))
    arena.settle()


def _entities(work: str, dataset: Dataset) -> Sequence[Entity]:
    return dataset.shape.nodes if work == "nodes" else dataset.shape.entities


def _run(arena: Arena, name: str, work: str, dataset: Dataset) -> Timing:
    entities, env = _entities(work, dataset), arena.environment(dataset)
    arena.holds = None
    arena.settle()
    if name == PRODUCT:
        return contestants.load(dataset.model, env, [e.name for e in entities] if work == "nodes" else ())
    return contestants.run_peer(name, dataset, entities, env, arena.description, work in RELOADS)


def _load(arena: Arena, name: str, work: str, dataset: Dataset) -> Timing:
    if work in RELOADS:
        held = arena.fill(dataset)
        dataset = held.other if work == "changed" else held
    else:
        start_empty(arena, name, dataset)
    timing = _run(arena, name, work, dataset)
    arena.check(dataset, _entities(work, dataset))
    return timing


def _export(arena: Arena, name: str, dataset: Dataset) -> Timing:
    """The server has just started on this graph, so a contestant's first export is only a rehearsal."""
    dataset = arena.fill(dataset)
    timing = _run_export(arena, name, dataset)
    rehearsal = (f"export by {name}", dataset.name)
    if rehearsal not in arena.rehearsed and timing.seconds < _WARMS_ITSELF_SECONDS:
        timing = _run_export(arena, name, dataset)
    arena.rehearsed.add(rehearsal)
    contestants.check_export(dataset)
    return timing


def _run_export(arena: Arena, name: str, dataset: Dataset) -> Timing:
    env = arena.environment()
    arena.settle()
    if name == PRODUCT:
        return contestants.export(env)
    return contestants.run_peer(name, dataset, dataset.shape.entities, env, arena.description)


def perform(arena: Arena, name: str, work: str, dataset: Dataset) -> Timing:
    """Bring the server to where the work starts, time the contestant, and check what it left."""
    if name == ADMIN:
        return arena.import_offline(dataset)
    return _export(arena, name, dataset) if work == "export" else _load(arena, name, work, dataset)


def _turns(names: Sequence[str], works: Sequence[str], repeats: int) -> Iterator[tuple[str, str]]:
    """Every other round runs backwards, so that a machine that drifts favours nobody."""
    # Exports come last and all read the same store.
    for group in (LOADS, ["export"]):
        for repeat in range(repeats):
            for name in reversed(names) if repeat % 2 else names:
                yield from ((name, work) for work in group if work in works and name in ENTRANTS[work])


def race(
    arena: Arena, dataset: Dataset, names: Sequence[str], works: Sequence[str], repeats: int, record: Recorder
) -> None:
    """Measure each contestant at each work that it can do."""
    names = [name for name in names if name != APOC or arena.has_apoc]
    for name, work in _turns(names, works, repeats):
        tell(dataset, work, name, "warming up, timing and checking...")
        try:
            outcome: Timing | Failure = perform(arena, name, work, dataset)
        except Failure as failure:
            outcome = failure
        record(arena, dataset, work, name, outcome)
