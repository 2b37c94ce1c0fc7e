"""The settings of a Kafka source, and the columns that every message has."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from graph_etl.model.parts import MAX_SECONDS, Name, Part

MESSAGE_COLUMNS = ("_deleted", "_op", "_key", "_partition", "_offset", "_timestamp")
TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")
# What a load's promises rest on: committed messages only, no silent skip, and no offset or topic left on the broker.
FIXED_OPTIONS = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "enable.auto.commit": "false",
    "enable.partition.eof": "true",
    "allow.auto.create.topics": "false",
}
ENCODINGS = (
    *("Date", "Time", "MicroTime", "NanoTime", "ZonedTime", "Timestamp", "MicroTimestamp", "NanoTimestamp"),
    *("ZonedTimestamp", "MicroDuration", "Bytes"),
)
_SECRET_OPTION = re.compile(r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")


def _encoding(text: str) -> str:
    if text not in ENCODINGS and not re.fullmatch(r"Decimal\(-?\d{1,4}\)", text):
        raise ValueError(f"give Decimal with its scale, such as Decimal(2), or one of: {', '.join(ENCODINGS)}.")
    return text


def _option(name: str) -> str:
    if name in FIXED_OPTIONS or name in ("bootstrap.servers", "metadata.broker.list"):
        raise ValueError(f"graph-etl sets {name} itself. Take it out.")
    return name


Option = Annotated[Name, AfterValidator(_option)]


class Kafka(Part):
    """A Kafka topic of JSON messages."""

    servers: Name | None = None
    """The brokers to ask first, as host:port with commas between."""
    servers_env: Name | None = None
    """The environment variable that holds those brokers."""
    topic: Name
    """The topic's name."""
    envelope: Literal["debezium"] | None = None
    """`debezium` unwraps Debezium's change events."""
    encodings: dict[Name, Annotated[str, AfterValidator(_encoding)]] = {}
    """For change events without schemas, how a column is encoded, such as Decimal(2) or MicroTimestamp."""
    key: Name | None = None
    """The column that a message's key fills, where that key is plain text and no JSON object."""
    options: dict[Option, str | bool] = {}
    """Settings of librdkafka that hold no secret, such as security.protocol."""
    options_env: dict[Option, Name] = {}
    """For each further setting, such as sasl.password, the environment variable that holds its value."""
    timeout: Annotated[float, Field(gt=0, le=MAX_SECONDS)] = 30
    """Seconds to wait for the brokers."""

    @field_validator("servers")
    @classmethod
    def _addresses(cls, servers: str) -> str:
        if "@" in servers:
            raise ValueError("give only host:port. A user and a password go under `options_env`.")
        return servers

    @field_validator("topic")
    @classmethod
    def _topic_name(cls, topic: str) -> str:
        if not TOPIC_NAME.fullmatch(topic):
            raise ValueError("give one topic's name: up to 249 letters, digits, dots, hyphens and underscores.")
        return topic

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        if len(self.given("servers", "servers_env")) != 1:
            raise ValueError("give either `servers` or `servers_env`.")
        if secret := next(filter(_SECRET_OPTION.search, self.options), None):
            raise ValueError(f"{secret} is a secret. Put it in a variable, and name that under `options_env`.")
        if self.encodings and not self.envelope:
            raise ValueError("`encodings` needs `envelope: debezium`.")
        return self
