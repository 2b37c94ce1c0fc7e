"""Dagster's SQLite event log, in the same files, for a process that writes one run.

Dagster opens a database for each statement and syncs it on closing, which is most of the time of a small load.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

import sqlalchemy as sa
from dagster._core.storage.event_log import SqliteEventLogStorage

BUSY_SECONDS = 30


class OpenEventLog(SqliteEventLogStorage):
    """Keeps each database open once Dagster has set it up."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str, sa.Engine] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[sa.Connection]:
        return self._kept_open(str(run_id), super().run_connection(run_id))

    def index_connection(self) -> AbstractContextManager[sa.Connection]:
        return self._kept_open("index", super().index_connection())

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()

    @contextmanager
    def _kept_open(self, shard: str, setting_up: AbstractContextManager[sa.Connection]) -> Iterator[sa.Connection]:
        if shard not in self._engines:
            with setting_up:
                engine = sa.create_engine(self.conn_string_for_shard(shard), connect_args={"timeout": BUSY_SECONDS})
            # With a write-ahead log, this risks only the last events in a power cut, and never the file.
            sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = NORMAL"))
            self._engines[shard] = engine
        with self._engines[shard].begin() as connection:
            yield connection
