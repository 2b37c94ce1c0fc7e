"""Reads a topic from a mapping's saved offsets to the end as it stood when the run first looked."""

from collections.abc import Generator, Iterator

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.state_format import TopicMark
from graph_etl.model.kafka import MESSAGE_COLUMNS
from graph_etl.sources.headers import column_names
from graph_etl.sources.kafka.client import Extent, Topic
from graph_etl.sources.kafka.messages import MessageParser
from graph_etl.sources.reader import Reader, ReadResult, Request, Rows, numbered
from graph_etl.sources.topics import NOTES, Position, TopicRead

SAMPLED_OFFSETS = 20


class KafkaReader(Reader):
    """The `kafka` source."""

    has_header = False

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        assert self.source.kafka
        self._settings, self._position = self.source.kafka, request.position or Position()
        self.topic = Topic(self._settings)

    def header(self) -> list[str] | None:
        """Only change events have all their table's columns. Those of the last few are taken."""
        topic, parser = self.topic, MessageParser(self.request)
        offsets = topic.extent().offsets
        if not self._settings.envelope:
            return None
        last = {number: found[-SAMPLED_OFFSETS:] for number, found in offsets.items()}
        names = [
            name for number, batch in topic.batches(last) for name in parser.rows(number, batch, 0).table.column_names
        ]
        return (
            column_names([*dict.fromkeys([*names, *self.source.optional_columns, *MESSAGE_COLUMNS])])
            if parser.has_whole_rows
            else None
        )

    def read(self) -> Generator[Rows, None, ReadResult]:
        topic, parser, position = self.topic, MessageParser(self.request), self._position
        extent = topic.extent()
        mark = next((mark for mark in position.marks if mark.id == extent.topic_id), None)
        warnings = list(self._losses(extent, mark))
        read_before = mark.offsets if mark and not position.repeats_all else {}
        offsets = {
            number: range(
                found.start if position.rereads else max(read_before.get(number, 0), found.start),
                self._end(extent, number, mark),
            )
            for number, found in extent.offsets.items()
        }
        for number, batch in topic.batches(offsets):
            yield parser.rows(number, batch, read_before.get(number, 0))
        yield Rows(self._settings.topic, pa.table({}), numbered(0, 0), messages=NOTES.empty_table())
        is_truncated = any(found.start for found in extent.offsets.values())
        # A few messages need not show every column. The first read that had any has checked the names.
        shows_columns = parser.has_whole_rows and not any(read_before.values())
        unchanged = frozenset(parser.unchanged_columns)
        return ReadResult(
            primary_key=parser.key_columns,
            is_bounded=not position.repeats_all,
            topic=TopicRead(extent.topic_id, mark, offsets, is_truncated, shows_columns, unchanged, warnings),
        )

    def _end(self, extent: Extent, partition: int, mark: TopicMark | None) -> int:
        """All reads of a run stop at the same offset, unless another run has got further meanwhile."""
        first, found = self.request.first_topic_read, extent.offsets[partition]
        if not first or first.topic_id != extent.topic_id or partition not in first.offsets:
            return found.stop
        return min(found.stop, max(first.offsets[partition].stop, mark.offsets.get(partition, 0) if mark else 0))

    def _losses(self, extent: Extent, mark: TopicMark | None) -> Iterator[str]:
        """Raise if messages after the mark are gone. Without a mark or with `--full`, yield warnings instead."""
        topic, position = self._settings.topic, self._position
        if position.marks and not mark:
            yield f"{topic} is not the topic of that name that was loaded before, so all its messages were read."
        saved = {number: mark.offsets.get(number, 0) for number in extent.offsets} if mark else {}
        for number, offset in () if position.allows_loss else saved.items():
            found = extent.offsets[number]
            if offset < found.start:
                cause = f"has lost the unread offsets {offset:,} to {found.start - 1:,}, as by retention"
            elif offset > found.stop:
                cause = f"ends at offset {found.stop:,}, but was loaded up to {offset:,}"
            else:
                continue
            raise GraphEtlError(
                f"Partition {number} of {topic} {cause}, so the graph may lack changes. Have the producer send all "
                "rows again if it can. Then load with `--full`, which reads from the earliest offset that is left."
            )
        starts = [f"{found.start:,} in partition {number}" for number, found in extent.offsets.items() if found.start]
        if starts and (not mark or position.repeats_all):
            more = " and further partitions" * (len(starts) > 3)
            yield f"{topic} no longer has its first messages. It was read from offset {', '.join(starts[:3])}{more}."
