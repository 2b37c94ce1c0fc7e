"""DataFrames in and out, without a model file."""

from collections.abc import Callable, Mapping
from typing import Any

import neo4j
import pandas as pd

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph.connection import Graph
from graph_etl.model.parse import model_from
from graph_etl.pipeline.runner import Runner
from graph_etl.settings import Neo4jSettings

_SOURCE = "frame"
_SOURCE_KEYS = ("columns", "nulls", "on_invalid", "max_invalid")
_NULLABLE = {"integer": "Int64", "boolean": "boolean"}
Settings = Callable[[], Neo4jSettings]


def query_frame(settings: Neo4jSettings, cypher: str, parameters: Mapping[str, Any]) -> pd.DataFrame:
    """A query's result. Nodes and relationships become dicts, and temporals Python's own."""
    with Graph(settings, read_only=True) as graph:

        def attempt() -> tuple[list[str], list[neo4j.Record]]:
            with graph.session() as session:
                result = session.run(cypher, dict(parameters))
                return list(result.keys()), list(result)

        names, records = graph.retried(attempt)
    columns = list(zip(*records, strict=True)) or [()] * len(names)
    return pd.DataFrame({name: _series(values) for name, values in zip(names, columns, strict=True)})


def write_nodes(settings: Settings, frame: pd.DataFrame, label: str, mapping: dict[str, Any]) -> dict[str, int]:
    """Load a frame as one label."""
    source, mapping = _split(mapping)
    return _load(settings, frame, {"sources": source, "nodes": {label: mapping}})


def write_relationships(settings: Settings, frame: pd.DataFrame, name: str, mapping: dict[str, Any]) -> dict[str, int]:
    """Load a frame as one type. A column that an end names alone is also the name of the key property."""
    source, mapping = _split(mapping)
    nodes: dict[str, Any] = {}
    for end in (mapping["from"], mapping["to"]):
        if not isinstance(end, Mapping):
            raise UsageError(f"An end is {{label: {{key property: column}}}}, not {end!r}.")
        for label, key in end.items():
            if label not in nodes or isinstance(key, Mapping):
                nodes[label] = {"key": key}
    return _load(settings, frame, {"sources": source, "nodes": nodes, "relationships": {name: mapping}})


def _split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    source = {"asset": _SOURCE, **{key: value for key, value in given.items() if key in _SOURCE_KEYS}}
    mapping = {key: value for key, value in given.items() if key not in _SOURCE_KEYS}
    return {_SOURCE: source}, {"source": _SOURCE, "properties": "all", **mapping}


def _load(settings: Settings, frame: pd.DataFrame, content: dict[str, Any]) -> dict[str, int]:
    model = model_from(content, "Neo4jResource")
    if len(model.loaded_entries) > 1:
        raise UsageError("One call loads one asset, and `values` lists several types. Leave it out to take any type.")
    with Runner(model, settings) as runner:
        runner.sources.upstream[_SOURCE] = frame
        outcome = runner.load(model.loaded_entries[0])
    if outcome.failures:
        raise GraphEtlError("\n".join(outcome.failures))
    return outcome.counts


def _series(values: tuple[Any, ...]) -> pd.Series:
    if not set(map(type, values)) <= {str, int, float, bool, type(None)}:
        values = tuple(map(_native, values))
    return pd.Series(values, dtype=_NULLABLE.get(pd.api.types.infer_dtype(values)) if None in values else None)


def _native(value: Any) -> Any:
    if isinstance(value, neo4j.graph.Entity | dict):
        return {name: _native(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_native, value))
    return value.to_native() if isinstance(value, neo4j.time.Date | neo4j.time.Time | neo4j.time.DateTime) else value
