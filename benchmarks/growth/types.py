"""Many relationship types from one column of one file."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pyarrow import csv

from benchmarks import checksum
from benchmarks.dataset import Dataset
from benchmarks.growth.copies import Copy, expect
from benchmarks.growth.study import Finding, Study, case, ratio

_TYPES = 50
_LIMIT = 1.3


def _seconds(study: Study, dataset: Dataset, *, is_by_column: bool, is_listed: bool = False) -> tuple[float, float]:
    """The first load and the reload of a copy's relationships, from a file that has a random type in each row."""
    copy = Copy(study.arena, dataset)
    people, follows = copy.shape.entities
    mapping = copy.model["relationships"][follows.name]
    source = copy.sources[mapping["source"]]
    rows = csv.read_csv(source["csv"])
    names = np.array([f"{follows.name}_{number}" for number in range(_TYPES)])
    drawn = np.random.default_rng(study.seed).integers(_TYPES, size=len(rows))
    source["csv"] = str(copy.directory / "edges.csv")
    csv.write_csv(
        rows.append_column("predicate", [names[drawn]]), source["csv"], csv.WriteOptions(quoting_style="none")
    )
    if is_by_column:
        mapping["type"] = {"column": "predicate"} | ({"values": names.tolist()} if is_listed else {})
    copy.load(select=[people.name])
    first, again = (copy.load(select=[follows.name]).seconds for _ in range(2))
    for number, name in enumerate(names if is_by_column else ()):
        one = replace(follows, name=str(name))
        sums = checksum.of_rows(one, rows.filter(drawn == number))
        expect(f"{name}'s count and checksum", checksum.of_graph(one, study.arena.driver), sums)
    if not is_by_column:
        copy.check()
    return first, again


@case(1_250_000, 60_000)
def types(study: Study, dataset: Dataset, rehearsal: Dataset) -> Iterator[Finding]:
    """Four fifths of a dataset are relationships. The server has met one type before, and so meets many once too."""
    _seconds(study, rehearsal, is_by_column=True)
    one = _seconds(study, dataset, is_by_column=False)
    size = f"{round(dataset.size * 0.8):,} relationships"
    for kind in ("open", "listed"):
        many = _seconds(study, dataset, is_by_column=True, is_listed=kind == "listed")
        for work, seconds, baseline in zip(("first load", "reload"), many, one, strict=True):
            yield ratio(f"{work} of {size} of {_TYPES} {kind} types over one type", seconds, baseline, _LIMIT)
