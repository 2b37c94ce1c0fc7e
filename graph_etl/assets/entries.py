"""One op for each label and type, with its checks inline, so that a failure stops only its own downstream."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from graph_etl.assets.checks import check_results, check_specs
from graph_etl.assets.partitions import ALL_PARTITIONS_TAG, FULL_TAG
from graph_etl.assets.run import Run, resource_key
from graph_etl.assets.specs import AssetPath, op_name
from graph_etl.model.model import Entry, Model


def entry_asset(
    model: Model, entry: Entry, specs: dict[AssetPath, dg.AssetSpec], *, standalone: bool
) -> dg.AssetsDefinition:
    """The asset of an entry. A `standalone` model has no other assets to take values from."""
    spec = specs[entry.path]
    # The name of the op's input for each source that is another Dagster asset.
    assets = {} if standalone else {name: model.sources[name].asset for name in entry.sources}
    numbered = list(dict.fromkeys(assets.values()))
    inputs = {name: f"upstream_{numbered.index(asset)}" for name, asset in assets.items() if asset}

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
    def load(context: dg.AssetExecutionContext, **upstream: Any) -> Iterator[dg.MaterializeResult[None]]:
        from graph_etl.assets.metadata import outcome_metadata
        from graph_etl.staging.window import Window

        run: Run = getattr(context.resources, resource_key(model))
        run.runner.sources.upstream |= {source: upstream[name] for source, name in inputs.items()}
        has_keys = context.assets_def.partitions_def and (context.has_partition_key or context.has_partition_key_range)
        keys, tags = list(context.partition_keys) if has_keys else [], context.run.tags
        window = Window(tuple(keys) if keys and ALL_PARTITIONS_TAG not in tags else None, tags.get(FULL_TAG) == "true")
        with run.watched(str(entry), context.log) as listener:
            outcome = run.runner.load(entry, window, listener)
        run.finished(str(entry), outcome, context.log)
        metadata = outcome_metadata(outcome, source_key)
        # Dagster would repeat a range's figures on each partition. Each gets its counts; the last gets the rest too.
        metadata |= {"run_counts": dg.MetadataValue.json(outcome.counts)} if keys else {}
        for key in keys:
            counts = outcome.counts_by_partition[key]
            own = {**counts, "dagster/partition_row_count": counts["created"] + counts["updated"] + counts["unchanged"]}
            context.add_asset_metadata(own | metadata if key == keys[-1] else own, partition_key=key)
        yield dg.MaterializeResult(
            asset_key=spec.key,
            metadata=None if keys else outcome.counts | metadata,
            check_results=list(check_results(set(context.selected_asset_check_keys), outcome)),
        )

    return load
