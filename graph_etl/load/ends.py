"""Finds the nodes that relationships' rows refer to."""

from collections.abc import Iterable
from dataclasses import dataclass

from graph_etl.errors import GraphEtlError
from graph_etl.graph import schema
from graph_etl.graph.entities import Field, Nodes
from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.job import Job
from graph_etl.load.ledger import described, plural
from graph_etl.load.mapped import ACCEPTED, FILTERED, Mapped
from graph_etl.model.mappings import End, RelationshipMapping


@dataclass
class Side:
    """The start `a` or end `b` of relationships. Rows hold its key as `a0`, `a1`...; `ids` as `k0`, `k1`..."""

    name: str
    label: str
    key: list[Field]
    ids: str = ""

    @classmethod
    def of(cls, job: Job, feed: Feed, name: str) -> "Side":
        """A side whose key has the kinds that the label's nodes have."""
        end = end_of(feed, name)
        kinds = job.holdings.key_kinds(end.label, list(end.key)) or list(map(feed.kind, end.key.values()))
        return cls(
            name, end.label, [Field(f"{name}{n}", *each) for n, each in enumerate(zip(end.key, kinds, strict=True))]
        )

    @property
    def columns(self) -> list[str]:
        """The staged columns of the reference."""
        return [each.column for each in self.key]

    @property
    def is_given(self) -> str:
        """SQL for whether a row refers to a node here."""
        return sql.every(f"{column} IS NOT NULL" for column in self.columns)

    @property
    def shown(self) -> str:
        """SQL that names the node, from the reference's columns."""
        return f"{sql.constant(self.label + ' with ')} || {described({each.name: each.column for each in self.key})}"

    @property
    def keyed(self) -> str:
        """A relation of each node's id under the side's name, and its key under the reference's columns."""
        key = sql.listed(f"k{n} AS {column}" for n, column in enumerate(self.columns))
        return f"(SELECT id AS {self.name}, {key} FROM {self.ids})"

    def shown_by_id(self, *others: "Side") -> str:
        """SQL that names the node from its id, which may also be that of a node at the same side of other labels."""
        found = (
            f"(SELECT {side.shown} FROM {side.keyed} node WHERE node.{self.name} = {self.name}_id)"
            for side in (self, *others)
        )
        fallback = f"CASE WHEN {self.name} IS NULL THEN 'none' ELSE {sql.constant('another ' + self.label)} END"
        return (
            f"coalesce((SELECT coalesce({sql.listed(found)}) FROM (SELECT {self.name} AS {self.name}_id)), {fallback})"
        )

    def look_up(self, job: Job, rows: list[str], *, whole: bool) -> None:
        """Fetch the ids of the nodes that these relations refer to, or of the `whole` label."""
        key = [each._replace(column=f"k{n}") for n, each in enumerate(self.key)]
        renamed = sql.listed(f"{column} AS k{n}" for n, column in enumerate(self.columns))
        wanted = sql.union(f"SELECT {renamed} FROM {each}" for each in rows)
        self.ids = job.holdings.ids(self.label, key, None if whole else wanted)
        graph, by = job.holdings.graph, sql.listed(self.columns)
        if graph and schema.is_unique(graph, Nodes(self.label), [each.name for each in key]):
            return
        used = f"{self.keyed} SEMI JOIN {wanted} w({by}) USING ({by})"
        twins = f"SELECT {self.shown}, count(*) FROM {used} GROUP BY {by} HAVING count(*) > 1 LIMIT 5"
        if found := job.workspace.rows(twins):
            raise GraphEtlError(
                f"References are ambiguous: the graph has {'; '.join(f'{n} of {node}' for node, n in found)}. "
                "Merge those nodes, or refer to a label whose key is unique."
            )


def deletion_marks(job: Job, feed: Feed, side: str) -> list[str]:
    """The columns by which a row says that the node at one of its own ends is deleted."""
    end = end_of(feed, side)
    return [
        node.deleted_when
        for entry in job.model.nodes_with(end.label)
        for node in entry.mappings
        if node.deleted_when
        and (node.source, node.key) == (feed.mapping.source, end.key)
        and not feed.mapping.deleted_when
    ]


def with_ids(sides: Iterable[Side], rows: str) -> str:
    """The rows that are not filtered out, joined to the ids `a` and `b`. A node that the graph lacks is NULL."""
    joins = " ".join(f"LEFT JOIN {side.keyed} USING ({sql.listed(side.columns)})" for side in sides)
    return f"(FROM {rows} WHERE status <> {FILTERED}) {joins}"


def resolve(job: Job, sides: list[Side], mapped: Mapped, rows: str) -> str:
    """A table of some of a mapping's rows with the ids `a` and `b`, and whether the graph `lacks` a node of theirs."""
    feed, joined = mapped.feed, with_ids(sides, rows)
    absent = [f"{side.name} IS NULL AND {side.is_given}" for side in sides]
    columns = sql.listed(column for side in sides for column in side.columns)
    # A deleted row's end may be gone too. So is the end of an earlier row, once a later row has deleted that node.
    excuses = ["gone"]
    for side, is_absent in zip(sides, absent, strict=True):
        if deletion_marks(job, feed, side.name):
            key = sql.listed(side.columns)
            excuses.append(f"{is_absent} AND ({key}) IN (SELECT {key} FROM {mapped.rows} WHERE deletes_{side.name})")
    excused = f"coalesce({sql.some(excuses)}, false)"
    selected = f"* EXCLUDE (why, {columns}), {sql.some(absent)} AS lacks, {excused} AS is_excused"
    resolved = job.workspace.table("resolved", f"SELECT {selected} FROM {joined}")
    counts = f"status = {ACCEPTED} AND part IS NOT NULL"
    if feed.mapping.delete or len(excuses) > 1:
        job.ledger.tally(f"{resolved} WHERE {counts} AND lacks AND is_excused", "filtered")
    if missing := job.ledger.tally(f"{resolved} WHERE {counts} AND lacks AND NOT is_excused", "missing_node"):
        said = (
            f"CASE WHEN {test} THEN 'there is no ' || {side.shown} END"
            for test, side in zip(absent, sides, strict=True)
        )
        why = f"concat_ws(', and ', {sql.listed(said)}) || '.'"
        query = f"SELECT row, {why} AS why FROM {joined} WHERE {counts} AND {sql.some(absent)} AND NOT {excused}"
        _reject(job, feed, f"FROM {job.workspace.table('waiting', query)}", missing)
    return resolved


def _reject(job: Job, feed: Feed, rows: str, missing: int) -> None:
    assert isinstance(feed.mapping, RelationshipMapping)
    problem = f"{feed.mapping.source} has {plural(missing, 'row')} with an end that is not in the graph:"
    fix = "Load those nodes first, give their label a mapping that makes them, or set `on_missing_node: skip`."
    job.waiting.setdefault(feed.number, []).append(rows)
    job.ledger.reject(feed.source, rows, problem if feed.mapping.on_missing_node == "fail" else None, fix)


def end_of(feed: Feed, side: str) -> End:
    """A mapping's `from` for the side `a`, and its `to` for `b`."""
    assert isinstance(feed.mapping, RelationshipMapping)
    return feed.mapping.start if side == "a" else feed.mapping.end
