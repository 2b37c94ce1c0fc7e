"""A type's mappings, by the pair of labels that they join, and the pairs that one to-one limit spans."""

from dataclasses import dataclass

from graph_etl.graph.entities import Field, Relationships
from graph_etl.load import sql
from graph_etl.load.ends import Side, end_of
from graph_etl.load.feed import Feed
from graph_etl.load.job import Job
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import described
from graph_etl.model.mappings import RelationshipMapping
from graph_etl.model.sharing import only_adds_values, same_entities, sharing_entries


@dataclass(frozen=True, eq=False)
class Pair:
    """The mappings of a type between two labels.

    `single` has the sides, `a` and `b`, whose nodes have at most one neighbour, and `is_implied` says that only a
    table's primary key tells so.
    """

    relationships: Relationships
    layout: Layout
    sides: dict[str, Side]
    single: str
    is_implied: bool

    @property
    def identity(self) -> list[str]:
        """The staged columns that tell relationships apart."""
        return ["a", "b", *(each.column for each in self.layout.key)]

    @property
    def end_fields(self) -> list[Field]:
        """The keys of both ends."""
        return [each for side in self.sides.values() for each in side.key]

    @property
    def name(self) -> str:
        """SQL that names a relationship, from its identity."""
        start, end = (side.shown_by_id() for side in self.sides.values())
        key = described({each.name: each.column for each in self.layout.key})
        return f"concat_ws(', ', {start} || ' to ' || {end}, nullif({key}, ''))"

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
        return f"(SELECT *, {self.name} AS entity FROM {rows})"


def grouped_pairs(job: Job) -> list[list[Pair]]:
    """An entry's pairs. Those of one source that give the same nodes one neighbour are compared together."""
    feeds: dict[tuple[str, str], list[Feed]] = {}
    for feed in job.feeds:
        assert isinstance(feed.mapping, RelationshipMapping)
        feeds.setdefault(feed.mapping.labels, []).append(feed)
    groups: list[list[Pair]] = []
    for pair in (_pair(job, labels, each) for labels, each in feeds.items()):
        joined = [group for group in groups if any(_share_a_limit(pair, other) for other in group)]
        groups = [
            *(group for group in groups if group not in joined),
            [*(each for group in joined for each in group), pair],
        ]
    return groups


def picked_by(group: list[Pair]) -> list[Field]:
    """What a slice picks: relationships, or the nodes that have one neighbour.

    One changed row of a declared one-to-one can free a node for another row, and so on, so that picks everything.
    """
    pair = group[0]
    if pair.single == "ab" and (len(group) > 1 or not pair.is_implied):
        return []
    return pair.sides[pair.single[0]].key if pair.single else pair.end_fields + pair.layout.key


def column_of(feed: Feed, field: Field) -> str:
    """The source's column that a field of an end or of the key comes from."""
    side = field.column[0]
    return (end_of(feed, side).key if side in "ab" else feed.mapping.key)[field.name]


def is_foreign_sql(job: Job, pair: Pair) -> str:
    """SQL for whether a relationship of the graph has another writer's value in the properties of `scope`."""
    mappings = [m for each in sharing_entries(job.model, job.entry) for m in each.mappings]
    scopes = [each.scope for each in mappings if same_entities(each, pair.layout.own[0].mapping)]
    if not all(scopes) or any(feed.mapping.scope.keys() - feed.stamps.keys() for feed in pair.layout.own):
        return "false"
    # A scope that an earlier load wrote is still ours, so that changing it does not double the relationships.
    scopes += [each.scope for each in job.state.applied if each.scope]

    def differs(scope: dict[str, str]) -> str:
        fields = ((pair.layout.named(name), text) for name, text in scope.items())
        return sql.some(
            f"coalesce({field.column}::VARCHAR <> {sql.constant(text)}, false)" for field, text in fields if field
        )

    return sql.every(map(differs, scopes))


def _pair(job: Job, labels: tuple[str, str], feeds: list[Feed]) -> Pair:
    layout = Layout.of(feeds)
    feed, mapping = layout.own[0], layout.own[0].mapping
    assert isinstance(mapping, RelationshipMapping)
    single = "".join("ab"[end] for end in mapping.single_ends) if mapping.cardinality else _implied_sides(job, feed)
    return Pair(
        Relationships(job.entry.name, *labels),
        layout,
        {name: Side.of(job, feed, name) for name in "ab"},
        "" if only_adds_values(job.model, job.entry, mapping) else single,
        not mapping.cardinality,
    )


def _implied_sides(job: Job, feed: Feed) -> str:
    same_type = (each for entry in sharing_entries(job.model, job.entry) for each in entry.mappings)
    is_alone = sum(same_entities(each, feed.mapping) for each in same_type) == 1
    if not is_alone or feed.mapping.explode or not feed.source.primary_key:
        return ""
    return "".join(side for side in "ab" if feed.source.primary_key <= set(end_of(feed, side).key.values()))


def _share_a_limit(first: Pair, second: Pair) -> bool:
    sources = [{feed.mapping.source for feed in pair.layout.own} for pair in (first, second)]
    is_alike = (first.single, first.is_implied) == (second.single, second.is_implied) and sources[0] & sources[1]
    return bool(is_alike) and any(first.sides[side].label == second.sides[side].label for side in first.single)
