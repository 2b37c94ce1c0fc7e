"""Reads a source as a load would, before there is a model."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from graph_etl.model.faults import Locator
from graph_etl.model.mappings import NodeMapping
from graph_etl.model.model import Entry, Model, ModelFile
from graph_etl.sources.reader import Request


def probe(
    name: str,
    source: Mapping[str, Any],
    columns: Iterable[str] | None = None,
    databases: Mapping[str, Any] | None = None,
) -> Request:
    """A request for some columns of a source, or for all."""
    file = ModelFile.model_validate({"databases": databases or {}, "sources": {name: source}})
    properties = None if columns is None else {column: column for column in columns}
    mapping = NodeMapping.model_construct(source=name, properties=properties)
    entry = Entry("node", name, (mapping,), (("sources", name),))
    return Request(Model(file, dict(file.sources), (entry,), Locator("init"), Path.cwd()), name)


def blamed(reasons: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """For each column that is the first fault of an invalid row, what is wrong with one of its values."""
    longest_first = sorted(columns, key=len, reverse=True)
    found: dict[str, str] = {}
    for reason in reasons:
        if column := next((name for name in longest_first if reason.startswith(f"{name} ")), None):
            found.setdefault(column, first_sentence(reason.removeprefix(f"{column} ")))
    return found


def first_sentence(message: str) -> str:
    """The fault in a message, without the advice that follows it."""
    return message.partition(". ")[0].rstrip(".")
