"""A fast test for duplicate keys, which most loads run on all their rows."""

import numpy as np

from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace

MOST_SORTED_ROWS = 5_000_000  # Their hashes take 80 MB while they are joined.


def may_repeat(workspace: Workspace, rows: Relation, identity: list[str]) -> bool:
    """False only if no two rows share an identity. Sorting hashes is several times faster than grouping."""
    held, count, columns = [], 0, sql.listed(identity)
    for batch in workspace.batches(f"SELECT hash({columns}) FROM {rows}", is_scan=True):
        held.append(batch[0].to_numpy())
        if not count and _has_duplicates(held):  # Rows that repeat by design mostly show it at once.
            return True
        if (count := count + len(batch)) > MOST_SORTED_ROWS:
            held.clear()
            return bool(workspace.rows(f"SELECT 1 FROM {rows} GROUP BY {columns} HAVING count(*) > 1 LIMIT 1"))
    return len(held) > 1 and _has_duplicates(held)


def _has_duplicates(parts: list[np.ndarray]) -> bool:
    hashes = np.concatenate(parts)
    hashes.sort()
    return bool((hashes[1:] == hashes[:-1]).any())
