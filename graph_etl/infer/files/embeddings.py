"""Tells embeddings from other lists of floats, such as a series of readings, which must keep their 64 bits."""

from collections.abc import Iterator

from graph_etl.infer.names import words
from graph_etl.model.columns import MOST_DIMENSIONS
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import FLOAT_LIST

_WORDS = {"embedding", "embeddings", "emb", "vector", "vec"}
FEWEST_NAMED = 4  # A shorter vector is more likely a position or a velocity.
FEWEST_UNNAMED = 32


def find_embeddings(workspace: Workspace, staged: StagedSource) -> Iterator[tuple[str, int, str]]:
    """Each column whose lists have one length, and a telling name or the norm 1: its name, length and the evidence."""
    for name in (name for name, kind in staged.kinds.items() if kind == FLOAT_LIST and name in staged.filled):
        column = staged.column(name)
        rows = staged.rows.where(f"reason IS NULL AND {column} IS NOT NULL")
        measured = rows.select(size=f"len({column})", square=f"list_dot_product({column}, {column})")
        ((size, is_even, is_finite, is_normal),) = workspace.rows(
            "SELECT min(size), min(size) = max(size), bool_and(square < 1e70), bool_and(abs(square - 1) < 0.02) "
            f"FROM {measured}"
        )
        if not (is_even and is_finite and size <= MOST_DIMENSIONS):
            continue
        if size >= FEWEST_NAMED and _WORDS & set(words(name)):
            yield name, size, f"an embedding by its name, and every list has {size:,} numbers"
        elif size >= FEWEST_UNNAMED and is_normal:
            yield name, size, f"an embedding, since every list has {size:,} numbers and the norm 1"
