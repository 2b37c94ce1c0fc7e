"""Change events as Debezium writes them."""

import json
from base64 import b64encode

UNAVAILABLE = "__debezium_unavailable_value"


def decimal(unscaled):
    return b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)).decode()


def event(op, before=None, after=None, position=0):
    return {"before": before, "after": after, "source": {"lsn": position}, "op": op}


def with_schema(payload, fields):
    """As Kafka Connect writes it. `fields` has the schema of each column that is encoded."""
    columns = [{"field": name, **schema} for name, schema in fields.items()]
    parts = [{"type": "struct", "fields": columns, "field": name} for name in ("before", "after")]
    schema = {"type": "struct", "fields": parts if "op" in payload else columns}
    return json.dumps({"schema": schema, "payload": payload}, separators=(",", ":"))
