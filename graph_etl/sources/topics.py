"""Where a read of a Kafka topic starts and ends, and what is noted of each message beside its row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from graph_etl.graph.state_format import TopicMark

NOTES = pa.schema(
    {
        "message_partition": pa.int32(),
        "message_key": pa.binary(),
        "message_order": pa.int64(),  # Grows with the offset, and follows the timestamps across partitions.
        "is_new": pa.bool_(),  # False for a message that an earlier load has read.
        "is_deletion": pa.bool_(),
        "has_only_key": pa.bool_(),  # Of a deletion: whether no message says what else its row held.
        # Of the deletion that an update implies for a row's former identity: the identifying columns that changed.
        "moved": pa.list_(pa.string()),
        "unchanged": pa.list_(pa.string()),  # The columns in which Debezium left out a large value.
        "key_change": pa.string(),  # The same for the delete and the insert that a changed key gives.
        "settled": pa.list_(pa.string()),  # Of a stored row that is exploded: digests of the items that do not wait.
    }
)


@dataclass(frozen=True)
class Position:
    """What one mapping has read of a topic. Of `marks`, the first that has the topic's id counts.

    A read that `rereads` starts at the earliest message and not at the mark. With `repeats_all`, those are all new to
    the mapping too. With `allows_loss`, unread messages may be gone.
    """

    marks: tuple[TopicMark, ...] = ()
    rereads: bool = True
    repeats_all: bool = True
    allows_loss: bool = False


@dataclass(frozen=True)
class TopicRead:
    """What a read learned of its topic. `offsets` are those that it read, so the next read starts at their ends."""

    topic_id: str
    mark: TopicMark | None
    offsets: Mapping[int, range]
    is_truncated: bool  # Whether the topic has lost its first messages.
    shows_columns: bool  # Whether a column that no message has is a mistake in the model.
    unchanged_columns: frozenset[str]
    warnings: Sequence[str]


def is_part_of(column: str, field: str) -> bool:
    """Whether a column is a message's field, or a path into it."""
    column, field = ("_".join(name.split()).casefold() for name in (column, field))
    return column == field or column.startswith((f"{field}.", f"{field}["))


def is_unknown(notes: pa.Table, row: int, column: str) -> bool:
    """Whether a message may leave out a value that its row has or had, which then breaks no rule."""
    unchanged = notes["unchanged"][row].as_py() or ()
    return notes["is_deletion"][row].as_py() or any(is_part_of(column, field) for field in unchanged)
