"""Reads a source as a load would, before there is a model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from graph_etl.model.faults import Locator, Place
from graph_etl.model.sources import Database, Source
from graph_etl.sources.reader import Request


def probe(
    name: str,
    source: Mapping[str, Any],
    columns: Iterable[str] | None = None,
    databases: Mapping[str, Database] | None = None,
) -> Request:
    """A request for some columns of a source, or for all."""
    settings, place = Source.model_validate(source), ("sources", name)
    uses: list[tuple[Place, str]] = [((*place, "columns", column), column) for column in settings.columns]
    uses += [((*place, "properties"), column) for column in columns or ()]
    here = Path.cwd()
    return Request(name, settings, place, Locator("init"), here, here, databases or {}, uses, columns is None)


def first_sentence(message: str) -> str:
    """Shorten a message for a comment in the model, by leaving out the advice that follows the cause."""
    return message.partition(". ")[0].rstrip(".")
