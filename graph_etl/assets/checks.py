"""Asset checks. Their results come from the load's row counts, so the graph is not read a second time."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg

from graph_etl.model.mappings import RelationshipMapping
from graph_etl.model.model import Entry, Model

if TYPE_CHECKING:
    from graph_etl.staging.outcome import Outcome

_DESCRIPTIONS = {
    "rows_accounted_for": "Every row that was read has one known fate, and Neo4j counted what was sent.",
    "cardinality": "No node has more neighbours than `cardinality` allows.",
    "no_skipped_rows": "No row was skipped as invalid, for a missing end, or for lying in no partition.",
    "nothing_only_in_graph": "The graph has nothing of this label or type that the source lacks.",
    "no_new_columns": "The source has no column that earlier loads did not see.",
    "nothing_left_over": "The graph has nothing that the model wrote and no longer gives.",
}
_BLOCKING = ("rows_accounted_for", "cardinality")


def check_specs(model: Model, entry: Entry, key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    """The specs of the checks that can fail for an entry."""
    links = [mapping for mapping in entry.mappings if isinstance(mapping, RelationshipMapping)]
    sources = [model.sources[name] for name in model.with_upstream(entry.sources)]
    applies = {
        "cardinality": any(
            link.cardinality != "many-to-many" and (link.cardinality or model.source_of(link).table) for link in links
        ),
        "no_skipped_rows": any(link.on_missing_node == "skip" for link in links)
        or any(source.on_invalid == "skip" or source.partition for source in sources),
        "nothing_only_in_graph": not entry.part and entry.kind != "output",
        "no_new_columns": entry.kind != "output",
        "nothing_left_over": entry.kind != "output",
    }
    return [
        dg.AssetCheckSpec(name, asset=key, description=description, blocking=name in _BLOCKING)
        for name, description in _DESCRIPTIONS.items()
        if applies.get(name, True)
    ]


def check_results(
    context: dg.AssetExecutionContext, outcome: Outcome
) -> Iterator[dg.AssetCheckResult | dg.AssetCheckEvaluation]:
    """The result of each selected check for the whole run, after one for each partition that awaits one."""
    from graph_etl.runs.event_log import OpenEventLog

    keys = sorted(context.selected_asset_check_keys, key=lambda key: key.name)
    # In a run over time partitions, Dagster plans every check for each of them. Our own event log drops those plans.
    is_planned = context.run.partitions_subset and not isinstance(context.instance.event_log_storage, OpenEventLog)
    for partition in context.partition_keys if is_planned else ():
        findings = _findings(outcome, outcome.counts_by_partition.get(partition, outcome.counts))
        yield from (dg.AssetCheckEvaluation(**_result(key, findings), partition=partition) for key in keys)
    findings = _findings(outcome, outcome.counts)
    yield from (dg.AssetCheckResult(**_result(key, findings)) for key in keys)


def _findings(outcome: Outcome, counts: Mapping[str, int]) -> dict[str, object]:
    """What each check has to say against a run, with the counts of the run or of one of its partitions."""
    skipped = counts["invalid"] + counts["missing_node"] + outcome.unpartitioned + outcome.invalid_upstream
    return {
        "rows_accounted_for": outcome.unaccounted and f"{outcome.unaccounted:,} rows are unaccounted for.",
        "cardinality": " ".join(outcome.cardinality_breaches),
        "no_skipped_rows": skipped and f"Skipped rows: {skipped:,}.",
        "nothing_only_in_graph": counts["only_in_graph"] and f"Only in the graph: {counts['only_in_graph']:,}.",
        "no_new_columns": outcome.new_columns and f"New columns: {', '.join(outcome.new_columns)}.",
        "nothing_left_over": " ".join(outcome.left_over),
    }


def _result(key: dg.AssetCheckKey, findings: Mapping[str, object]) -> dict[str, Any]:
    return {
        "passed": not findings[key.name],
        "asset_key": key.asset_key,
        "check_name": key.name,
        "severity": dg.AssetCheckSeverity.ERROR if key.name in _BLOCKING else dg.AssetCheckSeverity.WARN,
        "metadata": {"found": str(findings[key.name])} if findings[key.name] else {},
    }
