"""The sensor that loads Kafka topics with new messages. It asks the brokers for offsets, and reads no message."""

import uuid
from time import time as now
from typing import TYPE_CHECKING, Any, cast

import dagster as dg

from graph_etl.assets.sensor import SensorCursor, Stamps, run_request
from graph_etl.assets.specs import AssetPath, prefixed
from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.safe_names import digest
from graph_etl.settings import read_dotenv

if TYPE_CHECKING:
    from graph_etl.sources.kafka.reader import KafkaReader


def topic_sensors(model: Model, specs: dict[AssetPath, dg.AssetSpec], job: Any) -> list[dg.SensorDefinition]:
    """A sensor, off at first, that loads what depends on a topic whose end has moved since its last successful run."""
    used = {name for entry in model.loaded_entries for name in entry.sources}
    topics = [name for name, source in model.sources.items() if name in used and source.kafka]

    @dg.sensor(
        name=prefixed(model, "source_topics"),
        job=job,
        description="Loads the assets of a Kafka source that has new messages, and their downstream.",
    )
    def new_messages(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor = SensorCursor.model_validate_json(context.cursor or "{}")
        cursor.note_run(context.instance)
        due: Stamps = {}
        if cursor.attempt:
            reason = "The last run has not ended."
        elif cursor.failures and (pause := cursor.retry_at - now()) > 0:
            reason = f"The last run failed. The next starts in {pause:.0f} s."
        else:
            ends, errors = _ends(model, topics)
            for error in errors:
                context.log.warning(error)
            due = {place: stamp for place, stamp in ends.items() if cursor.loaded.get(place) != stamp}
            reason = " ".join(errors) or "No topic has new messages."
        if not due:
            return dg.SensorResult(skip_reason=reason, cursor=cursor.model_dump_json())
        cursor.tried, cursor.attempt = due, uuid.uuid4().hex
        return dg.SensorResult([run_request(model, specs, due, cursor.attempt)], cursor=cursor.model_dump_json())

    return [new_messages] if topics else []


def _ends(model: Model, topics: list[str]) -> tuple[Stamps, list[str]]:
    """A fingerprint of each topic's last offsets. A topic that cannot be asked must not hold up the others."""
    from graph_etl.sources.reader import Request, open_reader

    read_dotenv()
    ends, errors = {}, []
    for name in topics:
        try:
            extent = cast("KafkaReader", open_reader(Request.of(model, name))).topic.extent()
        except GraphEtlError as error:
            errors.append(str(error))
        else:
            ends[f"{name}\n"] = digest(repr((extent.topic_id, [found.stop for found in extent.offsets.values()])), 16)
    return ends, errors
