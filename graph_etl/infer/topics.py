"""Drafts the model for Kafka topics: a label for each, keyed as its messages are, and the references between them."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.infer.arranging import arrange
from graph_etl.infer.draft import SECRET, DraftItem, ModelDraft, Reference, Table
from graph_etl.infer.files.column_types import guess_types
from graph_etl.infer.files.reading import is_secret
from graph_etl.infer.names import Namer, is_id, singular, source_name, stem
from graph_etl.model.kafka import TOPIC_NAME
from graph_etl.sources.kafka.connect import is_wrapped
from graph_etl.sources.kafka.debezium import is_event
from graph_etl.sources.kafka.keys import key_text
from graph_etl.sources.reader import open_reader, probe
from graph_etl.staging.messages import plural
from graph_etl.staging.staged_source import StagedSource, stage_source
from graph_etl.staging.workspace import Workspace, open_workspace
from graph_etl.values.source_types import text_of

if TYPE_CHECKING:
    from graph_etl.sources.kafka.reader import KafkaReader

# `init` has no model to name variables, so it looks for these, and writes those that are set into the model.
VARIABLES = {
    "security.protocol": "KAFKA_SECURITY_PROTOCOL",
    "sasl.mechanism": "KAFKA_SASL_MECHANISM",
    "sasl.username": "KAFKA_SASL_USERNAME",
    "sasl.password": "KAFKA_SASL_PASSWORD",
    "ssl.ca.location": "KAFKA_SSL_CA_LOCATION",
    "ssl.certificate.location": "KAFKA_SSL_CERTIFICATE_LOCATION",
    "ssl.key.location": "KAFKA_SSL_KEY_LOCATION",
    "ssl.key.password": "KAFKA_SSL_KEY_PASSWORD",
}
SAMPLED_MESSAGES = 200
_DELETE = {"delete": {"when": "_deleted"}}


@dataclass(frozen=True)
class _Sample:
    """The first messages of a topic, as pairs of a key and a value. Each is parsed if it is JSON."""

    messages: list[tuple[Any, Any]]

    @property
    def values(self) -> list[dict[str, Any]]:
        return [value for _, value in self.messages if isinstance(value, dict)]

    @property
    def payloads(self) -> list[tuple[Any, Any]]:
        return [(_payload(key), _payload(value)) for key, value in self.messages]

    @property
    def are_events(self) -> bool:
        return 2 * sum(map(is_event, self.values)) > len(self.values)

    def key_columns(self) -> list[str]:
        """The fields of keys that are objects, or else the column that the keys repeat, or a new one for them."""
        pairs = [(key, value) for key, value in self.payloads if key is not None and isinstance(value, dict)]
        if not pairs or isinstance(pairs[0][0], dict):
            return list(pairs[0][0]) if pairs else []
        same = (name for name in pairs[0][1] if all(text_of(value.get(name)) == text_of(key) for key, value in pairs))
        return [next(same, None) or Namer(list(pairs[0][1])).name("id", "key")]


def draft_topics(urls: Sequence[str]) -> ModelDraft:
    """The model for some topics, each given as kafka://HOST:PORT/TOPIC."""
    draft, namer = ModelDraft("Written by graph-etl init, from the messages that these topics had."), Namer()
    tables, deleting = {}, set()
    with open_workspace() as workspace:
        for settings in map(_settings, dict.fromkeys(urls)):
            if not (sample := _sample(settings)).values:
                draft.leave_out(settings["topic"], "it has no JSON objects to go by")
                continue
            short = settings["topic"].rpartition(".")[2] if sample.are_events else settings["topic"]
            table = Table(short, namer.name(source_name(short), source_name(settings["topic"])))
            tables[table], is_keyed = _fill(workspace, draft, table, settings, sample)
            deleting |= {table.source} if is_keyed else set()
    if not tables:
        raise GraphEtlError("No topic has a JSON object to go by. Send some first. Avro and Protobuf cannot be read.")
    for table in tables:
        _find_references(table, tables)
    arrange(draft, list(tables))
    joins = {table.source for table in tables if table.is_join}
    for items in (*draft.nodes.values(), *draft.relationships.values()):
        for item in (item for item in items if item.content["source"] in deleting):
            item.content |= _DELETE if "from" not in item.content or item.content["source"] in joins else {}
    return draft


def _settings(url: str) -> dict[str, Any]:
    servers, _, topic = url.partition("://")[2].partition("/")
    if "@" in url:
        raise UsageError("A topic's URL takes no user or password. Set KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.")
    if not url.startswith("kafka://") or not servers.strip() or not TOPIC_NAME.fullmatch(topic):
        raise UsageError("Give only topics, each as kafka://HOST:PORT/TOPIC.")
    options = {option: variable for option, variable in VARIABLES.items() if os.environ.get(variable)}
    return {"servers": servers, "topic": topic} | ({"options_env": options} if options else {})


