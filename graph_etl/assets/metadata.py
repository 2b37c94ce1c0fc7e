"""The metadata that Dagster shows for a materialization or a plan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from graph_etl.assets.descriptions import code_block
from graph_etl.pipeline.report import Report
from graph_etl.staging.outcome import COUNTS, Outcome

SHOWN_CHARACTERS = 200


def table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.TableMetadataValue:
    """A table whose cells are text, and never markup."""
    cells = ([None if cell is None else str(cell)[:SHOWN_CHARACTERS] for cell in row] for row in rows)
    return dg.MetadataValue.table(
        [dg.TableRecord(dict(zip(names, row, strict=True))) for row in cells],
        dg.TableSchema([dg.TableColumn(name) for name in names]),
    )


def counts_metadata(counts: Mapping[str, int]) -> dict[str, Any]:
    """One partition's counts."""
    return {**counts, "dagster/partition_row_count": counts["created"] + counts["updated"] + counts["unchanged"]}


def outcome_metadata(outcome: Outcome, source_key: Callable[[str], dg.AssetKey]) -> dict[str, Any]:
    """The metadata of a load, except for its row counts."""
    columns = [
        dg.TableColumn(
            stored.name,
            str(stored.kind),
            constraints=dg.TableColumnConstraints(nullable=not stored.is_key, other=["key"] if stored.is_key else []),
        )
        for stored in outcome.properties
    ]
    lineage = {
        stored.name: [dg.TableColumnDep(source_key(source), column) for source, column in dict.fromkeys(stored.columns)]
        for stored in outcome.properties
    }
    optional = {
        "server_counters": outcome.counters and dg.MetadataValue.json(outcome.counters),
        "sample_rows": outcome.samples and _samples(outcome),
        "cypher": outcome.statements and dg.MetadataValue.md(code_block(";\n\n".join(outcome.statements), "cypher")),
        "untaken_rows": outcome.untaken and dg.MetadataValue.json(outcome.untaken),
        "cursor_marks": ", ".join(str(mark.value) for mark in outcome.marks.values()),
    }
    return {
        "dagster/row_count": outcome.entities,
        "seconds": round(outcome.seconds, 3),
        "rows_per_second": round(outcome.counts["read"] / outcome.seconds),
        "server_counters": dg.MetadataValue.json({}),
        "dagster/column_schema": dg.TableSchema(columns),
        "dagster/column_lineage": dg.TableColumnLineage(lineage),
        **{name: value for name, value in optional.items() if value},
        **rejects_metadata(outcome),
    }


def rejects_metadata(outcome: Outcome) -> dict[str, Any]:
    """The path of the rejects file, and its first rows."""
    if not outcome.rejects_file:
        return {}
    return {
        "rejects_file": dg.MetadataValue.path(outcome.rejects_file),
        "first_rejects": table(["row", "reason"], outcome.first_rejects),
    }


def plan_metadata(report: Report) -> dict[str, Any]:
    """A plan's counts and samples."""
    counts = table(["asset", *COUNTS], ([name, *outcome.counts.values()] for name, outcome in report.outcomes.items()))
    samples = {name: _samples(outcome) for name, outcome in report.outcomes.items() if outcome.samples}
    return {**report.total, "assets": counts, **samples}


def _samples(outcome: Outcome) -> dg.TableMetadataValue:
    return table(
        ["change", "entity", "values"], ((sample.change, sample.entity, sample.summary) for sample in outcome.samples)
    )
