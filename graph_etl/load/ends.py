"""Finds the nodes that relationships' rows refer to."""

from dataclasses import dataclass

from graph_etl.errors import GraphEtlError
from graph_etl.graph import schema
from graph_etl.graph.entities import Field, Nodes
from graph_etl.load import sql
from graph_etl.load.job import Job
from graph_etl.load.layout import Feed
from graph_etl.load.ledger import described
from graph_etl.model.mappings import End, RelationshipMapping


@dataclass
class Side:
    """The start (`a`) or end (`b`) of relationships. Rows hold its key as `a0`, `a1`...; `ids` as `k0`, `k1`..."""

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
        return f"(SELECT id AS {self.name}, {sql.listed(f'k{n} AS {c}' for n, c in enumerate(self.columns))} FROM {self.ids})"

    def shown_by_id(self) -> str:
        """SQL that names the node, from its id."""
        found = f"(SELECT {self.shown} FROM {self.keyed} node WHERE node.{self.name} = {self.name}_id)"
        fallback = f"CASE WHEN {self.name} IS NULL THEN 'none' ELSE {sql.constant('another ' + self.label)} END"
        return f"coalesce((SELECT {found} FROM (SELECT {self.name} AS {self.name}_id)), {fallback})"

    def look_up(self, job: Job, rows: list[str], *, whole: bool) -> None:
        """Fetch the ids of the nodes that these relations refer to, or of the `whole` label."""
        key = [each._replace(column=f"k{n}") for n, each in enumerate(self.key)]
        renamed = sql.listed(f"{column} AS k{n}" for n, column in enumerate(self.columns))
        wanted = " UNION ALL ".join(f"SELECT {renamed} FROM {each}" for each in rows)
        self.ids, _ = job.holdings.nodes(self.label, key, [], None if whole else f"({wanted})")
        graph, by = job.holdings.graph, sql.listed(self.columns)
        if graph and schema.is_unique(graph, Nodes(self.label), [each.name for each in key]):
            return
        used = (
            f"{self.keyed} SEMI JOIN ({wanted}) w ON {sql.every(f'w.k{n} = {c}' for n, c in enumerate(self.columns))}"
        )
        if twins := job.workspace.rows(
            f"SELECT {self.shown}, count(*) FROM {used} GROUP BY {by} HAVING count(*) > 1 LIMIT 5"
        ):
            raise GraphEtlError(
                f"References are ambiguous: the graph has {'; '.join(f'{n} of {node}' for node, n in twins)}. "
                "Merge those nodes, or refer to a label whose key is unique."
            )


def end_of(feed: Feed, side: str) -> End:
    """A mapping's `from` for the side `a`, and its `to` for `b`."""
    assert isinstance(feed.mapping, RelationshipMapping)
    return feed.mapping.start if side == "a" else feed.mapping.end
