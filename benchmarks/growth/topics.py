"""The same nodes from a Kafka topic and from CSV."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.dataset import Dataset
from benchmarks.growth.copies import Copy
from benchmarks.growth.formats import PERSON, TABLE, file
from benchmarks.growth.study import Finding, Study, case, ratio
from graph_etl_tests.kafka.broker import Broker, kafka_broker

_LIMIT = 2
_PARTITIONS = 4


def _topic(broker: Broker, dataset: Dataset) -> str:
    """A topic with a message for each person, keyed by id."""
    topic = broker.topic(_PARTITIONS)
    producer = broker.new_producer({"queue.buffering.max.messages": 0, "linger.ms": 100})
    with file(dataset, "jsonl").open("rb") as lines:
        for line in lines:
            producer.produce(topic, line.rstrip(), str(json.loads(line)["id"]))
    producer.flush()
    return topic


@case(5_000_000, derive=lambda dataset: file(dataset, "jsonl"))
def kafka(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A million messages against CSV, with the broker on this machine. Kafka goes between two loads of CSV."""
    with tempfile.TemporaryDirectory() as folder, kafka_broker(Path(folder)) as broker:
        topic = _topic(broker, dataset)
        before = Copy(study.arena, dataset, [PERSON]).checked_seconds()
        copy = Copy(study.arena, dataset, [PERSON])
        source = copy.sources[TABLE.name]
        del source["csv"]
        source["kafka"] = {"servers": broker.servers, "topic": topic, "key": "id"}
        seconds = copy.checked_seconds()
        from_csv = (before + Copy(study.arena, dataset, [PERSON]).checked_seconds()) / 2
    yield ratio(f"{dataset.prepare()[PERSON.name][0]:,} rows from Kafka over CSV", seconds, from_csv, _LIMIT)
