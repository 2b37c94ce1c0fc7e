"""To-one relationships: one neighbour for each node, which replaces an earlier one."""

from graph_etl.load import sql
from graph_etl.load.collapse import Disagreement, collapse_repeats
from graph_etl.load.ends import Ends, end_of
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed
from graph_etl.load.ledger import SHOWN_ROWS, plural
from graph_etl.load.mapped import ACCEPTED, NO_REFERENCE
from graph_etl.load.repeats import may_repeat
from graph_etl.model.mappings import RelationshipMapping

_SINGLE_SIDES = {"many-to-many": "", "many-to-one": "a", "one-to-many": "b", "one-to-one": "ab"}
_OTHER = {"a": "b", "b": "a"}


class Cardinality:
    """`single` has the sides, `a` and `b`, whose nodes have at most one neighbour."""

    def __init__(self, job: Job, feeds: list[Feed], ends: Ends) -> None:
        self.single = _single_sides(job, feeds[0])
        self._job, self._feeds, self._sides = job, feeds, ends.sides
        self._claims: dict[str, str] = {}

    def narrowed(self, wanted: str, resolved: list[str]) -> str:
        """Those of the wanted relationships that lead to a node's one neighbour."""
        for name in self.single:
            side, other = self._sides[name], self._sides[_OTHER[name]]
            told = Disagreement(
                f"a {side.label} has several {other.label} nodes, against its `cardinality`",
                "Correct the rows, change `cardinality`, or set `on_conflict`: first, last or {latest: column}.",
                side.shown_by_id(),
                {other.name: other.shown_by_id()},
            )
            rows = [f"SELECT mapping, row, part, turn, latest, a, b FROM {wanted}"]
            rows += [self._null_references(each, name) for each in resolved]
            claims = sql.union(rows)
            if may_repeat(self._job.workspace, claims, name):
                claims = collapse_repeats(self._job.ledger, self._feeds, claims, [name], told)
                wanted = self._job.workspace.table("single", f"FROM {wanted} SEMI JOIN {claims} USING (a, b)")
            self._claims[name] = claims
        return wanted

    def stale(self, current: str) -> str | None:
        """A table of the graph's relationships whose to-one reference has changed, if there are any."""
        if not self.single:
            return None
        found = sql.union(
            f"SELECT c.*, part FROM {current} c JOIN {claims} n USING ({name}) "
            "WHERE part IS NOT NULL AND (c.a, c.b) IS DISTINCT FROM (n.a, n.b)"
            for name, claims in self._claims.items()
        )
        table = self._job.workspace.table("stale", f"SELECT DISTINCT ON (id) * FROM {found}")
        return table if self._job.workspace.count(table) else None

    def breaches(self, after: str) -> list[str]:
        """What to say if nodes would still have several neighbours among the relationships `after` the load."""
        workspace, found = self._job.workspace, []
        for name in self.single:
            side, other = self._sides[name], self._sides[_OTHER[name]]
            crowded = f"(SELECT {name} FROM {after} GROUP BY 1 HAVING count(DISTINCT {other.name}) > 1)"
            if number := workspace.count(crowded):
                shown = workspace.rows(f"SELECT {side.shown_by_id()} FROM (FROM {crowded} LIMIT {SHOWN_ROWS})")
                found.append(
                    f"Against its `cardinality`, the graph has {self._job.entry.name} to several {other.label} nodes "
                    f"at {plural(number, f'{side.label} node')} that no row mentions: "
                    f"{sql.listed(each for (each,) in shown)}. Delete the extra relationships, or change `cardinality`."
                )
        return found

    def _null_references(self, resolved: str, name: str) -> str:
        """Rows which claim that a node has no neighbour. A node that also has a skipped row keeps what it has."""
        # Among several mappings, a value beats a null.
        rank = "mapping, row, part, turn, latest" if len(self._feeds) == 1 else "-1, row, part, turn, NULL"
        is_null = f"status = {NO_REFERENCE} AND {name} IS NOT NULL AND {_OTHER[name]} IS NULL AND NOT (lacks OR gone)"
        is_skipped = f"status <> {NO_REFERENCE} AND (lacks OR status <> {ACCEPTED})"
        return (
            f"SELECT {rank}, a, b FROM (FROM {resolved} WHERE {is_null}) "
            f"ANTI JOIN (FROM {resolved} WHERE {is_skipped}) USING ({name})"
        )


def _single_sides(job: Job, feed: Feed) -> str:
    mapping = feed.mapping
    assert isinstance(mapping, RelationshipMapping)
    if mapping.cardinality:
        return _SINGLE_SIDES[mapping.cardinality]
    same_type = (each for entry in job.model.entries if entry.path[:2] == job.entry.path[:2] for each in entry.mappings)
    is_alone = sum(isinstance(each, RelationshipMapping) and each.labels == mapping.labels for each in same_type) == 1
    if not is_alone or mapping.explode or not feed.source.primary_key:
        return ""
    return "".join(side for side in "ab" if feed.source.primary_key <= set(end_of(feed, side).key.values()))
