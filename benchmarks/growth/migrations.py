"""Cases about changing the model of a graph that is loaded."""

from collections.abc import Iterator
from dataclasses import replace

from pyarrow import csv

from benchmarks import checksum
from benchmarks.dataset import Dataset
from benchmarks.growth.copies import Copy, expect
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.process import Timing
from benchmarks.shapes import Shape

# The most that the client's memory may grow for four times the entities.
_FLAT = 1.5


def _renames(study: Study, dataset: Dataset) -> dict[str, tuple[Timing, Timing]]:
    """Each migration of the people, beside their first load."""
    copy = Copy(study.arena, dataset, dataset.shape.nodes)
    first, (people,) = copy.load(), copy.shape.entities
    label = f"Renamed{people.name}"
    copy.model["nodes"] = {label: (mapping := copy.model["nodes"][people.name])}
    copy.shape = Shape((replace(people, name=label, ends=((label, people.keys[0]),)),))
    relabelling = copy.migrate()
    copy.check()

    def lengths(name: str) -> list[int]:
        query = f"MATCH (e:{label}) RETURN count(e.{name}), sum(size(e.{name}))"
        return list(study.arena.driver.execute_query(query).records[0])

    before = lengths("name")
    mapping["properties"] = [{"fullName": name} if name == "name" else name for name in mapping["properties"]]
    renaming = copy.migrate()
    expect("the values under the new name and the old", (lengths("fullName"), lengths("name")), (before, [0, 0]))
    return {"renaming a label": (relabelling, first), "renaming a property": (renaming, first)}


def _reversal(study: Study, dataset: Dataset) -> dict[str, tuple[Timing, Timing]]:
    """The type joins one label, so only the migration's receipts tell which relationships are turned already."""
    copy = Copy(study.arena, dataset)
    people, follows = copy.shape.entities
    copy.load(select=[people.name])
    first, mapping = copy.load(select=[follows.name]), copy.model["relationships"][follows.name]
    mapping["from"], mapping["to"] = mapping["to"], mapping["from"]
    turned = replace(follows, ends=follows.ends[::-1])
    copy.shape = Shape((people, turned))
    copy.sums[1] = checksum.of_rows(turned, csv.read_csv(copy.sources["follows"]["csv"]))
    reversing = copy.migrate()
    copy.check()
    return {"reversing a type": (reversing, first)}


@case(1_250_000, 5_000_000, 312_500, 1_250_000)
def migrate(study: Study, *datasets: Dataset) -> Iterator[Finding]:
    """A fifth of a dataset is nodes, so these are a million nodes, a million relationships, and a quarter of each."""
    for measure, (small, large), share, limit in ((_renames, datasets[:2], 0.2, 1), (_reversal, datasets[2:], 0.8, 2)):
        quarter, size = measure(study, small), f"{round(large.size * share):,}"
        for work, (timing, first) in measure(study, large).items():
            yield ratio(f"{work} over the first load of {size}", timing.seconds, first.seconds, limit)
            peak, less = timing.peak_mib, quarter[work][0].peak_mib
            yield Finding(
                f"{work}: memory at {size} over a quarter", f"{peak:.0f} MiB against {less:.0f}", peak / less, _FLAT
            )
