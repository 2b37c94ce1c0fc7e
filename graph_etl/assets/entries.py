"""One op for each label and type, with its checks inline, so that a failure stops only its own downstream."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from graph_etl.assets.checks import check_results, check_specs
from graph_etl.assets.partitions import FULL_TAG, chosen_partitions
from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import WHOLE, AssetPath, op_name
from graph_etl.assets.versions import VERSION_TAG, data_version, input_tags, latest_version, new_observations
from graph_etl.model.model import Entry, Model
from graph_etl.sources.versions import is_observable, source_version


def entry_asset(
    model: Model, entry: Entry, specs: dict[AssetPath, dg.AssetSpec], *, standalone: bool
) -> dg.AssetsDefinition:
    """The asset of an entry. A `standalone` model has no other assets to take values from."""
    spec, whole = specs[entry.path], specs.get((WHOLE, *entry.path))
    sources = model.with_upstream(entry.sources)
    # The name of the op's input for each source that is another Dagster asset.
    assets = {} if standalone else {name: model.sources[name].asset for name in sources}
    numbered = list(dict.fromkeys(assets.values()))
    inputs = {name: f"upstream_{numbered.index(asset)}" for name, asset in assets.items() if asset}
    observable = {name: specs["source", name].key for name in sources if is_observable(model, name)}

    def source_key(name: str) -> dg.AssetKey:
        asset = model.sources[name].asset
        return dg.AssetKey.from_user_string(asset) if asset else specs["source", name].key

    @dg.multi_asset(
        name=op_name(model, entry.path),
        specs=[spec],
        check_specs=check_specs(model, entry, spec.key),
        ins={name: dg.AssetIn(source_key(source)) for source, name in inputs.items()},
        required_resource_keys={resource_key(model)},
        backfill_policy=dg.BackfillPolicy.single_run() if spec.partitions_def else None,
    )
    def load(context: dg.AssetExecutionContext, **upstream: Any) -> Iterator[Any]:
        from graph_etl.assets.materializations import materializations
        from graph_etl.assets.metadata import outcome_metadata
        from graph_etl.staging.window import Window

        run: Run = getattr(context.resources, resource_key(model))
        run.runner.sources.upstream |= {source: upstream[name] for source, name in inputs.items()}
        window = Window(chosen_partitions(context), context.run.tags.get(FULL_TAG) == "true")
        # A source's rows are shared by the run's assets, so its version is too: the one from before the first read.
        unseen = {key: source_version(model, name) for name, key in observable.items() if key not in run.versions}
        run.versions.update(unseen)
        yield from new_observations(context.instance, unseen)
        with run.watched(str(entry), context.log) as listener:
            outcome = run.runner.load(entry, window, listener)
            version = data_version(context, run, entry, outcome)
        run.finished(str(entry), outcome, context.log)
        result = dg.MaterializeResult[None](
            asset_key=spec.key,
            metadata=outcome_metadata(outcome, source_key),
            data_version=dg.DataVersion(version),
            tags=input_tags({key: run.versions[key] for key in observable.values()}),
        )
        yield from materializations(context, result, outcome)
        if whole and version != latest_version(context.instance, whole.key):
            yield dg.AssetMaterialization(whole.key, tags={VERSION_TAG: version})
        yield from check_results(context, outcome)

    return load
