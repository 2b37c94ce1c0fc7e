"""What the steps of one asset note down: each row's fate, the rejects, and the reasons to write nothing."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from graph_etl.staging.messages import SHOWN_ROWS
from graph_etl.staging.outcome import Reject
from graph_etl.staging.rejects import RejectedRows
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace


@dataclass
class Ledger:
    """The one object that the steps add to. The runner turns it into a frozen `Outcome`.

    A row's column `counted_in` says whether and where it counts. NULL: it lies outside the run's slice, and is not
    counted. NOT_PARTITIONED: it counts in the asset's total alone. Otherwise it counts in that partition too.
    """

    workspace: Workspace
    counts: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    problems: list[str] = field(default_factory=list)  # Any of these keeps the asset from being written.
    warnings: list[str] = field(default_factory=list)
    cardinality_breaches: list[str] = field(default_factory=list)
    rejects: list[RejectedRows] = field(default_factory=list)
    first_rejects: list[Reject] = field(default_factory=list)
    # By mapping number, the rows that wait for a node, behind which the watermark stays.
    waiting: defaultdict[int, list[Relation]] = field(default_factory=lambda: defaultdict(list))
    unpartitioned: int = 0
    invalid_upstream: dict[str, int] = field(default_factory=dict)  # Of each source that a `sql` source read.

    def add(self, partition_no: int, count: str, rows: int) -> None:
        """Add to one count of one partition."""
        self.counts[partition_no][count] += rows

    def tally(self, rows: Relation, count: str, out_of: str | None = None) -> int:
        """Add a relation's rows in the slice to a count, move them from the count `out_of`, and give their number."""
        counted = self._by_partition(rows)
        for partition_no, number in counted.items():
            self.add(partition_no, count, number)
            if out_of:
                self.add(partition_no, out_of, -number)
        return sum(counted.values())

    def tally_duplicates(self, rows: Relation, identity: list[str]) -> None:
        """Count the rows beyond the first of each identity, from the rows themselves and from no other count."""
        self.tally(rows, "duplicates")
        for partition_no, number in self._by_partition(rows.group_by(*identity, counted_in="max(counted_in)")).items():
            self.add(partition_no, "duplicates", -number)

    def reject(
        self, source: StagedSource, rows: Relation, problem: str | None = None, fix: str = "", order: str = "origin"
    ) -> None:
        """Note rejected rows, given as `row` and `why`. With a `problem`, the first in `order` are its examples."""
        rejected = rows.join(source.rows, ["row"])
        self.rejects.append(RejectedRows(source, rejected))
        first = f"SELECT origin, line, why FROM {rejected} ORDER BY {order}, origin, line LIMIT {SHOWN_ROWS}"
        shown = [Reject(source.place(origin, line), why) for origin, line, why in self.workspace.rows(first)]
        self.first_rejects += shown
        if problem:
            self.problems.append("\n".join([problem, *(f"  {place}: {why}" for place, why in shown), fix]).strip())

    def _by_partition(self, rows: Relation) -> dict[int, int]:
        return dict(self.workspace.rows(rows.where("counted_in IS NOT NULL").group_by("counted_in", n="count(*)")))
