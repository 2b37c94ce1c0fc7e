"""Which part of its sources a run reads."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graph_etl.errors import UsageError
from graph_etl.model.model import Model
from graph_etl.model.slices import Partition
from graph_etl.model.sources import Source
from graph_etl.sources.reader import Bounds
from graph_etl.sources.topics import Position

NOT_PARTITIONED = -1  # The partition number of a source that has no partitions.


@dataclass(frozen=True)
class Window:
    """What the user asked for. With `partitions` the run is a backfill of those keys. `full` ignores watermarks."""

    partitions: tuple[str, ...] | None = None
    full: bool = False

    @classmethod
    def chosen(cls, model: Model, partition: str | None, *, full: bool) -> Window:
        """The window for a user's `KEY` or `FIRST...LAST`."""
        if partition is None:
            return cls(None, full)
        if not model.partitions:
            raise UsageError(f"The model has no partitions, so there is no {partition!r} to choose.")
        return cls(tuple(model.partitions.select(partition)), full)

    def keys(self, scheme: Partition) -> list[str]:
        """The partitions to load."""
        return scheme.keys() if self.partitions is None else list(self.partitions)

    def competing_partitions(
        self, scheme: Partition, loaded: Iterable[str], *, any_age: bool = False
    ) -> tuple[str, ...]:
        """The other loaded partitions whose rows could win over this run's: the later ones, or those of `any_age`."""
        if self.partitions is None:
            return ()
        others, first = (
            set(loaded) - set(self.partitions),
            0 if any_age else min(partition_numbers(scheme, self.partitions)),
        )
        return tuple(key for key in scheme.keys()[first:] if key in others)


@dataclass(frozen=True)
class Slice:
    """Some rows of one source: those in `partitions` whose cursor is `since` or more, or those with some `keys`.

    The cursor leaves out nothing in the `unmarked` partitions, which were not there when its watermark was set.
    """

    partitions: tuple[str, ...] = ()
    since: Any = None
    unmarked: tuple[str, ...] = ()
    keys: Bounds | None = None
    position: Position | None = None  # In a topic. Then `since` only says that a mark leaves messages out.

    @classmethod
    def all_of(cls, source: Source) -> Slice:
        """All rows of a source."""
        return cls(tuple(source.partition.keys()) if source.partition else ())

    def is_all_of(self, source: Source) -> bool:
        """Whether the slice leaves out no row of a source."""
        has_all_partitions = not source.partition or len(self.partitions) >= source.partition.count()
        return self.since is None and self.keys is None and has_all_partitions

    def with_partitions(self, source: Source, more: Iterable[str]) -> Slice:
        """The slice with those further partitions that a source has, all in their order."""
        wanted = {*self.partitions, *more}
        return replace(self, partitions=tuple(key for key in Slice.all_of(source).partitions if key in wanted))


def partition_numbers(scheme: Partition, keys: Iterable[str]) -> dict[int, str]:
    """Those of some keys that a scheme has, under their numbers and in their order."""
    wanted = set(keys)
    return {number: key for number, key in enumerate(scheme.keys()) if key in wanted}


def partition_bounds(partition: Partition, keys: Sequence[str]) -> Bounds:
    """The values of the partition's column that these partitions span."""
    column = str(partition.column)
    if not partition.every:
        return Bounds(column, values=tuple(keys))
    starts = [dt.datetime.strptime(key, partition.key_format) for key in keys]
    return Bounds(column, min(starts), partition.start_of(partition.number_at(max(starts)) + 1))
