"""The assets of a model and their lineage, apart from how they run."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from graph_etl.assets.descriptions import describe_entry, describe_source, output_attributes
from graph_etl.assets.partitions import partitions_definition
from graph_etl.model.lineage import read_by, upstream
from graph_etl.model.model import Entry, Model
from graph_etl.model.versions import entry_version
from graph_etl.safe_names import safe_name

AssetPath = tuple[str, ...]


@dataclass(frozen=True)
class ModelPart:
    """A source, label, type, output or export: its `path`, such as `("node", "Order")`, and its default `spec`."""

    path: AssetPath
    spec: dg.AssetSpec


class GraphEtlTranslator:
    """Subclass this to change assets' keys, groups, owners or dependencies. Lineage follows a changed key."""

    def get_asset_spec(self, part: ModelPart) -> dg.AssetSpec:
        """The spec for one part of the model."""
        return part.spec


def prefixed(model: Model, name: str) -> str:
    """A job's or group's name with the model's `name` in front, so that two models can share a code location."""
    return f"{safe_name(model.file.name)}_{name}" if model.file.name else name


def op_name(model: Model, path: AssetPath) -> str:
    """An op name that Dagster accepts and that is unique to the asset path."""
    parts = [part for part in (model.file.name, *path) if part]
    is_ambiguous = any(re.search("^_|__|_$", safe_name(part)) for part in parts)
    return safe_name("/".join(parts)) if is_ambiguous else "__".join(map(safe_name, parts))


def asset_specs(model: Model, translator: GraphEtlTranslator) -> dict[AssetPath, dg.AssetSpec]:
    """Every asset's translated spec, by its path."""
    parts = list(_DefaultSpecs(model).parts())
    specs = {part.path: translator.get_asset_spec(part) for part in parts}
    renamed = {part.spec.key: specs[part.path].key for part in parts if part.spec.key != specs[part.path].key}
    return {
        path: spec.replace_attributes(
            deps=[
                dg.AssetDep(
                    renamed.get(dep.asset_key, dep.asset_key),
                    partition_mapping=dep.partition_mapping,
                    metadata=dep.metadata,
                )
                for dep in spec.deps
            ]
        )
        if renamed
        else spec
        for path, spec in specs.items()
    }


class _DefaultSpecs:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.partitions = partitions_definition(model.partitions) if model.partitions else None

    def parts(self) -> Iterator[ModelPart]:
        model = self.model
        yield from (self._source(name) for name, source in model.sources.items() if not source.asset)
        yield from map(self._entry, model.loaded_entries)
        if model.file.export.enabled:
            yield from self._exports()

    def _key(self, path: AssetPath) -> dg.AssetKey:
        parts = [part for part in (self.model.file.name, *path) if part]
        keeps_dots = path[0] == "source"  # As in dvdrental.actor. A source has no op that the dot could clash in.
        return dg.AssetKey(
            [p if keeps_dots and re.fullmatch(r"\w[\w.-]*", p, re.ASCII) else safe_name(p) for p in parts]
        )

    def _part(self, path: AssetPath, group: str, deps: Iterable[dg.AssetKey], **attributes: Any) -> ModelPart:
        spec = dg.AssetSpec(
            self._key(path), group_name=prefixed(self.model, group), deps=list(dict.fromkeys(deps)), **attributes
        )
        return ModelPart(path, spec)

    def _source_key(self, name: str) -> dg.AssetKey:
        asset = self.model.sources[name].asset
        return dg.AssetKey.from_user_string(asset) if asset else self._key(("source", name))

    def _source(self, name: str) -> ModelPart:
        source = self.model.sources[name]
        kind = "sql" if source.database_name else {"cypher": "neo4j", "http": "api"}.get(source.kind, source.kind)
        reads = (self._key(entry.path) for entry in read_by(self.model, name))
        return self._part(("source", name), "sources", reads, kinds={kind}, description=describe_source(source))

    def _entry(self, entry: Entry) -> ModelPart:
        if entry.kind == "output":
            attributes = output_attributes(self.model, entry.name)
        else:
            attributes = {"kinds": {"neo4j"}, "description": describe_entry(entry)}
        return self._part(
            entry.path,
            f"{entry.kind}s",
            [
                *map(self._source_key, entry.sources),
                *(self._key(earlier.path) for earlier in upstream(self.model, entry)),
            ],
            code_version=entry_version(self.model, entry),
            partitions_def=self.partitions if self.model.is_partitioned(entry) else None,
            **attributes,
        )

    def _exports(self) -> Iterator[ModelPart]:
        loaded: dict[AssetPath, list[dg.AssetKey]] = {}
        for entry in self.model.entries:
            loaded.setdefault(entry.path[:2], []).append(self._key(entry.path))
        shared = {"kinds": {self.model.file.export.format}, "skippable": True}
        everything = [key for keys in loaded.values() for key in keys]
        yield self._part(
            ("export", "schema"),
            "export",
            everything,
            skippable=True,
            description="The types, constraints and indexes of the live graph.",
        )
        for path, keys in loaded.items():
            yield self._part(
                ("export", *path), "export", keys, description=f"One file with a row for each {path[0]}.", **shared
            )
        description = "One file for each label and type that the graph has beyond the model."
        yield self._part(
            ("export", "other"), "export", [self._key(("export", "schema"))], description=description, **shared
        )
