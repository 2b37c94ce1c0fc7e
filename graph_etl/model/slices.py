"""How a source is read in parts: by partition, or from a cursor on."""

import datetime as dt
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from graph_etl.errors import UsageError, nearest
from graph_etl.model.parts import Name, Part, Values, shorthand

PLACEHOLDER = "{partition}"
RANGE_MARK = "..."
MOST_PARTITIONS = 100_000
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _moment(given: Any) -> dt.datetime:
    try:
        moment = dt.datetime.fromisoformat(str(given))
    except ValueError:
        raise ValueError("give a date such as 2023-10-01.") from None
    if moment.year < 1000:  # Not every system pads such a year in a key.
        raise ValueError("give a date from the year 1000 on.")
    with suppress(OverflowError):
        return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
    raise ValueError("give a date before the year 10000, in UTC.")


Moment = Annotated[dt.datetime, shorthand(_moment, str)]


class Partition(Part):
    """Periods in UTC, or listed values. Partitions are numbered from 0 in their order."""

    every: Literal["hour", "day", "week", "month"] | None = None
    """The length of a period."""
    start: Moment | None = None
    """The first period's start. Weeks start on its weekday."""
    end: Moment | None = None
    """No period starts at or after this. Without it, the last period is the current one."""
    values: Values = ()
    """The partitions, if they are not periods."""
    column: Name | None = None
    """The column that places a row. Without it, the path or URL holds {partition}."""

    @property
    def scheme(self) -> Partition:
        """The partitions, whatever places a row in them."""
        return Partition.model_construct(every=self.every, start=self.start, end=self.end, values=self.values)

    @property
    def key_format(self) -> str:
        """How a period's start is written as its key."""
        return "%Y-%m-%d-%H:%M" if self.every == "hour" else "%Y-%m-%d"

    def count(self) -> int:
        """How many partitions there are now."""
        if not self.every:
            return len(self.values)
        now = dt.datetime.now(dt.UTC).replace(tzinfo=None)
        return self.count_at(min(now, self.end) if self.end else now)

    def count_at(self, moment: dt.datetime) -> int:
        """How many periods start before a moment."""
        return max(0, 1 + self.number_at(moment - dt.timedelta.resolution))

    def number_at(self, moment: dt.datetime) -> int:
        """The period that holds a moment."""
        assert self.start
        if self.every == "month":
            return (moment.year - self.start.year) * 12 + moment.month - self.start.month
        return (moment - self.start) // self.period

    @property
    def period(self) -> dt.timedelta:
        """The length of an hour, day or week."""
        return dt.timedelta(**{f"{self.every}s": 1})

    def start_of(self, number: int) -> dt.datetime:
        """When a period starts."""
        assert self.start
        if self.every == "month":
            years, month = divmod(self.start.month - 1 + number, 12)
            return self.start.replace(year=self.start.year + years, month=month + 1)
        return self.start + number * self.period

    def keys(self) -> list[str]:
        """The name of each partition."""
        if not self.every:
            return list(self.values)
        return [self.start_of(number).strftime(self.key_format) for number in range(self.count())]

    def select(self, choice: str) -> list[str]:
        """The keys that `KEY` or `FIRST...LAST` names."""
        keys = self.keys()
        first, is_range, last = choice.partition(RANGE_MARK)
        for key in (first, last) if is_range else (first,):
            if key not in keys:
                hint = f"They run from {keys[0]} to {keys[-1]}." if self.every and keys else nearest(key, keys)
                raise UsageError(f"There is no partition {key!r}. {hint}")
        if chosen := keys[keys.index(first) : keys.index(last or first) + 1]:
            return chosen
        raise UsageError(f"The partition {first} comes after {last}. Swap them.")

    @model_validator(mode="after")
    def _periods_or_values(self) -> Self:
        if self.given("every", "start", "values") not in (["every", "start"], ["values"]):
            raise ValueError("give `every` with `start`, or `values`.")
        if not self.every:
            if not self.values or len(set(self.values)) < len(self.values) or self.end:
                raise ValueError("`values` lists each partition once, and takes no `end`.")
            if any(RANGE_MARK in value or not value.isprintable() or not value for value in self.values):
                raise ValueError(f"a value may not be empty, or hold {RANGE_MARK} or a control character.")
            return self
        assert self.start
        finer = ["day", "hour", "minute", "second", "microsecond"][{"month": 0, "hour": 2}.get(self.every, 1) :]
        if any(getattr(self.start, unit) != (unit == "day") for unit in finer):
            raise ValueError(f"`start` must be the beginning of a whole {self.every.replace('week', 'day')}.")
        if not 0 < self.count() <= MOST_PARTITIONS:
            raise ValueError(f"this makes {self.count():,} partitions. There may be 1 to {MOST_PARTITIONS:,}.")
        return self


class ResolvedPartition(Partition):
    """Partitions as they stood when a run began, so that all its steps see the same ones, even across midnight."""

    resolved_keys: tuple[str, ...] = ()

    @property
    def scheme(self) -> Partition:
        return self.model_copy(update={"column": None})

    def count(self) -> int:
        return len(self.resolved_keys)

    def keys(self) -> list[str]:
        return list(self.resolved_keys)


def _lag(given: Any) -> dt.timedelta | int:
    if not (match := re.fullmatch(r"(\d{1,9}) ?([smhdw]?)", str(given))):
        raise ValueError("give a time such as 30s, 10m, 2h or 1d, or a number for a numeric column.")
    try:
        return dt.timedelta(**{_UNITS[match[2]]: int(match[1])}) if match[2] else int(match[1])
    except OverflowError:
        raise ValueError("this is longer than any calendar. To read all rows, leave out `cursor`.") from None


class Cursor(Part):
    """A column that grows whenever a row is added or changed."""

    column: Name
    lag: Annotated[dt.timedelta | int, shorthand(_lag, str | int)] = 0
    """How far behind the watermark to read again, for rows that commit late."""

    main_key = "column"
