"""A dataset under labels and types of its own, so that loads can follow each other with no emptying between."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from benchmarks import WORK, checksum, contestants
from benchmarks.arena import Arena
from benchmarks.dataset import Dataset, write_model
from benchmarks.postgres import DATABASES
from benchmarks.process import GRAPH_ETL, Failure, Timing, timed
from benchmarks.race import start_empty
from benchmarks.shapes import Entity, Shape

Keys = dict[str, Any]
_NUMBERS = count(1)
_LARGE = 1_000_000  # One rehearsal serves a case's small loads and its large ones.


def expect(what: str, found: object, expected: object) -> None:
    """Fail unless they are equal."""
    if found != expected:
        raise Failure(f"{what}: {found}, not {expected}")


def expect_counts(timing: Timing, **expected: int) -> None:
    """Fail unless the load reported these totals."""
    total = json.loads(timing.output)["total"]
    expect("the load's counts", {name: total[name] for name in expected}, expected)


def _renamed(entity: Entity, suffix: str) -> Entity:
    return replace(entity, name=entity.name + suffix, ends=tuple((label + suffix, key) for label, key in entity.ends))


class Copy:
    """Some of a dataset's entities, by default all, with a model that reads its CSV files until a case edits it."""

    def __init__(self, arena: Arena, dataset: Dataset, entities: Sequence[Entity] = ()) -> None:
        self._arena, self._dataset, suffix = arena, dataset, f"_{next(_NUMBERS)}"
        originals, sums = entities or dataset.shape.entities, dataset.prepare()
        self.shape = Shape(tuple(_renamed(entity, suffix) for entity in originals))
        self.sums = [sums[entity.name] for entity in originals]
        self.directory = WORK / "copies" / suffix
        self.directory.mkdir(parents=True, exist_ok=True)
        # Load state tells models apart by their file's name. Under one name, a copy would be a rename of the last.
        self._path = write_model(self.shape, self.directory).replace(self.directory / f"graph{suffix}.yaml")
        self.model: Keys = YAML(typ="safe").load(self._path)
        self.sources: dict[str, Keys] = self.model["sources"]
        for source in self.sources.values():
            source["csv"] = str(dataset.directory / source["csv"])

    def read_tables(self, tables: Mapping[str, str], **keys: object) -> None:
        """Have these sources read tables of the database at `DATABASE_URL` instead."""
        self.model["databases"] = DATABASES
        self.sources |= {name: {"table": f"bench.{table}", **keys} for name, table in tables.items()}

    def write(self) -> Path:
        self._path.write_text(json.dumps(self.model, indent=2))
        return self._path

    def load(self, env: Mapping[str, str] | None = None, select: Sequence[str] = ()) -> Timing:
        if (contestants.PRODUCT, self._dataset.name) not in self._arena.rehearsed:
            start_empty(self._arena, contestants.PRODUCT, replace(self._dataset, size=_LARGE))
        self._arena.holds = None
        self._arena.settle()
        return contestants.load(self.write(), {**self._arena.environment(), **(env or {})}, select)

    def migrate(self) -> Timing:
        self._arena.settle()
        return timed([GRAPH_ETL, "migrate", self.write(), "--yes"], self._arena.environment())

    def check(self) -> None:
        """Fail unless the graph has the counts and checksums in `sums`."""
        for entity, sums in zip(self.shape.entities, self.sums, strict=True):
            expect(f"{entity.name}'s count and checksum", checksum.of_graph(entity, self._arena.driver), sums)

    def checked_seconds(self, env: Mapping[str, str] | None = None) -> float:
        seconds = self.load(env).seconds
        self.check()
        return seconds
