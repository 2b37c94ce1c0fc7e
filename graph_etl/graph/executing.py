"""Runs users' own Cypher statements, which may write."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.write import DATA_COUNTERS

COUNTERS = (*DATA_COUNTERS, "indexes_added", "indexes_removed", "constraints_added", "constraints_removed")


def execute(graph: Graph, statements: Sequence[str], parameters: Mapping[str, Any]) -> dict[str, int]:
    """Commit each statement in turn, and sum Neo4j's counters. None is retried, since it may not be idempotent."""
    counters = Counter[str]()
    for number, statement in enumerate(statements, 1):
        try:
            with graph.explained(), graph.session() as session:
                counted = session.run(statement, dict(parameters)).consume().counters
        except ServerError as error:
            place = f"Statement {number} of {len(statements)} failed, and those before it are committed. "
            raise ServerError(f"{place}{error}" if number > 1 else str(error), error.code) from None
        counters += {name: getattr(counted, name) for name in COUNTERS}
    return dict(counters)
