"""Loads that start by themselves: on a schedule, and when a source's files change."""

import json
from typing import Any

import dagster as dg

from graph_etl.assets.partitions import ALL_PARTITIONS_TAG, range_tags
from graph_etl.assets.specs import Path, prefixed
from graph_etl.model.lineage import downstream
from graph_etl.model.model import Model
from graph_etl.model.sources import FILE_KINDS


def schedules(model: Model, job: Any) -> list[dg.ScheduleDefinition]:
    """The model's `schedule`. It loads what `graph-etl load` does, so a tick that was missed loses nothing."""
    if not model.file.schedule:
        return []

    def request(_: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        return dg.RunRequest(tags=all_partitions_tags(model))

    try:
        return [
            dg.ScheduleDefinition(
                prefixed(model, "load_schedule"),
                job=job,
                cron_schedule=model.file.schedule,
                execution_fn=request,
                execution_timezone="UTC",
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        ]
    except dg.DagsterInvalidDefinitionError:
        raise model.error(("schedule",), "give a cron expression, such as '0 3 * * *'.") from None


def all_partitions_tags(model: Model) -> dict[str, str]:
    """The tags of a run that is no backfill."""
    if not model.partitions or not any(map(model.is_partitioned, model.loaded_entries)):
        return {}
    return range_tags(model.partitions.keys()) | {ALL_PARTITIONS_TAG: "true"}


def file_sensors(model: Model, specs: dict[Path, dg.AssetSpec], job: Any) -> list[dg.SensorDefinition]:
    """A sensor, off at first, that loads what depends on a changed local file once the file has stopped changing."""
    used = {name for entry in model.loaded_entries for name in entry.sources}
    files = {name: source.location for name, source in model.sources.items() if source.kind in FILE_KINDS}
    names = [name for name, location in files.items() if name in used and "://" not in location]

    def changed_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from graph_etl.sources.files.paths import file_fingerprints

        before = json.loads(context.cursor or '{"seen": {}, "loaded": {}}')
        seen = {
            f"{name}\n{key or ''}": stamp for name in names for key, stamp in file_fingerprints(model, name).items()
        }
        # A file that differs from the last look may be half written.
        ripe = {
            place: stamp
            for place, stamp in seen.items()
            if before["seen"].get(place) == stamp != before["loaded"].get(place)
        }
        cursor = json.dumps({"seen": seen, "loaded": before["loaded"] | ripe})
        if not ripe:
            return dg.SensorResult(skip_reason="No file has changed and come to rest.", cursor=cursor)
        return dg.SensorResult(
            [_request(model, specs, [tuple(place.rsplit("\n", 1)) for place in ripe])], cursor=cursor
        )

    description = "Loads the assets of a source whose files have changed, and their downstream."
    return (
        [dg.sensor(name=prefixed(model, "source_files"), job=job, description=description)(changed_files)]
        if names
        else []
    )


def _request(model: Model, specs: dict[Path, dg.AssetSpec], changed: list[tuple[str, ...]]) -> dg.RunRequest:
    """One run for these sources and partitions. Only files that are partitions of their own narrow it."""
    entries = downstream(
        model, (each for each in model.loaded_entries if {name for name, _ in changed} & set(each.sources))
    )
    tags = all_partitions_tags(model) if any(map(model.is_partitioned, entries)) else {}
    if model.partitions and all(key for _, key in changed):
        keys = {key for _, key in changed}
        tags = range_tags(list(filter(keys.__contains__, model.partitions.keys())))
    return dg.RunRequest(tags=tags, asset_selection=[specs[entry.path].key for entry in entries])
