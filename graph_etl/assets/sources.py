"""Sources as assets. Those whose changes show without reading them are observable, and a sensor observes them."""

import warnings
from collections.abc import Iterator
from typing import cast

import dagster as dg

from graph_etl.assets.specs import AssetPath, op_name, prefixed
from graph_etl.assets.versions import new_observations
from graph_etl.model.model import Model
from graph_etl.sources.versions import is_observable, source_version


def source_assets(model: Model, specs: dict[AssetPath, dg.AssetSpec]) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    """The asset of each source that is not another Dagster asset itself."""
    sources = {path[1]: spec for path, spec in specs.items() if path[0] == "source"}
    return [_observable(model, name, spec) if is_observable(model, name) else spec for name, spec in sources.items()]


def version_sensors(model: Model, specs: dict[AssetPath, dg.AssetSpec]) -> list[dg.SensorDefinition]:
    """A sensor that launches nothing and reads no row, so it is on from the start."""
    keys = {name: specs["source", name].key for name in model.sources if is_observable(model, name)}

    @dg.sensor(
        name=prefixed(model, "source_versions"),
        description="Observes local files and lake tables, so that what reads a changed one shows as unsynced.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def observe(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        versions = {key: source_version(model, name) for name, key in keys.items()}
        events = new_observations(context.instance, versions)
        return dg.SensorResult(asset_events=[*events], skip_reason=None if events else "No source has changed.")

    return [observe] if keys else []


def _observable(model: Model, name: str, spec: dg.AssetSpec) -> dg.AssetsDefinition:
    def observe() -> Iterator[dg.ObserveResult]:
        yield dg.ObserveResult(asset_key=spec.key, data_version=dg.DataVersion(source_version(model, name)))

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # Users could do nothing about it.
        decorate = dg.multi_observable_source_asset(specs=[spec], name=op_name(model, ("source", name)))
        return cast(dg.AssetsDefinition, decorate(observe))
