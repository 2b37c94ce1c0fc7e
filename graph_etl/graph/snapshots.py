"""Whether reads in many transactions saw one state of the graph. A bookmark changes only with a commit."""

import time

from graph_etl.graph.connection import Graph

POLL_SECONDS = 0.5


class GraphChanged(Exception):
    """Something was committed during a read that needs a quiet graph."""


class Snapshot:
    """Remembers the graph's bookmarks when it is created, to detect later commits."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._bookmarks = graph.retried(self._current_bookmarks)
        self._polled = time.monotonic()

    def is_current(self) -> bool:
        """Whether nothing has been committed since the snapshot was taken."""
        return self._graph.retried(self._current_bookmarks) == self._bookmarks

    def poll(self) -> None:
        """Raise `GraphChanged` soon after a commit. Most calls cost nothing."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            if not self.is_current():
                raise GraphChanged
            self._polled = time.monotonic()

    def _current_bookmarks(self) -> frozenset[str]:
        with self._graph.session() as session:
            session.run("RETURN 1").consume()
            return session.last_bookmarks().raw_values
