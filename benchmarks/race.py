"""Take the contestants through each kind of work, in turn."""

from collections.abc import Iterator, Sequence

from benchmarks import contestants
from benchmarks.arena import Arena
from benchmarks.contestants import ADMIN, APOC, EXPORTERS, LOADERS, PRODUCT
from benchmarks.dataset import Dataset
from benchmarks.process import Failure, Timing
from benchmarks.results import Recorder

# In this order each work leaves the graph that the next one needs.
ENTRANTS = {
    "nodes": LOADERS,
    "first": (*LOADERS, ADMIN),
    "unchanged": LOADERS,
    "changed": LOADERS,
    "export": EXPORTERS,
}
LOADS = ("nodes", "first", "unchanged", "changed")


def _load(arena: Arena, name: str, work: str, dataset: Dataset) -> Timing:
    reload = work in ("unchanged", "changed")
    if reload:
        held = arena.fill(dataset)
        dataset = held.other if work == "changed" else held
    else:
        arena.empty()
    entities = dataset.shape.nodes if work == "nodes" else dataset.shape.entities
    env = arena.environment(dataset)
    arena.holds = None
    if name == PRODUCT:
        timing = contestants.load(dataset.model, env, [e.name for e in entities] if work == "nodes" else ())
    else:
        timing = contestants.run_peer(name, dataset, entities, env, arena.description, reload)
    arena.check(dataset, entities)
    return timing


def _export(arena: Arena, name: str, dataset: Dataset) -> Timing:
    dataset = arena.fill(dataset)
    env = arena.environment()
    if name == PRODUCT:
        timing = contestants.export(env)
    else:
        timing = contestants.run_peer(name, dataset, dataset.shape.entities, env, arena.description)
    contestants.check_export(dataset)
    return timing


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
        try:
            outcome: Timing | Failure = perform(arena, name, work, dataset)
        except Failure as failure:
            outcome = failure
        record(arena, dataset, work, name, outcome)
