"""The assets of a model and their lineage, apart from how they run."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from graph_etl.assets.descriptions import code, describe_entry, describe_source, output_attributes
from graph_etl.assets.partitions import partitions_definition
from graph_etl.model.lineage import read_by, upstream
from graph_etl.model.model import Entry, Model
from graph_etl.model.versions import entry_version
from graph_etl.safe_names import digest, safe_name
from graph_etl.sources.versions import is_observable

AssetPath = tuple[str, ...]
WHOLE = "all_partitions"  # Starts the path of the asset that stands for a partitioned label or type as a whole.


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


def export_paths(model: Model) -> list[AssetPath]:
    """The paths of the export assets."""
    files = [("schema",), *dict.fromkeys(entry.path[:2] for entry in model.entries), ("other",)]
    return [("export", *path) for path in files] if model.file.export.enabled else []


def asset_specs(model: Model, translator: GraphEtlTranslator) -> dict[AssetPath, dg.AssetSpec]:
    """Every asset's translated spec, by its path."""
    parts = list(_DefaultSpecs(model).parts())
    specs = {part.path: translator.get_asset_spec(part) for part in parts}
    renamed = {part.spec.key: specs[part.path].key for part in parts if part.spec.key != specs[part.path].key}
    # Dagster takes these for missing for ever: a source that nothing observes, and a partition that has no file.
    lacking = {spec.key for path, spec in specs.items() if path[0] == "source" and not is_observable(model, path[1])}
    gapped = {specs[path[1:]].key for path in specs if path[0] == WHOLE}
    return {
        path: _not_waiting_for(lacking if spec.partitions_def else lacking | gapped, _following(renamed, spec))
        for path, spec in specs.items()
    }


def _following(renamed: dict[dg.AssetKey, dg.AssetKey], spec: dg.AssetSpec) -> dg.AssetSpec:
    """A spec whose dependencies have their translated keys."""
    deps = [
        dg.AssetDep(
            renamed.get(dep.asset_key, dep.asset_key), partition_mapping=dep.partition_mapping, metadata=dep.metadata
        )
        for dep in spec.deps
    ]
    return spec.replace_attributes(deps=deps) if renamed else spec


def _not_waiting_for(keys: set[dg.AssetKey], spec: dg.AssetSpec) -> dg.AssetSpec:
    """A spec whose automation condition, such as `eager()`, does not wait while some assets are missing."""
    if not spec.automation_condition or not (ignored := [dep.asset_key for dep in spec.deps if dep.asset_key in keys]):
        return spec
    others_missing = dg.AutomationCondition.any_deps_missing().ignore(dg.AssetSelection.assets(*ignored))
    condition = spec.automation_condition.replace("any_deps_missing", others_missing)
    return spec.replace_attributes(automation_condition=condition)


class _DefaultSpecs:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.partitions = partitions_definition(model.partitions) if model.partitions else None

    def parts(self) -> Iterator[ModelPart]:
        model = self.model
        yield from (self._source(name) for name, source in model.sources.items() if not source.asset)
        parts = [*map(self._entry, model.loaded_entries), *map(self._export, export_paths(model))]
        needed = {dep.asset_key for part in parts for dep in part.spec.deps}
        yield from parts
        yield from (self._whole(entry) for entry in model.entries if self._key((WHOLE, *entry.path)) in needed)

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

    def _awaited_keys(self, name: str) -> Iterator[dg.AssetKey]:
        return map(dg.AssetKey.from_user_string, self.model.sources[name].upstream_assets)

    def _entry_keys(self, entries: Iterable[Entry], *, as_wholes: bool) -> Iterator[dg.AssetKey]:
        for entry in entries:
            yield self._key(entry.path)
            if as_wholes and self.model.is_partitioned(entry):
                yield self._key((WHOLE, *entry.path))

    def _source(self, name: str) -> ModelPart:
        source = self.model.sources[name]
        kind = (
            "sql"
            if source.database_name
            else {"cypher": "neo4j", "http": "api", "sql": "duckdb", "delta": "deltalake"}.get(source.kind, source.kind)
        )
        reads = [*self._entry_keys(read_by(self.model, name), as_wholes=False), *self._awaited_keys(name)]
        reads += map(self._source_key, self.model.tables_of(name).values())
        return self._part(("source", name), "sources", reads, kinds={kind}, description=describe_source(source))

    def _entry(self, entry: Entry) -> ModelPart:
        if entry.kind == "output":
            attributes = output_attributes(self.model, entry.name)
        else:
            attributes = {"kinds": {"neo4j"}, "description": describe_entry(entry)}
        is_partitioned, sources = self.model.is_partitioned(entry), self.model.with_upstream(entry.sources)
        return self._part(
            entry.path,
            f"{entry.kind}s",
            [
                *map(self._source_key, sources),
                # A source has no step in a load, so its dependencies order nothing unless they are the entry's too.
                *(key for name in sources for key in self._awaited_keys(name)),
                *self._entry_keys(upstream(self.model, entry), as_wholes=not is_partitioned),
            ],
            code_version=entry_version(self.model, entry),
            partitions_def=self.partitions if is_partitioned else None,
            **attributes,
        )

    def _whole(self, entry: Entry) -> ModelPart:
        """Dagster never marks an asset without partitions as unsynced by a change in one with time partitions."""
        description = f"All partitions of {code(entry.name)} as one. A load that changes any of them updates this."
        return self._part((WHOLE, *entry.path), f"{entry.kind}s", [self._key(entry.path)], description=description)

    def _export(self, path: AssetPath) -> ModelPart:
        settings = self.model.file.export
        descriptions = {
            "schema": "The types, constraints and indexes of the live graph.",
            "other": "One file for each label and type that the graph has beyond the model.",
        }
        entries = [entry for entry in self.model.entries if path[1] in descriptions or entry.path[:2] == path[1:]]
        is_open_set = path[1] == "relationship" and entries[0].is_open_set
        files = "One file for each of its types," if is_open_set else "One file"
        return self._part(
            path,
            "export",
            self._entry_keys(entries, as_wholes=True),
            kinds=set() if path[1] == "schema" else {settings.format},
            description=descriptions.get(path[1], f"{files} with a row for each {path[1]}."),
            code_version=digest(f"{settings.format} {settings.escape_formulas}", 16),
        )
