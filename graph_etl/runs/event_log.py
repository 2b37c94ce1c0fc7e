"""Dagster's SQLite event log, in the same files, with connections that stay open.

Dagster opens a database for each statement and syncs it on closing, which is most of the time of a small load.
"""

import os
import threading
from contextlib import AbstractContextManager
from typing import Any, Self

import sqlalchemy as sa
from dagster import EventLogEntry

# Dagster documents this path for dagster.yaml, and exports the class under no other.
from dagster._core.storage.event_log import SqliteEventLogStorage  # noqa: PLC2701

BUSY_SECONDS = 30
OPEN_DATABASES = 8  # Each run has a database, and the UI reads any number of runs.


class OpenEventLog(SqliteEventLogStorage):
    """An event log that caches its connections. It overrides only methods of Dagster's storage interface."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str | None, sa.Engine] = {}  # The most recently used is last.
        self._engines_lock = threading.Lock()
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[sa.Connection]:
        return self._cached_engine(run_id).begin()

    def index_connection(self) -> AbstractContextManager[sa.Connection]:
        return self._cached_engine(None).begin()

    def has_table(self, table_name: str) -> bool:
        with self.index_connection() as connection:
            return connection.dialect.has_table(connection, table_name)

    def store_event(self, event: EventLogEntry) -> None:
        super().store_event(event)
        # The UI follows a run by watching this file, but an open database writes only to its write-ahead log.
        os.utime(self.path_for_shard(event.run_id))

    def store_asset_check_event(self, event: EventLogEntry, event_id: int | None) -> None:
        """Skip the plan of a check for each partition, each of which would need a result of its own.

        In a run over time partitions, Dagster makes that plan whatever the check's spec says.
        """
        if not getattr(event.get_dagster_event().event_specific_data, "partitions_subset", None):
            super().store_asset_check_event(event, event_id)

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()

    def _cached_engine(self, run_id: str | None) -> sa.Engine:
        with self._engines_lock:
            engine = self._engines.pop(run_id) if run_id in self._engines else self._open_engine(run_id)
            self._engines[run_id] = engine
            if len(self._engines) > OPEN_DATABASES:
                self._engines.pop(next(iter(self._engines))).dispose()
            return engine

    def _open_engine(self, run_id: str | None) -> sa.Engine:
        """An engine for a run's database, or for the index. Dagster's own connection first creates the tables."""
        with super().index_connection() if run_id is None else super().run_connection(run_id) as connection:
            url = connection.engine.url
        engine = sa.create_engine(url, connect_args={"timeout": BUSY_SECONDS}, max_overflow=-1)
        # With a write-ahead log, this risks only the last events in a power cut, and never the file.
        sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL"))
        return engine
