"""One op for each label and type, with its checks inline, so that a failure stops only its own downstream."""

from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from graph_etl.assets.checks import check_results, check_specs
from graph_etl.assets.partitions import ALL_PARTITIONS_TAG, FULL_TAG, run_partitions
from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import AssetPath, op_name
from graph_etl.model.model import Entry, Model


def upstream_inputs(model: Model, sources: list[str]) -> dict[str, str]:
    """The name of the op's input for each source that is another Dagster asset."""
    assets = list(dict.fromkeys(model.sources[name].asset for name in sources))
    return {
        name: f"upstream_{assets.index(model.sources[name].asset)}" for name in sources if model.sources[name].asset
    }


def source_keys(model: Model, specs: dict[AssetPath, dg.AssetSpec]) -> Callable[[str], dg.AssetKey]:
    """A function from a source's name to its asset's key."""
    return lambda name: (
        dg.AssetKey.from_user_string(model.sources[name].asset or "")
        if model.sources[name].asset
        else specs["source", name].key
    )


def entry_asset(
    model: Model, entry: Entry, specs: dict[AssetPath, dg.AssetSpec], *, standalone: bool
) -> dg.AssetsDefinition:
    """The asset of an entry. A `standalone` model has no other assets to take values from."""
    spec, source_key = specs[entry.path], source_keys(model, specs)
    inputs = {} if standalone else upstream_inputs(model, entry.sources)

    @dg.multi_asset(
        name=op_name(model, entry.path),
        specs=[spec],
        check_specs=check_specs(model, entry, spec.key),
        ins={name: dg.AssetIn(source_key(source)) for source, name in inputs.items()},
        required_resource_keys={resource_key(model)},
        backfill_policy=dg.BackfillPolicy.single_run() if spec.partitions_def else None,
    )
    def load(context: dg.AssetExecutionContext, **upstream: Any) -> Iterator[dg.MaterializeResult[None]]:
        from graph_etl.assets.metadata import counts_metadata, outcome_metadata
        from graph_etl.staging.window import Window

        run: Run = getattr(context.resources, resource_key(model))
        run.runner.sources.upstream |= {source: upstream[name] for source, name in inputs.items()}
        keys, tags = run_partitions(context), context.run.tags
        window = Window(tuple(keys) if keys and ALL_PARTITIONS_TAG not in tags else None, tags.get(FULL_TAG) == "true")
        with run.watched(str(entry), context.log) as listener:
            outcome = run.runner.load(entry, window, listener)
        run.finished(str(entry), outcome, context.log)
        metadata = outcome_metadata(outcome, source_key)
        # Dagster would repeat a range's figures on each partition. Each gets its counts; the last gets the rest too.
        metadata |= {"run_counts": dg.MetadataValue.json(outcome.counts)} if keys else {}
        for key in keys:
            own = counts_metadata(outcome.counts_by_partition[key])
            context.add_asset_metadata(own | metadata if key == keys[-1] else own, partition_key=key)
        yield dg.MaterializeResult(
            asset_key=spec.key,
            metadata=None if keys else outcome.counts | metadata,
            check_results=list(check_results(set(context.selected_asset_check_keys), outcome)),
        )

    return load
