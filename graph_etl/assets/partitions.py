"""Converts between the model's partitions and Dagster's partition definitions and run tags."""

from collections.abc import Sequence

import dagster as dg

from graph_etl.model.model import Model
from graph_etl.model.slices import Partition

ALL_PARTITIONS_TAG = "graph_etl/all_partitions"  # The run is not a backfill, so cursors apply and advance.
FULL_TAG = "graph_etl/full"


def partitions_definition(scheme: Partition) -> dg.PartitionsDefinition:
    """Dagster partitions with the same keys as `scheme.keys()`, which include the current period."""
    if not scheme.every or not scheme.start:
        return dg.StaticPartitionsDefinition(list(scheme.values))
    weekday = scheme.start.isoweekday() % 7
    cron = {"hour": "0 * * * *", "day": "0 0 * * *", "week": f"0 0 * * {weekday}", "month": "0 0 1 * *"}
    return dg.TimeWindowPartitionsDefinition(
        start=scheme.start.strftime(scheme.key_format),
        end=scheme.end and scheme.start_of(scheme.count_at(scheme.end)).strftime(scheme.key_format),
        fmt=scheme.key_format,
        cron_schedule=cron[scheme.every],
        end_offset=1,
    )


def range_tags(keys: Sequence[str]) -> dict[str, str]:
    """Tags that make one run of the partitions from the first key to the last."""
    return {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}


def all_partitions_tags(model: Model) -> dict[str, str]:
    """The tags of a run that covers all partitions and is not a backfill.

    Dagster is told only of the last, since it logs several events for each partition that a run names. But it hands
    over only those partitions of another asset's value, so a model that takes one names all.
    """
    entries = list(filter(model.is_partitioned, model.loaded_entries))
    if not model.partitions or not entries:
        return {}
    keys = model.partitions.keys()
    takes_value = any(model.sources[name].asset for entry in entries for name in model.with_upstream(entry.sources))
    return range_tags(keys if takes_value else keys[-1:]) | {ALL_PARTITIONS_TAG: "true"}


def chosen_partitions(context: dg.AssetExecutionContext) -> tuple[str, ...] | None:
    """The partitions that a step is to load, or None for all."""
    has_keys = context.assets_def.partitions_def and (context.has_partition_key or context.has_partition_key_range)
    return tuple(context.partition_keys) if has_keys and ALL_PARTITIONS_TAG not in context.run.tags else None
