"""The fixture for Kafka. With GRAPH_ETL_TEST_SERVERS, the broker stays up between runs as Neo4j does."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A started `Broker`. Tests share it, so each makes topics of its own."""
    from graph_etl_tests.kafka.broker import kafka_broker

    kept = os.environ.get("GRAPH_ETL_TEST_SERVERS")
    with kafka_broker(Path(kept, "kafka") if kept else tmp_path_factory.mktemp("kafka"), is_kept=bool(kept)) as broker:
        yield broker
