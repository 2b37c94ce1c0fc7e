"""The sensor that loads changed files. A change counts as loaded only once its run has succeeded."""

import uuid
from time import time as now
from typing import Any

import dagster as dg
from pydantic import BaseModel

from graph_etl.assets.partitions import all_partitions_tags, range_tags
from graph_etl.assets.specs import AssetPath, prefixed
from graph_etl.model.lineage import downstream
from graph_etl.model.model import Entry, Model
from graph_etl.sources.versions import is_local_file

ATTEMPT_TAG = "graph_etl/attempt"
FIRST_PAUSE_SECONDS = 60
LONGEST_PAUSE_SECONDS = 3600
LONGEST_HOLD_TICKS = 20  # A file that never rests, such as a log, must not keep the others from loading.

Stamps = dict[str, str]  # Fingerprints of files, under their source's name and partition on two lines.


class SensorCursor(BaseModel):
    """What a sensor remembers between ticks."""

    seen: Stamps = {}
    loaded: Stamps = {}
    tried: Stamps = {}  # What the last run was to load, until one succeeds.
    attempt: str | None = None  # The tag of the run whose end is not known yet.
    failures: int = 0
    retry_at: float = 0
    held_ticks: int = 0  # How long the next run has waited for a file that is still changing.

    def note_run(self, instance: dg.DagsterInstance) -> None:
        """Take in the result of the last run, once it has one."""
        runs = instance.get_runs(dg.RunsFilter(tags={ATTEMPT_TAG: self.attempt}), limit=1) if self.attempt else []
        if not self.attempt or (runs and not runs[0].is_finished):
            return
        self.attempt = None
        if runs and runs[0].is_success:
            self.loaded, self.tried, self.failures = self.loaded | self.tried, {}, 0
        else:
            self.retry_at = now() + min(FIRST_PAUSE_SECONDS * 2**self.failures, LONGEST_PAUSE_SECONDS)
            self.failures += 1

    def note_files(self, seen: Stamps) -> tuple[Stamps, set[str]]:
        """Take in the files as they are now. Give those to load, and those that may be half written."""
        before, self.seen = self.seen, seen
        changing = {place for place, stamp in seen.items() if before.get(place) != stamp}
        due = {place: stamp for place, stamp in seen.items() if before.get(place) == stamp != self.loaded.get(place)}
        return due, changing

    def reason_to_wait(self, due: Stamps, unsettled: list[str]) -> str | None:
        """Why no run should start now, if there is a reason. It would load changing files of `unsettled` sources."""
        if self.attempt:
            return "The last run has not ended."
        if not due:
            return "No file has changed and come to rest."
        if due.items() <= self.tried.items() and (pause := self.retry_at - now()) > 0:
            return f"The last run failed. The next starts in {pause:.0f} s, or once a changed file has come to rest."
        if unsettled and self.held_ticks < LONGEST_HOLD_TICKS:
            self.held_ticks += 1
            return f"The run would also read {' and '.join(unsettled)}, where a file is still changing."
        return None


def file_sensors(model: Model, specs: dict[AssetPath, dg.AssetSpec], job: Any) -> list[dg.SensorDefinition]:
    """A sensor, off at first, that loads what depends on a changed local file once the file has stopped changing."""
    used = {name for entry in model.loaded_entries for name in model.with_upstream(entry.sources)}
    names = [name for name, source in model.sources.items() if name in used and is_local_file(source)]

    @dg.sensor(
        name=prefixed(model, "source_files"),
        job=job,
        description="Loads the assets of a source whose files have changed, and their downstream. At first, all have.",
    )
    def changed_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from graph_etl.sources.files.paths import file_fingerprints

        cursor = SensorCursor.model_validate_json(context.cursor or "{}")
        cursor.note_run(context.instance)
        due, changing = cursor.note_files(
            {f"{name}\n{key or ''}": stamp for name in names for key, stamp in file_fingerprints(model, name).items()}
        )
        if reason := cursor.reason_to_wait(due, _sources_read(model, due, changing)):
            return dg.SensorResult(skip_reason=reason, cursor=cursor.model_dump_json())
        # Even a failed run may load a part, so a file that is then put back as it was must be loaded again.
        cursor.loaded = {place: stamp for place, stamp in cursor.loaded.items() if place not in due}
        cursor.tried, cursor.attempt, cursor.held_ticks = due, uuid.uuid4().hex, 0
        return dg.SensorResult([run_request(model, specs, due, cursor.attempt)], cursor=cursor.model_dump_json())

    return [changed_files] if names else []


def _scope(model: Model, due: Stamps) -> tuple[list[Entry], list[str]]:
    """The entries that load the changed files, and their range of partitions if each changed file is one partition."""
    changed = [place.rsplit("\n", 1) for place in due]
    names, keys = {name for name, _ in changed}, {key for _, key in changed}
    readers = (entry for entry in model.loaded_entries if names.intersection(model.with_upstream(entry.sources)))
    entries = downstream(model, readers)
    every = list(model.partitions.keys()) if model.partitions and all(keys) else []
    chosen = [index for index, key in enumerate(every) if key in keys]
    return entries, every[chosen[0] : chosen[-1] + 1] if chosen else []


def _sources_read(model: Model, due: Stamps, places: set[str]) -> list[str]:
    """The sources of those files among `places` that a run for the changed files would load."""
    entries, partitions = _scope(model, due)
    files = (place.rsplit("\n", 1) for place in places)
    names = {name for name, key in files if not key or not partitions or key in partitions}
    return sorted(names.intersection(name for entry in entries for name in model.with_upstream(entry.sources)))


def run_request(model: Model, specs: dict[AssetPath, dg.AssetSpec], due: Stamps, attempt: str) -> dg.RunRequest:
    """One run for the changed sources."""
    entries, partitions = _scope(model, due)
    tags = all_partitions_tags(model) if any(map(model.is_partitioned, entries)) else {}
    selection = [specs[entry.path].key for entry in entries]
    return dg.RunRequest(
        tags=(range_tags(partitions) if partitions else tags) | {ATTEMPT_TAG: attempt}, asset_selection=selection
    )
