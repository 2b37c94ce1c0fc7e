"""Dagster's SQLite event log, in the same files, for a process that writes one run.

Dagster opens a database for each statement and syncs it on closing, which is most of the time of a small load.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

import sqlalchemy as sa
from dagster import EventLogEntry
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationPlanned
from dagster._core.events import ASSET_EVENTS
from dagster._core.storage.event_log import SqlEventLogStorageTable, SqliteEventLogStorage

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

    def has_table(self, table_name: str) -> bool:
        with self.index_connection() as connection:
            return connection.dialect.has_table(connection, table_name)

    def store_event_batch(self, events: Sequence[EventLogEntry]) -> None:
        """A backfill has two events for each partition of each asset. These go in one transaction for each file."""
        of_assets = [each for each in events if each.dagster_event_type in ASSET_EVENTS]
        rows, insert = list(map(self._event_to_row, of_assets)), SqlEventLogStorageTable.insert()
        if rows:
            with self.run_connection(events[0].run_id) as connection:
                connection.execute(insert, rows)
            with self.index_connection() as connection:
                ids = [connection.execute(insert, row).lastrowid for row in rows]
                self._store_asset_event_tags(connection, of_assets, ids)
                # An asset's own row tells only of its latest event of each type.
                latest = {(row["asset_key"], row["dagster_event_type"]): n for n, row in enumerate(rows)}
                for n in sorted(latest.values()):
                    self._store_asset_event(connection, of_assets[n], ids[n])
        super().store_event_batch([_as_one(each) for each in events if each.dagster_event_type not in ASSET_EVENTS])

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


def _as_one(entry: EventLogEntry) -> EventLogEntry:
    """Our checks have no partitions. Dagster would plan one for each of the run's, and leave those pending."""
    event = entry.dagster_event
    if not event or not isinstance(planned := event.event_specific_data, AssetCheckEvaluationPlanned):
        return entry
    whole = AssetCheckEvaluationPlanned(asset_key=planned.asset_key, check_name=planned.check_name)
    return entry._replace(dagster_event=event._replace(event_specific_data=whole))
