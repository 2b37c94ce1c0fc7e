"""Parses the model of Neo4j's Data Importer, in its layout before version 1 and in those of versions 1 to 3."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graph_etl.errors import GraphEtlError

Json = dict[str, Any]


class Mapped(NamedTuple):
    """The column of a property or an end, and its type as the Data Importer gives it."""

    column: str
    type: Json


@dataclass
class ImporterMapping:
    """One table as nodes with the labels `names`, or as relationships of that type between `ends`.

    Each end has its label and the column of each key property. `where` has the values that a column must have.
    """

    names: list[str]
    table: str | None
    properties: dict[str, Mapped]
    key: list[str]
    where: dict[str, list[str]]
    ends: list[tuple[str, dict[str, Mapped]]] = field(default_factory=list)
    indexes: list[list[str]] = field(default_factory=list)


@dataclass
class ImporterModel:
    """A model's mappings and settings. `uncarried` names the indexes and constraints that a mapping has no key for."""

    mappings: list[ImporterMapping]
    ignored_ids: list[str]
    array_delimiter: str
    vector_delimiter: str
    uncarried: list[str]


def parse_model(text: str, origin: str) -> ImporterModel | None:
    """The model in a JSON text, or None if the text is something else."""
    try:
        document = json.loads(text)
    except ValueError, RecursionError:
        return None
    model = document.get("dataModel", document) if isinstance(document, dict) else None
    if not isinstance(model, dict) or model.keys().isdisjoint(("graphMappingRepresentation", "mappingModel")):
        return None
    try:
        settings, uncarried = model.get("configurations") or {}, list[str]()
        mappings = list(_early_mappings(model) if "mappingModel" in model else _Schema(model, uncarried).mappings())
        delimiters = (str(settings.get(name) or "|") for name in ("arrayDelimiter", "vectorDelimiter"))
        ignored = list(map(str, settings.get("idsToIgnore") or ()))
        return ImporterModel(mappings, ignored, next(delimiters), next(delimiters), uncarried)
    except (LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else "a part of it has another form"
        raise GraphEtlError(
            f"{origin} is not a Data Importer model of a layout that init knows: {cause}. Open it in the Data "
            "Importer and download it again, or run init on its files alone."
        ) from None


def _where(mapping: Json) -> dict[str, list[str]]:
    if not (given := mapping.get("mappingFilter")):
        return {}
    column = given.get("fieldName", given.get("field"))
    return {column: list(map(str, given["exactMatches"]))} if column else {}


def _early_mappings(model: Json) -> Iterator[ImporterMapping]:
    """Before version 1, a mapping lists its columns in the order of the properties."""
    nodes, relationships = model["graphModel"]["nodeSchemas"], model["graphModel"]["relationshipSchemas"]

    def paired(properties: list[Json], fields: list[Json]) -> dict[str, Mapped]:
        pairs = zip(properties, fields, strict=False)
        return {of["property"]: Mapped(at["field"], {"type": of["type"]}) for of, at in pairs if at and at.get("field")}

    def key(node: Json) -> list[Json]:
        return [of for of in node["properties"] if of["identifier"] in node["key"]["properties"]]

    for name, node in nodes.items():
        mapping = model["mappingModel"]["nodeMappings"].get(name, {})
        properties, names = (
            paired(node["properties"], mapping.get("mappings", [])),
            [of["property"] for of in key(node)],
        )
        labels = [node["label"], *node.get("additionLabels", ())]
        yield ImporterMapping(labels, mapping.get("fileSchema"), properties, names, _where(mapping))
    for name, schema in relationships.items():
        mapping = model["mappingModel"]["relationshipMappings"].get(name, {})
        sides = (
            (nodes[schema[f"{side}NodeSchema"]], mapping.get(f"{side}Mappings", [])) for side in ("source", "target")
        )
        ends = [(node["label"], paired(key(node), fields)) for node, fields in sides]
        properties = paired(schema["properties"], mapping.get("mappings", []))
        yield ImporterMapping([schema["type"]], mapping.get("fileSchema"), properties, [], _where(mapping), ends)


class _Schema:
    """From version 1 on, the parts of a model have an `$id`, and name each other by `$ref`."""

    def __init__(self, model: Json, uncarried: list[str]) -> None:
        self._schema, self._uncarried = model["graphSchemaRepresentation"]["graphSchema"], uncarried
        self._mapped = model["graphMappingRepresentation"]
        self._parts = {part["$id"]: part for part in _objects(model) if "$id" in part}
        self._keys: dict[str, list[Json]] = {}
        for part in _objects(model.get("graphSchemaExtensionsRepresentation")):
            if key := part.get("keyProperties") or (part.get("keyProperty") and [part["keyProperty"]]):
                self._keys[self._at(part.get("node") or part["relationship"])["$id"]] = list(map(self._at, key))

    def mappings(self) -> Iterator[ImporterMapping]:
        """The mappings of all nodes, and then of all relationships. One that was never mapped has no table."""
        for kind in ("node", "relationship"):
            for owner in self._schema.get(f"{kind}ObjectTypes", ()):
                found = [each for each in self._mapped.get(f"{kind}Mappings", ()) if self._at(each[kind]) is owner]
                yield from (self._mapping(owner, mapping) for mapping in found or [{}])

    def _mapping(self, owner: Json, mapping: Json) -> ImporterMapping:
        named = [self._at(reference) for reference in owner.get("labels") or [owner["type"]]]
        fields = ((self._at(each["property"]), each.get("fieldName")) for each in mapping.get("propertyMappings", ()))
        properties = {of["token"]: Mapped(column, of["type"]) for of, column in fields if column}
        table = self._at(mapping["tableSchema"])["name"] if mapping.get("tableSchema") else mapping.get("tableName")
        key = [of["token"] for of in self._keys.get(owner["$id"], ())]
        ends = [self._end(self._at(owner[side]), mapping, side) for side in ("from", "to") if side in owner]
        indexes = list(self._indexes(named[0], key))
        return ImporterMapping(
            [each["token"] for each in named], table, properties, key, _where(mapping), ends, indexes
        )

    def _end(self, node: Json, mapping: Json, side: str) -> tuple[str, dict[str, Mapped]]:
        columns, single = mapping.get(f"{side}Mappings") or {}, (mapping.get(f"{side}Mapping") or {}).get("fieldName")
        found = ((of, columns.get(f"#{of['$id']}", single)) for of in self._keys.get(node["$id"], ()))
        key = {of["token"]: Mapped(column, of["type"]) for of, column in found if column}
        return self._at(node["labels"][0])["token"], key

    def _indexes(self, named: Json, key: list[str]) -> Iterator[list[str]]:
        for rule in (*self._schema.get("indexes", ()), *self._schema.get("constraints", ())):
            on = rule.get("nodeLabel") or rule.get("relationshipType")
            if not on or self._at(on) is not named:
                continue
            properties = [self._at(reference)["token"] for reference in rule.get("properties", ())]
            is_range = rule.get("indexType") in ("default", "range")
            if properties == key and (is_range or rule.get("constraintType") in ("uniqueness", "key")):
                continue
            if is_range:
                yield properties
            else:
                self._uncarried.append(str(rule.get("name") or rule["$id"]))

    def _at(self, reference: Json) -> Json:
        return self._parts[reference["$ref"].removeprefix("#")]


def _objects(value: Any) -> Iterator[Json]:
    """Every object within a JSON value."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(inner)
