"""The Cypher that only a restore needs: its marker, its temporary property, and constraints and indexes."""

import re
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from graph_etl.errors import GraphEtlError
from graph_etl.graph import catalog
from graph_etl.graph.catalog import Definition
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import Field, Nodes
from graph_etl.graph.names import OURS, quote
from graph_etl.graph.newer_types import Uuid, Vector
from graph_etl.graph.schema import INDEX_SECONDS
from graph_etl.graph.statements import Statement
from graph_etl.values.types import INTEGER, ValueType

# Tells nodes without a key apart until their relationships exist.
TAG = Field("tag", f"{OURS}Row", INTEGER)
UNTAG = Statement(f"{Nodes().by_id('= $id[i]')} REMOVE e.{TAG.name}")
_MARKER = f"(m:{OURS} {{asset: 'restore'}})"
MARK = Statement(f"MERGE {_MARKER} SET m.format = 1, m.export = $export, m.written = $written", seeks=False)
UNMARK = Statement(f"OPTIONAL MATCH {_MARKER} DELETE m", seeks=False)
_REQUIREMENTS = {"unique": "IS UNIQUE", "key": "IS KEY", "exists": "IS NOT NULL", "type": "IS ::"}
_PROBE = f"(p:{OURS} {{asset: 'probe'}})"
_EXAMPLES = [("VECTOR", Vector("float", True, "FLOAT32"), [1.0]), ("UUID", Uuid(), str(uuid.NIL))]
_INDEX_TYPES = ("range", "text", "point", "fulltext", "vector")


class Marker(NamedTuple):
    """An unfinished restore: the digest of its export, and whether all nodes and relationships are in."""

    export: str
    written: bool


@dataclass(frozen=True)
class Mixed(ValueType):
    """Values of several kinds, each staged as a struct with its value under `k0` for the first kind, and so on."""

    kinds: tuple[ValueType, ...] = ()

    def encode(self, staged: str) -> str:
        return f"coalesce({', '.join(kind.encode(f'{staged}.k{n}') for n, kind in enumerate(self.kinds))})"


def read_marker(graph: Graph) -> Marker | None:
    """The marker of an unfinished restore, if there is one."""
    return next((Marker(*found) for found in graph.rows(f"MATCH {_MARKER} RETURN m.export, m.written")), None)


def check_can_store(graph: Graph, kinds: Collection[ValueType]) -> None:
    """Fail if the database cannot store a VECTOR or a UUID that is among these kinds. Only a commit shows that."""
    for family, kind, example in _EXAMPLES:
        try:
            if any(isinstance(other, type(kind)) for other in kinds):
                graph.rows(f"MERGE {_PROBE} SET p.example = {kind.encode('$example')}", example=example)
                graph.rows(f"MATCH {_PROBE} DELETE p")
        except ServerError as error:
            if not error.code.endswith(("SyntaxError", "DataUnsupportedByStoreFormat")):
                raise
            raise GraphEtlError(
                f"The export holds {family} values, which the database {graph.database!r} at {graph.settings.uri} "
                "cannot store. Nothing was restored. Restore into Aura, or into an Enterprise database in the block "
                "format that is as new as the exported one."
            ) from None


def set_graph_type(graph: Graph, specification: str) -> list[str]:
    """Replace all constraints with a graph type's. Returns a message if the server refuses."""
    try:
        graph.rows(f"ALTER CURRENT GRAPH TYPE SET {specification}")
    except ServerError as error:
        if not error.code:
            raise
        return [f"the graph type, which `graph_type` in schema.json holds: {error}"]
    finally:
        graph.unique_keys.clear()
    return []


def creation(definition: Definition) -> str:
    """The statement that creates a constraint or index, without an index's options. The name may be empty."""
    on, values = "|".join(map(quote, definition.on)), [f"e.{quote(name)}" for name in definition.properties]
    pattern, listed = f"(e:{on})" if definition.entity == "node" else f"()-[e:{on}]-()", ", ".join(values)
    start = (f"{quote(definition.name)} " if definition.name else "") + f"IF NOT EXISTS FOR {pattern}"
    if definition.type in _REQUIREMENTS and re.fullmatch(r"[A-Z0-9<>()| ]*", definition.property_type or ""):
        required = f"{_REQUIREMENTS[definition.type]} {definition.property_type or ''}"
        return f"CREATE CONSTRAINT {start} REQUIRE ({listed}) {required}".rstrip()
    if definition.type not in _INDEX_TYPES:
        raise GraphEtlError(f"graph-etl cannot make a {definition.type} {definition.property_type or 'rule'}.")
    if definition.type == "vector" and len(values) > 1:
        return f"CREATE VECTOR INDEX {start} ON {values[0]} WITH [{', '.join(values[1:])}]"
    target = f"EACH [{listed}]" if definition.type == "fulltext" else f"({listed})"
    return f"CREATE {definition.type.upper()} INDEX {start} ON {target}"


def create_all(graph: Graph, definitions: list[Definition]) -> list[str]:
    """Create constraints and indexes, and wait for them. Returns a message for each that is still missing."""
    causes = {}
    for definition in definitions:
        try:
            options = " OPTIONS $options" if definition.config else ""
            graph.rows(creation(definition) + options, options={"indexConfig": definition.config})
        except GraphEtlError as error:
            if isinstance(error, ServerError) and not error.code:
                raise
            causes[definition.name] = str(error)
    schema = catalog.schema(graph)
    present = list(map(_meaning, schema.constraints + schema.indexes))
    graph.rows("CALL db.awaitIndexes($seconds)", seconds=INDEX_SECONDS)
    return [
        f"{definition.name} ({definition.type} on {definition.on} {definition.properties}): "
        f"{causes.get(definition.name, 'its name is taken.')}"
        for definition in definitions
        if _meaning(definition) not in present
    ]


def _meaning(definition: Definition) -> tuple[object, ...]:
    return definition.type, definition.entity, definition.on, definition.properties
