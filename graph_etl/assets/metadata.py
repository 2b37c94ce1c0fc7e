"""The metadata that Dagster shows for a materialization or a plan."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import dagster as dg

from graph_etl.assets.descriptions import code, code_block
from graph_etl.pipeline.report import Report, warnings_of
from graph_etl.staging.outcome import COUNTS, Outcome, Property

SHOWN_CHARACTERS = 200
WHOLE_ASSET_KEYS = ("dagster/row_count", "dagster/column_schema", "dagster/column_lineage")
_PHRASES = {  # In the order of a summary, which starts with what is hardest to undo.
    "deleted": "deleted",
    "created": "created",
    "updated": "updated",
    "unchanged": "unchanged",
    "invalid": "invalid",
    "missing_node": "with a missing end",
    "no_reference": "with no reference",
    "filtered": "filtered",
    "duplicates": "repeated",
    "only_in_graph": "only in the graph",
}


def table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.TableMetadataValue:
    """A table whose cells are text, and never markup."""
    cells = ([None if cell is None else str(cell)[:SHOWN_CHARACTERS] for cell in row] for row in rows)
    return dg.MetadataValue.table(
        [dg.TableRecord(dict(zip(names, row, strict=True))) for row in cells],
        dg.TableSchema([dg.TableColumn(name) for name in names]),
    )


def summary(counts: Mapping[str, int]) -> str:
    """Row counts as one sentence.

    >>> summary({"read": 60, "created": 0, "updated": 1, "unchanged": 59})
    '1 updated, 59 unchanged'
    """
    return ", ".join(f"{counts[name]:,} {phrase}" for name, phrase in _PHRASES.items() if counts.get(name)) or "No rows"


def outcome_metadata(outcome: Outcome, source_key: Callable[[str], dg.AssetKey]) -> dict[str, Any]:
    """The metadata of a load. The UI keeps its order, so what people read comes first, and numbers for plots last."""
    lineage = {
        stored.name: [dg.TableColumnDep(source_key(source), column) for source, column in dict.fromkeys(stored.columns)]
        for stored in outcome.properties
    }
    optional = {
        "sample_rows": outcome.samples and _samples(outcome),
        "warnings": "\n".join(outcome.warnings),
        **rejects_metadata(outcome),
        "untaken_rows": outcome.untaken and dg.MetadataValue.json(outcome.untaken),
        "cursor_marks": ", ".join(str(mark.value) for mark in outcome.marks.values()),
        "cypher": outcome.statements and dg.MetadataValue.md(code_block(";\n\n".join(outcome.statements), "cypher")),
    }
    return {
        "summary": summary(outcome.counts),
        **{name: value for name, value in optional.items() if value},
        "dagster/row_count": outcome.entities,
        "dagster/column_schema": dg.TableSchema(list(map(_column, outcome.properties))),
        "dagster/column_lineage": dg.TableColumnLineage(lineage),
        "server_counters": dg.MetadataValue.json(outcome.counters),
        "seconds": round(outcome.seconds, 3),
        "rows_per_second": round(outcome.counts["read"] / outcome.seconds),
        **outcome.counts,
    }


def partition_metadata(counts: Mapping[str, int]) -> dict[str, Any]:
    """The metadata of one partition of a load."""
    rows = counts["created"] + counts["updated"] + counts["unchanged"]
    return {"summary": summary(counts), "dagster/partition_row_count": rows, **counts}


def rejects_metadata(outcome: Outcome) -> dict[str, Any]:
    """The path of the rejects file, and its first rows."""
    if not outcome.rejects_file:
        return {}
    return {
        "rejects_file": dg.MetadataValue.path(outcome.rejects_file),
        "first_rejects": table(["row", "reason"], outcome.first_rejects),
    }


def plan_metadata(report: Report, skipped: Mapping[str, list[str]]) -> dict[str, Any]:
    """All that `graph-etl plan` prints, with deletes first. `skipped` has the failures that stopped each asset."""
    outcomes = dict(sorted(report.outcomes.items(), key=lambda named: not named[1].counts["deleted"]))
    warnings = [f"{name}: {warning}" for name, outcome in outcomes.items() for warning in warnings_of(outcome)]
    warnings += [f"{name} was skipped, because {' and '.join(causes)} failed." for name, causes in skipped.items()]
    used = (name for name in COUNTS if any(outcome.counts.get(name) for outcome in outcomes.values()))
    columns = sorted(used, key=lambda name: name != "deleted")
    counts = ([name, *map(outcome.counts.get, columns)] for name, outcome in outcomes.items())
    return {
        "summary": f"Planned, not written: {summary(report.total)}",
        **({"warnings": "\n".join(warnings)} if warnings else {}),
        "assets": table(["asset", *columns], counts),
        **{name: _samples(outcome) for name, outcome in outcomes.items() if outcome.samples},
        **report.total,
    }


def _column(stored: Property) -> dg.TableColumn:
    """Open-source Dagster shows column lineage nowhere, so the description has it."""
    origins = ", ".join(code(f"{source}.{column}") for source, column in dict.fromkeys(stored.columns))
    constraints = dg.TableColumnConstraints(nullable=not stored.is_key, other=["key"] if stored.is_key else [])
    return dg.TableColumn(stored.name, str(stored.kind), f"From {origins}" if origins else None, constraints)


def _samples(outcome: Outcome) -> dg.TableMetadataValue:
    samples = sorted(outcome.samples, key=lambda sample: sample.change != "deleted")
    return table(["change", "entity", "values"], ((sample.change, sample.entity, sample.summary) for sample in samples))
