"""What is sound in the entries that the schema refused, so that the names in them can be checked too."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from graph_etl.model.faults import Place
from graph_etl.model.mappings import End, NodeMapping, RelationshipMapping
from graph_etl.model.model import ModelFile
from graph_etl.model.outputs import Output
from graph_etl.model.parts import Part
from graph_etl.model.sources import Source

_PARTS: dict[str, type[Part]] = {
    "sources": Source,
    "nodes": NodeMapping,
    "relationships": RelationshipMapping,
    "outputs": Output,
}


def remnants(file: ModelFile, written: dict[str, Any]) -> Iterator[tuple[Place, Part]]:
    """Each with only its sound keys. A missing `source` is None, and a missing end has the label ''."""
    for section, part in _PARTS.items():
        entries = written.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            placed = [((n,), each) for n, each in enumerate(entry)] if isinstance(entry, list) else [((), entry)]
            for number, given in placed:
                if name not in getattr(file, section) and isinstance(given, dict):
                    yield (section, name, *number), _sound_keys(part, given)


def _sound_keys(part: type[Part], given: dict[str, Any]) -> Part:
    nowhere = End.model_construct(label="")
    sound: dict[str, Any] = {"source": None, "start": nowhere, "end": nowhere}
    for name, field in part.model_fields.items():
        if (value := given.get(field.alias or name)) is not None:
            with suppress(ValidationError):
                sound[name] = TypeAdapter(field.rebuild_annotation()).validate_python(value)
    return part.model_construct(**{name: value for name, value in sound.items() if name in part.model_fields})
