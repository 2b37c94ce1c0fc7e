import random
from types import SimpleNamespace

import pytest

from graph_etl.graph.batches import Stream, Tiles
from graph_etl.graph.statements import Statement
from graph_etl.load.sender import Sender
from graph_etl.staging.workspace import open_workspace

CREATE, DELETE = Statement("", "relationships_created"), Statement("", "relationships_deleted")
TO_ONE = [(pet, 1000 + pet % 7) for pet in range(300)]
FROM_ONE = [(owner, pet) for pet, owner in TO_ONE]


def handed_out(statement, pairs):
    """The kind of batches that writers would be given for shuffled pairs, and all their rows in order."""
    seen = []

    def write(_statement, batches, *_):
        seen.append(
            (type(batches), [(row["a"], row["b"]) for rows in batches.for_writer() for row in rows.to_pylist()])
        )

    writer = SimpleNamespace(write=write, graph=SimpleNamespace(writers=2, settings=SimpleNamespace(batch_size=20)))
    values = ", ".join(map(str, random.Random(0).sample(pairs, len(pairs))))
    with open_workspace() as workspace:
        Sender(workspace, writer).by_ends(statement, workspace.table("pairs", f"FROM (VALUES {values}) t(a, b)"))
    (only,) = seen
    return only


def test_to_one_relationships_go_in_the_order_of_their_shared_end():
    assert handed_out(CREATE, TO_ONE) == (Stream, sorted(TO_ONE, key=lambda pair: pair[::-1]))
    assert handed_out(CREATE, FROM_ONE) == (Stream, sorted(FROM_ONE))


@pytest.mark.parametrize(
    ("statement", "pairs"),
    [(CREATE, [*TO_ONE, (0, 1001)]), (CREATE, [(n, n // 2) for n in range(300)]), (DELETE, TO_ONE)],
    ids=["both ends shared", "a node at either end", "deleting"],
)
def test_other_relationships_go_in_tiles_and_each_once(statement, pairs):
    kind, rows = handed_out(statement, pairs)
    assert (kind, sorted(rows)) == (Tiles, sorted(pairs))
