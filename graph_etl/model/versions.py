"""Fingerprints that change when, and only when, what a mapping would load changes."""

import json

from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Entry, Model
from graph_etl.safe_names import digest


def mapping_version(model: Model, mapping: Mapping) -> str:
    """Of a mapping, its source's settings, and the types and rules of that source's columns."""
    source = model.source_of(mapping)
    parts = [
        mapping.model_dump(mode="json", exclude_defaults=True, exclude={"description", "max_delete"}),
        source.model_dump(mode="json", exclude_defaults=True, exclude={"description", "max_invalid"}),
        model.file.databases[source.database_name].url_env if source.database_name else None,
    ]
    return digest(json.dumps(parts, sort_keys=True), 16)


def entry_version(model: Model, entry: Entry) -> str:
    """Of all the mappings of an asset."""
    return digest(" ".join(mapping_version(model, mapping) for mapping in entry.mappings), 16)
