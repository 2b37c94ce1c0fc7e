"""To-one relationships: one neighbour for each node, which replaces an earlier one."""

from graph_etl.load import sql
from graph_etl.load.collapse import Disagreement, collapse
from graph_etl.load.ends import Side, end_of
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed
from graph_etl.load.ledger import SHOWN_ROWS, plural
from graph_etl.model.mappings import RelationshipMapping

_SINGLE_SIDES = {"many-to-many": "", "many-to-one": "a", "one-to-many": "b", "one-to-one": "ab"}


def single_sides(job: Job, feeds: list[Feed]) -> str:
    """The sides, `a` and `b`, whose nodes have at most one neighbour."""
    feed, mapping = feeds[0], feeds[0].mapping
    assert isinstance(mapping, RelationshipMapping)
    if mapping.cardinality:
        return _SINGLE_SIDES[mapping.cardinality]
    same_type = (each for entry in job.model.entries if entry.path[:2] == job.entry.path[:2] for each in entry.mappings)
    is_alone = sum(isinstance(each, RelationshipMapping) and each.labels == mapping.labels for each in same_type) == 1
    if not is_alone or mapping.explode or not feed.source.primary_key:
        return ""
    return "".join(side for side in "ab" if feed.source.primary_key <= set(end_of(feed, side).key.values()))


def claims(job: Job, feeds: list[Feed], side: Side, other: Side, rows: str) -> str:
    """For each node of a side that the rows speak of, its one neighbour or NULL."""
    told = Disagreement(
        f"a {side.label} has several {other.label} nodes, against its `cardinality`",
        "Correct the rows, change `cardinality`, or set `on_conflict`: first, last or {latest: column}.",
        side.shown_by_id(),
        {other.name: other.shown_by_id()},
    )
    return collapse(job.ledger, feeds, rows, [side.name], told)


def breaches(job: Job, side: Side, other: Side, after: str) -> list[str]:
    """What to say if, with the load's changes, nodes of a side would still have several neighbours."""
    crowded = f"(SELECT {side.name} FROM {after} GROUP BY 1 HAVING count(DISTINCT {other.name}) > 1)"
    if not (number := job.workspace.count(crowded)):
        return []
    shown = job.workspace.rows(f"SELECT {side.shown_by_id()} FROM (FROM {crowded} ORDER BY 1 LIMIT {SHOWN_ROWS})")
    return [
        f"Against its `cardinality`, the graph has {job.entry.name} to several {other.label} nodes at "
        f"{plural(number, f'{side.label} node')} that no row mentions: {sql.listed(each for (each,) in shown)}. "
        "Delete the extra relationships, or change `cardinality`."
    ]
