"""Finds the nodes that relationships' rows refer to."""

from dataclasses import dataclass

from graph_etl.errors import GraphEtlError
from graph_etl.graph import schema
from graph_etl.graph.entities import Field, Nodes
from graph_etl.load import sql
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed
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

    def shown_by_id(self) -> str:
        """SQL that names the node, from its id."""
        found = f"(SELECT {self.shown} FROM {self.keyed} node WHERE node.{self.name} = {self.name}_id)"
        fallback = f"CASE WHEN {self.name} IS NULL THEN 'none' ELSE {sql.constant('another ' + self.label)} END"
        return f"coalesce((SELECT {found} FROM (SELECT {self.name} AS {self.name}_id)), {fallback})"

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


class Ends:
    """Both sides of the relationships between two labels."""

    def __init__(self, job: Job, feed: Feed) -> None:
        self._job = job
        self.sides = {name: Side.of(job, feed, name) for name in "ab"}
        self.columns = [column for side in self.sides.values() for column in side.columns]

    def deletion_marks(self, feed: Feed) -> list[str]:
        """The columns by which a row says that the node at one of its own ends is deleted."""
        return [
            node.deleted_when
            for end in (end_of(feed, name) for name in self.sides)
            for entry in self._job.model.nodes_with(end.label)
            for node in entry.mappings
            if node.deleted_when
            and (node.source, node.key) == (feed.mapping.source, end.key)
            and not feed.mapping.deleted_when
        ]

    def resolve(self, mapped: list[Mapped], *, whole: bool) -> list[str]:
        """For each mapping, its rows with the ids `a` and `b`, and whether the graph `lacks` a node that they name."""
        for side in self.sides.values():
            side.look_up(self._job, [f"{each.rows} WHERE status <> {FILTERED}" for each in mapped], whole=whole)
        return list(map(self._resolved, mapped))

    def _resolved(self, mapped: Mapped) -> str:
        job, sides = self._job, self.sides.values()
        joins = " ".join(f"LEFT JOIN {side.keyed} USING ({sql.listed(side.columns)})" for side in sides)
        joined = f"(FROM {mapped.rows} WHERE status <> {FILTERED}) {joins}"
        absent = [f"{side.name} IS NULL AND {side.is_given}" for side in sides]
        selected = f"* EXCLUDE (why, {sql.listed(self.columns)}), {sql.some(absent)} AS lacks"
        rows = job.workspace.table("resolved", f"SELECT {selected} FROM {joined}")
        counts = f"status = {ACCEPTED} AND part IS NOT NULL"
        if mapped.feed.mapping.delete:  # A deleted row's end may be gone too.
            job.ledger.tally(f"{rows} WHERE {counts} AND lacks AND gone", "filtered", out_of="duplicates")
        if missing := job.ledger.tally(f"{rows} WHERE {counts} AND lacks AND NOT gone", "missing_node", "duplicates"):
            said = (
                f"CASE WHEN {test} THEN 'there is no ' || {side.shown} END"
                for test, side in zip(absent, sides, strict=True)
            )
            why = f"concat_ws(', and ', {sql.listed(said)}) || '.'"
            query = f"SELECT row, {why} AS why FROM {joined} WHERE {counts} AND {sql.some(absent)} AND NOT gone"
            self._reject(mapped.feed, f"FROM {job.workspace.table('waiting', query)}", missing)
        return rows

    def _reject(self, feed: Feed, rows: str, missing: int) -> None:
        assert isinstance(feed.mapping, RelationshipMapping)
        problem = f"{feed.mapping.source} has {plural(missing, 'row')} with an end that is not in the graph:"
        fix = "Load those nodes first, give their label a mapping that makes them, or set `on_missing_node: skip`."
        self._job.waiting[feed.number] = rows
        self._job.ledger.reject(feed.source, rows, problem if feed.mapping.on_missing_node == "fail" else None, fix)


def end_of(feed: Feed, side: str) -> End:
    """A mapping's `from` for the side `a`, and its `to` for `b`."""
    assert isinstance(feed.mapping, RelationshipMapping)
    return feed.mapping.start if side == "a" else feed.mapping.end
