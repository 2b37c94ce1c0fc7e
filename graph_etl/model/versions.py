"""Fingerprints that change when, and only when, what a mapping would load changes."""

import json
import re
from typing import Any

from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sources import Source, module_file
from graph_etl.safe_names import digest

_WITHOUT_EFFECT: dict[str, Any] = {
    "description": True,
    "max_invalid": True,
    "http": {"timeout", "retries"},
    "kafka": {"servers", "servers_env", "options", "options_env", "timeout"},
}


def mapping_version(model: Model, mapping: Mapping, origin: str = "") -> str:
    """A fingerprint of a mapping, its source's settings and code, and the types and rules of the source's columns.

    An `origin` replaces the model's name for the source's database. Cursors are saved under this fingerprint, and
    it hashes field names and depends on defaults, so changing either resets users' cursors.
    """
    source = model.source_of(mapping)
    named = {column for columns in mapping.named_columns().values() for column in columns}
    # Another column's rules can only change what this mapping loads if they make it skip rows.
    is_narrow = mapping.properties is not None and source.on_invalid == "fail" and not source.is_sliced
    columns = {name: column for name, column in source.columns.items() if name in named or not is_narrow}
    parts = [
        mapping.model_dump(mode="json", exclude_defaults=True, exclude={"description", "max_delete", "renamed_from"}),
        *_source_parts(model, source.model_copy(update={"columns": columns}), origin),
    ]
    for name in model.with_upstream([str(mapping.source)])[1:]:  # A query sees all columns of what it reads.
        parts += _source_parts(model, model.sources[name])
    return digest(json.dumps(parts, sort_keys=True), 16)


def _source_parts(model: Model, source: Source, origin: str = "") -> list[Any]:
    # An upstream asset only orders the runs.
    effective = source.model_copy(update={"depends_on": source.upstream_entries})
    database = model.file.databases.get(source.database_name or "")
    files = (module_file(name, model.code_folder) or module_file(name) for name in source.functions)
    return [
        effective.model_dump(mode="json", exclude_defaults=True, exclude=_WITHOUT_EFFECT),
        origin or (database and (database.url_env or re.sub(r"//.*@|\?.*", "", database.url or ""))),  # No secrets.
        *(digest(file.read_text("latin-1"), 16) if file else None for file in files),
    ]


def entry_version(model: Model, entry: Entry) -> str:
    """A fingerprint of all the mappings of an asset."""
    return digest(" ".join(mapping_version(model, mapping) for mapping in entry.mappings), 16)
