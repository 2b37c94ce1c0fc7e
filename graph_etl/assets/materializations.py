"""What a run over many partitions reports: each partition with its own counts, and the run's account once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from graph_etl.assets.metadata import WHOLE_ASSET_KEYS, partition_metadata
from graph_etl.assets.partitions import chosen_partitions
from graph_etl.assets.versions import VERSION_TAG, has_changes, provenance_tags
from graph_etl.staging.outcome import Outcome

_DEFERRING_TAG = "dagster/defer_asset_events"


def materializations(
    context: dg.AssetExecutionContext, result: dg.MaterializeResult[None], outcome: Outcome
) -> Iterator[Any]:
    """The events of a load. `result` has the account of the whole run."""
    if not outcome.counts_by_partition:
        yield result
        return
    assert result.data_version and result.metadata
    key, spec = context.asset_key, context.assets_def.get_asset_spec()
    tags = provenance_tags(context.instance, spec) | {**(result.tags or {}), VERSION_TAG: result.data_version.value}
    shown = {name: partition_metadata(outcome.counts_by_partition[name]) for name in _reported(context, outcome)}
    is_range = len(outcome.counts_by_partition) > 1
    for last in list(shown)[-1:]:
        # The asset's page takes its columns and size from the latest materialization.
        of_asset = {name: result.metadata[name] for name in WHOLE_ASSET_KEYS}
        shown[last] = shown[last] | of_asset if is_range else {**result.metadata, **shown[last]}
    for partition, metadata in shown.items():
        yield dg.AssetMaterialization(key, partition=partition, metadata=metadata, tags=tags)
    if is_range:
        yield dg.AssetObservation(key, "The whole run.", result.metadata)
    with _without_asset_events(context):
        yield dg.MaterializeResult(asset_key=key)


def _reported(context: dg.AssetExecutionContext, outcome: Outcome) -> list[str]:
    """The partitions that have rows to show. A run that chose none leaves out those that Dagster has as they are."""
    present = [key for key in outcome.counts_by_partition if key not in outcome.absent_partitions]
    if chosen_partitions(context) is not None:
        return present
    definition = context.assets_def.partitions_def
    assert definition
    statuses = context.instance.get_status_by_partition(context.asset_key, present, definition) or {}
    current = {key for key, status in statuses.items() if status and status.name == "MATERIALIZED"}
    # The last is always reported, so that a freshness policy sees the run.
    return [
        key
        for key in present
        if key not in current or has_changes(outcome.counts_by_partition[key]) or key == present[-1]
    ]


@contextmanager
def _without_asset_events(context: dg.AssetExecutionContext) -> Iterator[None]:
    """Let a step give its output, without which Dagster skips its downstream, and materialize no partition by that.

    Dagster has that setting only for whole runs, so the tag is set on this process's copy of the run, and briefly.
    """
    tags = context.run.tags
    assert isinstance(tags, dict)
    tags[_DEFERRING_TAG] = "true"
    try:
        yield
    finally:
        del tags[_DEFERRING_TAG]
