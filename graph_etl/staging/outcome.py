"""What a load did, or what a plan found."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graph_etl.errors import GraphEtlError
from graph_etl.graph.state_format import Mark
from graph_etl.values.convert import short_repr
from graph_etl.values.types import ValueType

# Every row that was read ends in exactly one of these.
FATES = ("created", "updated", "unchanged", "duplicates", "filtered", "invalid", "no_reference", "missing_node")
COUNTS = ("read", *FATES, "deleted", "only_in_graph")
SAMPLES = 3


class Reject(NamedTuple):
    """The place of a refused or skipped row, and the reason."""

    place: str
    reason: str


class Property(NamedTuple):
    """A stored property, and the source columns that it comes from."""

    name: str
    kind: ValueType
    is_key: bool
    columns: tuple[tuple[str, str], ...] = ()


class Sample(NamedTuple):
    """One entity that is `created`, `updated` or `deleted`, with its old and new values."""

    change: str
    entity: str
    old: dict[str, Any]
    new: dict[str, Any]

    @property
    def summary(self) -> str:
        """The values on one line."""
        if self.change == "updated":
            return ", ".join(
                f"{name} {short_repr(self.old[name])} -> {short_repr(new)}" for name, new in self.new.items()
            )
        return ", ".join(f"{name} {short_repr(value)}" for name, value in (self.new or self.old).items())


@dataclass(frozen=True)
class Written:
    """What a target reports of a write, or of a planned one. `created` is the server's own count, if it gives one."""

    entities: int = 0  # How many the label, type, table or file holds afterwards.
    created: int | None = None
    counters: dict[str, int] = field(default_factory=dict)
    statements: list[str] = field(default_factory=list)
    properties: list[Property] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    new_columns: list[str] = field(default_factory=list)
    marks: dict[str, Mark] = field(default_factory=dict)
    left_over: list[str] = field(default_factory=list)  # What an earlier model wrote, and this one no longer gives.


@dataclass(frozen=True)
class Outcome(Written):
    """The account of one asset."""

    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    counts_by_partition: dict[str, dict[str, int]] = field(default_factory=dict)
    absent_partitions: set[str] = field(default_factory=set)  # Those of the run for which a source has no file.
    seconds: float = 0.0
    unpartitioned: int = 0
    invalid_upstream: int = 0  # Rows that a `sql` source's query ran without.
    untaken: dict[str, int] = field(default_factory=dict)  # By source, the rows that all its mappings filter out.
    rejects_file: str | None = None
    first_rejects: list[Reject] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    cardinality_breaches: list[str] = field(default_factory=list)

    @property
    def unaccounted(self) -> int:
        """The rows that were read, less those whose fate is known."""
        return self.counts["read"] - sum(self.counts[fate] for fate in FATES)

    @property
    def failures(self) -> list[str]:
        """The failed checks, which stop the downstream assets of a load that ran to its end."""
        lost = [f"{self.unaccounted:,} rows are unaccounted for: {self.counts}."] if self.unaccounted else []
        return lost + self.cardinality_breaches


class Refused(GraphEtlError):
    """The input has faults, and nothing was written."""

    def __init__(self, problems: list[str], outcome: Outcome) -> None:
        self.outcome = outcome
        rejects = [f"All refused rows are in {outcome.rejects_file}"] if outcome.rejects_file else []
        super().__init__("\n".join([*problems, "This asset wrote nothing.", *rejects]))
