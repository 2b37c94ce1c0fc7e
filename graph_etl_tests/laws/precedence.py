"""Which of an entity's rows give its values: first within each mapping, then across mappings."""

from itertools import combinations, groupby, product
from typing import NamedTuple

from graph_etl_tests.laws.models import Mapping, Output, RelationshipMapping

OTHER_SIDE = {"start": "end", "end": "start"}
LOWEST = -1


class Tie(Exception):
    """Rows disagree, and nothing says which wins."""


class Claim(NamedTuple):
    """What one mapping says of one entity. `values` has an item for each column."""

    mapping: Mapping
    values: dict
    cursor: int
    partition: str
    latest: int
    position: int  # Of its row in the source, where that is known.

    @property
    def is_tombstone(self):
        return bool(self.values.get("gone"))


def cursor_of(mapping, row):
    return row["v"] if mapping.source.has_cursor and row["v"] is not None else LOWEST


def partition_of(mapping, row):
    return row["part"] if mapping.source.partitioned_by else ""


def latest_of(mapping, row):
    return row["rank"] if mapping.on_conflict == "latest" and row["rank"] is not None else LOWEST


def highest(items, key):
    top = max(map(key, items), default=None)
    return [each for each in items if key(each) == top]


def claim_of(mapping, rows, columns):
    """`latest`, the partition and `first` or `last` pick whole rows. Those that remain merge field by field."""
    rows = highest(rows, lambda row: (latest_of(mapping, row), partition_of(mapping, row)))
    rows = {"first": rows[:1], "last": rows[-1:]}.get(mapping.on_conflict, rows)
    cursor = max(cursor_of(mapping, row) for row in rows)
    claim = Claim(
        mapping, {}, cursor, partition_of(mapping, rows[0]), latest_of(mapping, rows[0]), rows[0].get("position", 0)
    )

    def settle(column, rows):
        givers = highest([row for row in rows if row[column] is not None], lambda row: cursor_of(mapping, row))
        if len({row[column] for row in givers}) > 1:
            raise Tie(f"{mapping.asset}: {column}")
        claim.values[column] = givers[0][column] if givers else None

    if "gone" in columns:
        settle("gone", [row | {"gone": bool(row["gone"])} for row in rows])
        if tombstones := [cursor_of(mapping, row) for row in rows if row["gone"]]:
            rows = [row for row in rows if cursor_of(mapping, row) > max(tombstones)]
    for column in set(columns) - {"gone"}:
        settle(column, rows)
    return claim


def winning_offer(mappings, offers):
    """The winning one of some (claim, column), or None if all are blank. `mappings` are in rising order."""
    offers = [(claim, column) for claim, column in offers if claim.values[column] is not None]
    lacking = {each.asset for each in mappings if each.on_conflict != "latest"}
    # Neighbouring assets whose mappings all have `latest` go by it. Any other asset comes before or after them.
    groups = [list(group) for _, group in groupby(mappings, lambda each: each.asset in lacking)]
    offers = highest(offers, lambda offer: [offer[0].mapping in group for group in reversed(groups)])
    offers = highest(offers, lambda offer: 0 if offer[0].mapping.asset in lacking else offer[0].latest)
    # Neighbouring mappings of one source form a run, within which the newer row counts before their order.
    runs = [number for number, (_, run) in enumerate(groupby(mappings, lambda each: each.source)) for _ in run]

    def rank(offer):
        claim = offer[0]
        place = mappings.index(claim.mapping)
        return runs[place], claim.partition, claim.cursor, place

    return max(offers, key=rank, default=None)


def winning_value(mappings, offers):
    offer = winning_offer(mappings, offers)
    return offer and offer[0].values[offer[1]]


def neighbour(mappings, rows, side):
    """The one node that a to-one leads to from `side`, or None. `rows` has that node's rows for each mapping."""
    offers = []
    for run in (list(run) for _, run in groupby(mappings, lambda each: each.source)):
        rivals = []
        for mapping in (each for each in run if rows.get(each)):
            column = getattr(mapping, OTHER_SIDE[side]).column
            reference = claim_of(mapping, rows[mapping], [column]).values[column]
            # A newer row with an empty reference does not make this one newer.
            givers = [row for row in rows[mapping] if row[column] == reference]
            rivals.append((claim_of(mapping, givers, [column]), column))
        # A rule that all mappings of one source have picks whole rows among them too.
        rules = {each.on_conflict for each in run}
        sign = {"first": -1, "last": 1}.get(run[0].on_conflict, 0) if len(rules) == 1 else 0
        by_latest = rules == {"latest"}
        ranks = [(claim.latest * by_latest, claim.partition, claim.position * sign) for claim, _ in rivals]
        offers += [offer for offer, rank in zip(rivals, ranks, strict=True) if rank == max(ranks)]
    offer = winning_offer(mappings, offers)
    return offer and getattr(offer[0].mapping, OTHER_SIDE[side]).node(offer[0].values)


def upserted_row(output, rows):
    winners = highest(rows, lambda row: (partition_of(output, row), cursor_of(output, row)))
    if len(winners) > 1:
        raise Tie(output.asset)
    return winners[0]


def could_tie(model, source, rows):
    """Whether any two rows tie. Rows that outrank them may be in a partition not yet loaded, or be skipped."""
    mappings = [each for each in model.mappings if each.source == source]
    try:
        for mapping in mappings:
            for pair in combinations(filter(mapping.takes, rows), 2):
                settle_pair(mapping, list(pair))
    except Tie:
        return True
    to_one = [each for each in mappings if getattr(each, "cardinality", None) and not each.name]
    return any(lead_to_two_labels(*pair, rows) for pair in combinations(to_one, 2))


def lead_to_two_labels(first, second, rows):
    """Mappings that lead to different labels have no order, so only a newer row settles a node's neighbour."""

    def standing(row):
        return row[first.start.column], partition_of(first, row), cursor_of(first, row)

    pairs = product(filter(first.takes, rows), filter(second.takes, rows))
    are_rivals = first.entry == second.entry and first.end.label != second.end.label
    return are_rivals and any(standing(one) == standing(other) for one, other in pairs)


def settle_pair(mapping, pair):
    first, second = map(mapping.entity, pair)
    if isinstance(mapping, Output):
        if first == second and mapping.upserts:
            upserted_row(mapping, pair)
    elif first == second:
        claim_of(mapping, pair, mapping.columns)
    elif isinstance(mapping, RelationshipMapping) and not mapping.name:
        for side in mapping.single_sides:
            if getattr(first, side) and getattr(first, side) == getattr(second, side):
                neighbour([mapping], {mapping: pair}, side)
