"""A JSON Schema of the model, by which editors complete and check it."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from graph_etl.model.mappings import NodeMapping
from graph_etl.model.model import ModelFile
from graph_etl.model.parts import Part, listed
from graph_etl.model.sources import KINDS, Source

SCHEMA_NAME = "graph-etl.schema.json"
EDITOR_LINE = f"# yaml-language-server: $schema={SCHEMA_NAME}\n"

_NULL = {"type": "null"}
_BOOLEAN_WORDS = [spell(word) for word in ("true", "false", "yes", "no", "on", "off") for spell in (str, str.title)]


class _AsWritten(GenerateJsonSchema):
    """Accepts YAML's numbers, booleans and nulls for text, since graph-etl reads every scalar as text."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"anyOf": [super().bool_schema(schema), {"enum": _BOOLEAN_WORDS, "doNotSuggest": True}]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": r"^\d+$"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Allow null for every optional key. Empty defaults are left out, since editors would insert them."""
        written = self.generate_inner(schema["schema"])
        choices = written["anyOf"] if list(written) == ["anyOf"] else [written]
        default = schema.get("default")
        shown = {"default": default} if default and isinstance(default, str | int | float) else {}
        return {"anyOf": [*(choice for choice in choices if choice != _NULL), _NULL], **shown}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        if schema["function"]["function"] is not listed:
            written = super().function_before_schema(schema)
            # A short form that takes anything still has the long form's keys.
            return written or {"anyOf": [self.generate_inner(schema["schema"]), {"not": {"type": "object"}}]}
        several = self.generate_inner(schema["schema"])
        if isinstance(several["items"].get("type"), list):  # In `nulls: [NULL]`, YAML sees a null.
            several["items"] = several["items"] | {"type": [*several["items"]["type"], "null"]}
        return {"anyOf": [several["items"], several]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        written, part = super().model_schema(schema), schema["cls"]
        if part is Source:
            written["oneOf"] = [{"required": [kind], "properties": {kind: {"not": _NULL}}} for kind in KINDS]
        if part is NodeMapping:
            written["required"] = ["key"]
        if issubclass(part, Part) and part.main_key:
            return {"anyOf": [written["properties"][part.main_key], written]}
        return written


def json_schema() -> str:
    """The schema as JSON, in the draft that every editor knows."""
    schema = ModelFile.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_AsWritten)
    schema["definitions"] = schema.pop("$defs")
    return json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", **schema}, indent=1) + "\n"
