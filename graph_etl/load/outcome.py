"""What a load did, or what a plan found."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graph_etl.errors import GraphEtlError
from graph_etl.graph.values import Kind
from graph_etl.sources.convert import shown

# Every row that was read ends in exactly one of these.
FATES = ("created", "updated", "unchanged", "duplicates", "filtered", "invalid", "no_reference", "missing_node")
COUNTS = ("read", *FATES, "deleted", "only_in_graph")
SAMPLES = 3


class Reject(NamedTuple):
    """Where a refused or skipped row is, and why it was."""

    place: str
    reason: str


class Property(NamedTuple):
    """A stored property, and the source columns that it comes from."""

    name: str
    kind: Kind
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
            return ", ".join(f"{name} {shown(self.old[name])} -> {shown(new)}" for name, new in self.new.items())
        return ", ".join(f"{name} {shown(value)}" for name, value in (self.new or self.old).items())


@dataclass
class Outcome:
    """The account of one asset."""

    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    counts_by_partition: dict[str, dict[str, int]] = field(default_factory=dict)
    counters: dict[str, int] = field(default_factory=dict)
    seconds: float = 0.0
    entities: int = 0
    unpartitioned: int = 0
    untaken: dict[str, int] = field(default_factory=dict)  # By source, the rows that all its mappings filter out.
    properties: list[Property] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    rejects_file: str | None = None
    first_rejects: list[Reject] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    new_columns: list[str] = field(default_factory=list)
    cardinality_breaches: list[str] = field(default_factory=list)
    marks: dict[str, Any] = field(default_factory=dict)

    @property
    def unaccounted(self) -> int:
        """The rows that were read, less those whose fate is known."""
        return self.counts["read"] - sum(self.counts[fate] for fate in FATES)

    @property
    def failures(self) -> list[str]:
        """Why nothing may build on this load, although it ran to its end."""
        lost = [f"{self.unaccounted:,} rows are unaccounted for: {self.counts}."] if self.unaccounted else []
        return lost + self.cardinality_breaches


class Refused(GraphEtlError):
    """The input has faults, and nothing was written."""

    def __init__(self, problems: list[str], outcome: Outcome) -> None:
        self.outcome = outcome
        rejects = [f"All refused rows are in {outcome.rejects_file}"] if outcome.rejects_file else []
        super().__init__("\n".join([*problems, "Nothing was written.", *rejects]))
