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

NO_PARTITION = -1


@dataclass(frozen=True)
class Window:
    """`partitions` makes the run a backfill of those keys; without, it reads all. `full` ignores cursors."""

    partitions: tuple[str, ...] | None = None
    full: bool = False

    @classmethod
    def chosen(cls, model: Model, partition: str | None, *, full: bool) -> "Window":
        """The window for a user's `KEY` or `FIRST...LAST`."""
        if partition is None:
            return cls(None, full)
        if not model.partitions:
            raise UsageError(f"The model has no partitions, so there is no {partition!r} to choose.")
        return cls(tuple(model.partitions.select(partition)), full)

    def keys(self, scheme: Partition) -> list[str]:
        """The partitions to load."""
        return scheme.keys() if self.partitions is None else list(self.partitions)

    def outranking(self, scheme: Partition, loaded: Iterable[str], *, any_age: bool = False) -> tuple[str, ...]:
        """The other loaded partitions whose rows could win over this run's: the later ones, unless `any_age` can."""
        if self.partitions is None:
            return ()
        others, first = set(loaded) - set(self.partitions), 0 if any_age else min(numbers(scheme, self.partitions))
        return tuple(key for key in scheme.keys()[first:] if key in others)


@dataclass(frozen=True)
class Slice:
    """Some rows of one source: those in `partitions` whose cursor is `since` or more, or those with some `keys`.

    The cursor leaves out nothing in the `unmarked` partitions, which were not there when its mark was set.
    """

    partitions: tuple[str, ...] = ()
    since: Any = None
    unmarked: tuple[str, ...] = ()
    keys: Bounds | None = None

    @classmethod
    def all_of(cls, source: Source) -> "Slice":
        """All rows of a source."""
        return cls(tuple(source.partition.keys()) if source.partition else ())

    def is_all_of(self, source: Source) -> bool:
        """Whether the slice leaves out no row of a source."""
        has_all_partitions = not source.partition or len(self.partitions) >= source.partition.count()
        return self.since is None and self.keys is None and has_all_partitions

    def with_partitions(self, source: Source, more: Iterable[str]) -> "Slice":
        """The slice with those further partitions that a source has, all in their order."""
        wanted = {*self.partitions, *more}
        return replace(self, partitions=tuple(key for key in Slice.all_of(source).partitions if key in wanted))


def numbers(scheme: Partition, keys: Iterable[str]) -> list[int]:
    """The numbers of those keys that the scheme has."""
    wanted = set(keys)
    return [number for number, key in enumerate(scheme.keys()) if key in wanted]


def bounds(partition: Partition, keys: Sequence[str]) -> Bounds:
    """The values of the partition's column that these partitions span."""
    column = str(partition.column)
    if not partition.every:
        return Bounds(column, values=tuple(keys))
    starts = [dt.datetime.strptime(key, partition.key_format) for key in keys]
    return Bounds(column, min(starts), partition.start_of(partition.number_at(max(starts)) + 1))
