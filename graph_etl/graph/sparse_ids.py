"""Lists the ids of more entities than one query may collect, where seeking every id between them would cost more.

Deleting leaves such gaps. The block format has them from the start: a relationship's id holds its node and its type.
"""

from collections.abc import Iterator
from typing import NamedTuple

from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Nodes, Relationships, guard
from graph_etl.threads import map_ahead

BUCKET_IDS = 2500
SEEKS_PER_STEP = 10  # To list an id, or to walk from a node, takes as long as about so many seeks that find nothing.


class Bucket(NamedTuple):
    """The first and the last of some ids that lie close together, and how many entities they stand for."""

    low: int
    high: int
    entities: int


def id_lists(graph: Graph, entities: Entities, seeks: int, most_ids: int) -> Iterator[list[int]] | None:
    """Lists of about `most_ids` at most that together hold every id. None if so many `seeks` would be quicker."""
    owner = "e" if isinstance(entities, Nodes) else "a"
    found = graph.rows(
        f"MATCH {entities.pattern} RETURN id({owner}) / {BUCKET_IDS} AS bucket, min(id({owner})), max(id({owner})), "
        "count(*)"
    )
    buckets = sorted(Bucket(*record[1:]) for record in found)
    total = sum(bucket.entities for bucket in buckets)
    if isinstance(entities, Nodes):  # Nothing leads to a node, so each list takes a scan of the label.
        groups = list(_groups(buckets, most_ids))
        return _scanned(graph, entities, groups) if total * (len(groups) + SEEKS_PER_STEP) < seeks else None
    steps = total + sum(bucket.high + 1 - bucket.low for bucket in buckets)
    return _walked(graph, entities, buckets, most_ids) if steps * SEEKS_PER_STEP < seeks else None


def _groups(buckets: list[Bucket], most_entities: int) -> Iterator[list[Bucket]]:
    """Runs of buckets. Only a single bucket can have more entities than the limit."""
    group: list[Bucket] = []
    size = 0
    for bucket in buckets:
        if group and size + bucket.entities > most_entities:
            yield group
            group, size = [], 0
        group.append(bucket)
        size += bucket.entities
    if group:
        yield group


def _scanned(graph: Graph, nodes: Nodes, groups: list[list[Bucket]]) -> Iterator[list[int]]:
    cypher = f"MATCH {nodes.pattern} WHERE $low <= id(e) <= $high RETURN collect(id(e))"
    return (graph.rows(cypher, low=group[0].low, high=group[-1].high)[0][0] for group in groups)


def _walked(graph: Graph, relationships: Relationships, buckets: list[Bucket], most_ids: int) -> Iterator[list[int]]:
    """Walk from the start nodes. Those of a bucket with too many relationships are walked once for each page."""
    cypher = (
        "UNWIND $spans AS span MATCH (a) WHERE id(a) IN range(span[0], span[1]) "
        f"CALL (a) {{ MATCH (a)-[e{relationships.type_test}]->() RETURN id(e) AS found }} "
        f"{guard(then='found % $pages = $page')} RETURN collect(found)"
    )
    # Smaller groups let the reading start while the next list is made.
    parts = (
        {"spans": [[bucket.low, bucket.high] for bucket in group], "page": page, "pages": pages}
        for group in _groups(buckets, most_ids // 4)
        for pages in [-(-group[0].entities // most_ids)]
        for page in range(pages)
    )
    return map_ahead(lambda part: graph.run(cypher, part, replan=True).records[0][0], parts, 1)