def _sample(settings: dict[str, Any]) -> _Sample:
    topic, messages = cast("KafkaReader", open_reader(probe(settings["topic"], {"kafka": settings}))).topic, []
    with closing(topic.batches(topic.extent().offsets)) as batches:
        for _, batch in batches:
            messages += [(_parsed(each.key()), _parsed(each.value())) for each in batch if each.value()]
            if len(messages) >= SAMPLED_MESSAGES:
                break
    return _Sample(messages[:SAMPLED_MESSAGES])


def _payload(value: Any) -> Any:
    return value["payload"] if is_wrapped(value) else value


def _parsed(data: bytes | None) -> Any:
    with suppress(ValueError, RecursionError):
        return data and json.loads(data.decode())
    return data and key_text(data)


def _fill(
    workspace: Workspace, draft: ModelDraft, table: Table, settings: dict[str, Any], sample: _Sample
) -> tuple[StagedSource, bool]:
    """Add a topic's source, and give its table a key and properties. Also says whether messages have that key."""
    item = draft.sources[table.source] = DraftItem({"kafka": settings})
    key = [] if sample.are_events else sample.key_columns()
    has_schemas = sample.are_events and "schema" in sample.values[0]
    if sample.are_events:
        settings["envelope"] = "debezium"
        doubt = "The events have no schemas. Name the columns of dates, times and decimals under `encodings`."
        item.notes += [doubt] * (not has_schemas)
    elif key and not any(isinstance(found, dict) for found, _ in sample.payloads):
        settings["key"] = key[0]
    staged = stage_source(workspace, probe(table.source, item.content), (), lambda _: None)
    if bad := workspace.count(staged.rows.where("reason IS NOT NULL")):
        item.content["on_invalid"] = "skip"
        item.notes.append(f"Skipped, and listed in the rejects file: {plural(bad, 'message')} that cannot be read.")
    key = key or [name for name in staged.kinds if name in staged.primary_key]
    own = None if sample.are_events else _own_id(workspace, table, staged, key)
    table.key = (own,) if own else tuple(key) or ("_partition", "_offset")
    table.notes.append(
        f"The last message with the same {', '.join(table.key)} wins." if own or key else "Each message is a node."
    )
    if not has_schemas:
        _declare_types(workspace, item, staged)
    for name, kind in staged.kinds.items():
        if name not in table.key and is_secret(name, str(kind)):
            draft.leave_out(f"{table.source}.{name}", SECRET)
        elif name not in table.key:
            table.properties.append(name)
    return staged, bool(key) and not own


def _own_id(workspace: Workspace, table: Table, staged: StagedSource, key: list[str]) -> str | None:
    """A column that identifies the rows where the messages' key does not, as for events that are keyed by user."""
    for name in staged.kinds:
        if is_id(name) and stem(name) in ((), singular(table.name), ("event",)):
            lacking = staged.rows.where(f"reason IS NULL AND NOT is_deletion AND {staged.column(name)} IS NULL")
            if name in key or not workspace.count(lacking):
                return None if name in key else name
    return None


def _declare_types(workspace: Workspace, item: DraftItem, staged: StagedSource) -> None:
    guesses, nulls = guess_types(workspace, staged, ())
    if nulls:
        item.content["nulls"] = sorted(nulls)
    for name, guess in guesses.items():
        if guess.evidence and not is_secret(name, guess.type):
            item.content.setdefault("columns", {})[name] = guess.declared
            item.remarks[name] = guess.evidence


def _find_references(table: Table, tables: dict[Table, StagedSource]) -> None:
    """A column refers to the topic that it is named for. A row whose key is two references is a relationship."""
    table.references = list(_named_references(table, tables))
    linked = {reference.columns[0] for reference in table.references}
    table.properties = [name for name in table.properties if name not in linked]
    if len(table.references) == 2 and set(table.key) == linked:
        table.is_join, table.key = True, ()


def _named_references(table: Table, tables: dict[Table, StagedSource]) -> Iterator[Reference]:
    kinds = tables[table].kinds
    for name in (name for name in (*table.key, *table.properties) if is_id(name) and (name,) != table.key):
        for target in (target for target in tables if len(target.key) == 1):
            words = singular(target.name)
            if stem(name)[-len(words) :] == words and kinds.get(name) == tables[target].kinds[target.key[0]]:
                yield Reference((name,), target, stem(name), f"{name} is named for {target.source}.")
                break
