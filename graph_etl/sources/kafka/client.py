"""Talks to the brokers: which offsets a topic has, and the messages between two of them."""

import logging
import os
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from graph_etl.errors import GraphEtlError
from graph_etl.model.kafka import FIXED_OPTIONS, Kafka
from graph_etl.sources.limits import BATCH_BYTES, FIRST_BATCH_ROWS, batch_rows

POLL_SECONDS = 0.02
_CONSUMER_DEFAULTS = {
    "group.id": "graph-etl",  # The library wants one. No group is joined.
    "queued.max.messages.kbytes": 2 * BATCH_BYTES // 1024,
    # A read never waits for new messages, and by default a full queue pauses it for a second.
    "fetch.wait.max.ms": 10,
    "fetch.queue.backoff.ms": 5,
}
_REFUSED_LOGIN = (KafkaError._AUTHENTICATION, KafkaError._SSL)  # noqa: SLF001 (The underscore marks a client's code.)
_END = KafkaError._PARTITION_EOF  # noqa: SLF001
_GONE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)  # noqa: SLF001
# The library's own log names users and options. Its errors reach `Topic`, which redacts them.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


@dataclass(frozen=True)
class Extent:
    """A topic's id, and each partition's offsets. Those end before the first transaction that is still open."""

    topic_id: str
    offsets: dict[int, range]


class Topic:
    """One topic. Each method makes and ends its own connections."""

    def __init__(self, settings: Kafka) -> None:
        self._settings = settings
        self._last_error: KafkaError | None = None
        self._secrets = {name: _variable(variable) for name, variable in settings.options_env.items()}
        self._servers = settings.servers or _variable(str(settings.servers_env))

    def extent(self) -> Extent:
        """Ask which offsets the topic has now."""
        name, seconds = self._settings.topic, self._settings.timeout
        with self._explained():
            admin = AdminClient(self._options({}))
            asked = admin.describe_topics(TopicCollection([name]), request_timeout=seconds)
            topic = self._answer(admin, asked[name])

            def offsets(which: OffsetSpec) -> dict[int, int]:
                wanted = {TopicPartition(name, partition.id): which for partition in topic.partitions}
                found = admin.list_offsets(
                    wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=seconds
                )
                return {place.partition: self._answer(admin, future).offset for place, future in found.items()}

            starts, ends = offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest())  # type: ignore[no-untyped-call]
        return Extent(str(topic.topic_id), {number: range(starts[number], ends[number]) for number in sorted(ends)})

    def batches(self, offsets: dict[int, range]) -> Generator[tuple[int, list[Message]]]:
        """The committed messages at some offsets, partition by partition, in batches of bounded size."""
        if not any(offsets.values()):
            return
        with self._explained(), closing(Consumer(self._options(_CONSUMER_DEFAULTS) | FIXED_OPTIONS)) as consumer:
            for partition, wanted in offsets.items():
                if wanted:
                    consumer.assign([TopicPartition(self._settings.topic, partition, wanted.start)])
                    yield from ((partition, batch) for batch in self._until(consumer, partition, wanted.stop) if batch)

    def _until(self, consumer: Consumer, partition: int, end: int) -> Iterator[list[Message]]:
        """Transactions and compaction leave gaps, so only an offset at the end or past it shows that all was read."""
        size, heard, reached = FIRST_BATCH_ROWS, time.monotonic(), -1
        while reached < end:
            batch = consumer.consume(size, POLL_SECONDS)
            if any(map(Message.error, batch)):
                events = [message for message in batch if message.error()]
                reached = max(reached, *(self._end_of(event, partition) for event in events))
                batch = [message for message in batch if not message.error()]
            if batch:
                reached = max(reached, int(batch[-1].offset() or 0) + 1)
                size = batch_rows(len(batch), sum(map(len, batch)))
                yield batch if reached <= end else [each for each in batch if int(each.offset() or 0) < end]
                heard = time.monotonic()
            elif time.monotonic() - heard > self._settings.timeout:
                raise self._silence()

    def _end_of(self, event: Message, partition: int) -> int:
        """The offset at which an event says that the partition ends, or -1. Raises if the event is an error."""
        error = event.error()
        assert error
        if error.code() in _GONE:
            raise GraphEtlError(
                f"Partition {partition} of {self._settings.topic} lost messages while it was read. Load again."
            )
        if error.code() not in (_END, KafkaError.GROUP_AUTHORIZATION_FAILED):
            raise KafkaException(error)
        return int(event.offset() or 0) if error.code() == _END and event.partition() == partition else -1

    def _options(self, defaults: dict[str, Any]) -> dict[str, Any]:
        ours = {"bootstrap.servers": self._servers, "error_cb": self._note, "logger": _SILENT}
        return {"client.id": "graph-etl", **defaults, **self._settings.options, **self._secrets, **ours}

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # noqa: SLF001 (That one only follows the cause.)
            self._last_error = error

    def _answer(self, admin: AdminClient, future: Future[Any]) -> Any:
        """Wait for a result. The library would try a refused login again until the time is up."""
        deadline = time.monotonic() + self._settings.timeout
        while not wait([future], POLL_SECONDS).done:
            admin.poll(0)
            if self._last_error and self._last_error.code() in _REFUSED_LOGIN:
                raise KafkaException(self._last_error)
            if time.monotonic() > deadline:
                raise self._silence()
        return future.result()

    def _silence(self) -> GraphEtlError:
        cause = f": {self._redacted(self._last_error)}" if self._last_error else ""
        return GraphEtlError(
            f"Kafka gave no answer about {self._settings.topic} in {self._settings.timeout:g} seconds{cause}. "
            "Check `servers`, and security.protocol under `options`, or raise `timeout`."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as exception:
            error, topic = exception.args[0], self._settings.topic
            if error.code() == KafkaError._TIMED_OUT:  # noqa: SLF001
                raise self._silence() from None
            if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise GraphEtlError(f"Kafka has no topic {topic}. Check `topic`, or make it.") from None
            fix = "Check `options` and `options_env`, and that the user may describe and read the topic."
            raise GraphEtlError(f"Kafka's topic {topic} cannot be read: {self._redacted(error)}. {fix}") from None

    def _redacted(self, error: KafkaError) -> str:
        text = str(error.str())
        for secret in sorted(self._secrets.values(), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text.rstrip(".")


def _variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise GraphEtlError(f"The environment variable {name} is not set. Set it, or put it in .env.")
    return value
