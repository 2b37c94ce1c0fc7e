"""Data versions, by which Dagster tells which assets are unsynced."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import dagster as dg

from graph_etl.assets.run import Run
from graph_etl.model.model import Entry
from graph_etl.runs import CHANGES
from graph_etl.safe_names import digest

if TYPE_CHECKING:
    from graph_etl.staging.outcome import Outcome

VERSION_TAG = "dagster/data_version"
_NO_VERSION = "INITIAL"  # What Dagster takes for an asset that has no event.


def has_changes(counts: Mapping[str, int]) -> bool:
    """Whether row counts show anything created, updated or deleted."""
    return any(counts[name] for name in CHANGES)


def data_version(context: dg.AssetExecutionContext, run: Run, entry: Entry, outcome: Outcome) -> str:
    """An entry's version after a load. A label's or type's comes from the graph, so it covers loads from elsewhere."""
    from graph_etl.changes.open_sets import types_in_graph
    from graph_etl.graph.state import read_revision

    if entry.kind == "output":
        earlier = None if has_changes(outcome.counts) else latest_version(context.instance, context.asset_key)
        return earlier or digest(context.run.run_id, 16)
    graph, names = run.runner.graph(), [entry.state_name]
    if entry.is_open_set:
        names = [f"relationship/{name}" for name in types_in_graph(graph, run.runner.model)[entry]]
    # The count shows what the revision does not: other writers, and relationships that went with their nodes.
    return digest(f"{read_revision(graph, *names)} {outcome.entities}", 16)


def latest_version(instance: dg.DagsterInstance, key: dg.AssetKey) -> str | None:
    """The data version that Dagster has for an asset."""
    record = _latest_record(instance, key)
    return record and _version_of(record)


def new_observations(instance: dg.DagsterInstance, versions: Mapping[dg.AssetKey, str]) -> list[dg.AssetObservation]:
    """An observation of each source whose version Dagster does not have yet."""
    changed = {key: version for key, version in versions.items() if version != latest_version(instance, key)}
    return [dg.AssetObservation(key, tags={VERSION_TAG: version}) for key, version in changed.items()]


def input_tags(versions: Mapping[dg.AssetKey, str]) -> dict[str, str]:
    """Tags that say which versions a materialization read. Dagster's own miss what the step itself observed."""
    return {f"dagster/input_data_version/{key.to_user_string()}": version for key, version in versions.items()}


def provenance_tags(instance: dg.DagsterInstance, spec: dg.AssetSpec) -> dict[str, str]:
    """The tags that Dagster gives a materialization by itself, for one that a step reports instead."""

    def tags() -> Iterator[tuple[str, str]]:
        yield "dagster/code_version", spec.code_version or _NO_VERSION
        for key in (dep.asset_key for dep in spec.deps):
            record = _latest_record(instance, key)
            yield from input_tags({key: _version_of(record) if record else _NO_VERSION}).items()
            yield f"dagster/input_event_pointer/{key.to_user_string()}", str(record.storage_id) if record else "NULL"

    return dict(tags())


def _latest_record(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.EventLogRecord | None:
    records = instance.fetch_materializations(key, 1).records or instance.fetch_observations(key, 1).records
    return records[0] if records else None


def _version_of(record: dg.EventLogRecord) -> str:
    event = record.asset_materialization or record.asset_observation
    return ((event and event.tags) or {}).get(VERSION_TAG, _NO_VERSION)
