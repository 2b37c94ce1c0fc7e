"""Assets' descriptions, in Markdown that escapes users' names."""

import re
from collections.abc import Iterable
from typing import Any

from graph_etl.model.mappings import Mapping, RelationshipMapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sources import Source


def code(text: str) -> str:
    """Text as a code span, in which nothing is markup.

    >>> code("a`b")
    '`` a`b ``'
    """
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    text = " ".join(text.split()) or " "  # Two backticks in a row would open a span.
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def code_block(text: str, language: str = "") -> str:
    """Text as a fenced code block, in which nothing is markup."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text + " ``"))))
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def describe_source(source: Source) -> str:
    """A source's description and location. A URL is left out, since it may hold a secret."""
    if source.query or source.sql or source.cypher:
        where = f"Rows of this query:\n\n{code_block(source.location, 'cypher' if source.cypher else 'sql')}"
    elif source.kind == "http" or (source.has_path and "://" in source.location):
        where = "Rows from a URL."
    else:
        where = f"Rows from {code(source.location)}."
    return "\n\n".join(filter(None, (source.description, where)))


def describe_entry(entry: Entry) -> str:
    """Each mapping's own description, followed by a sentence on what the mapping loads."""
    paragraphs = [text for mapping in entry.mappings for text in (mapping.description, _mapping(entry, mapping))]
    return "\n\n".join(filter(None, paragraphs))


def _mapping(entry: Entry, mapping: Mapping) -> str:
    made = f"{code(entry.name)} nodes"
    if isinstance(mapping, RelationshipMapping):
        made = code(f"({mapping.start.label})-[{entry.shown_type(mapping)}]->({mapping.end.label})")
    parts = [f"{made} from {code(str(mapping.source))}"]
    if mapping.key:
        parts.append(f"keyed by {_names(mapping.key)}")
    if mapping.properties != {}:
        parts.append(f"with {_names(mapping.properties) if mapping.properties else 'all other columns'}")
    return ", ".join(parts) + "."


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(code, names))


def output_attributes(model: Model, name: str) -> dict[str, Any]:
    """The kinds, description and metadata of an output's spec. A URL is left out, since it may hold a secret."""
    output = model.file.outputs[name]
    where = "a URL" if "://" in output.location else code(output.location)
    how = f"upserted by {', '.join(map(code, output.key))}" if output.upserts else "replacing what was there"
    if not output.upserts and model.sources[output.source].partition:
        how += " for each partition"
    if output.scope:
        how += f", where {' and '.join(code(f'{column} = {value}') for column, value in output.scope.items())}"
    return {
        "kinds": {"sql" if output.to_table else output.target.removeprefix("to_")},
        "description": "\n\n".join(
            filter(None, (output.description, f"Rows of {code(output.source)} to {where}, {how}."))
        ),
        "metadata": {"dagster/table_name": output.to_table} if output.to_table else {},
    }
