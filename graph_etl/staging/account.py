"""The account step: an asset's ledger and its target's report as one frozen outcome."""

from graph_etl.model.slices import PLACEHOLDER
from graph_etl.sources.urls import redact_location
from graph_etl.staging.context import AssetContext
from graph_etl.staging.messages import SHOWN_ROWS, plural
from graph_etl.staging.outcome import COUNTS, Outcome, Written
from graph_etl.staging.window import partition_numbers


def account(context: AssetContext, written: Written) -> Outcome:
    """Sum the ledger's counts, in total and for each partition of the run."""
    ledger, scheme = context.ledger, context.model.partitions if context.model.is_partitioned(context.entry) else None
    partitions = partition_numbers(scheme, context.window.keys(scheme)) if scheme else {}
    counts = {name: sum(counted[name] for counted in ledger.counts.values()) for name in COUNTS}
    if written.created is not None:  # The server's own count, so that a lost write leaves rows unaccounted for.
        counts["created"] = written.created
    absent = {
        input.source.name: keys
        for input in context.own_inputs
        if input.source.settings.is_split and (keys := set(input.slice.partitions) - set(input.partitions))
    }
    gaps = {
        other.name: keys for input in context.own_inputs for other in input.source.upstream if (keys := other.absent)
    }
    passed_over = dict.fromkeys(
        f"{line.sentence} If it is data, set `skip` to pass the header, and give other names under `header`."
        for input in context.own_inputs
        for source in (input.source, *input.source.upstream)
        for line in source.passed_over
        if line.may_be_row
    )
    return Outcome(
        **vars(written),
        counts=counts,
        counts_by_partition={key: {name: ledger.counts[no][name] for name in COUNTS} for no, key in partitions.items()},
        absent_partitions=set().union(*absent.values()),
        unpartitioned=ledger.unpartitioned,
        invalid_upstream=sum(ledger.invalid_upstream.values()),
        first_rejects=list(ledger.first_rejects),
        warnings=[
            *ledger.warnings,
            *passed_over,
            *_columns_turned_to_text(context),
            *(_absence(context, name, keys) for name, keys in (gaps | absent).items()),
        ],
        cardinality_breaches=list(ledger.cardinality_breaches),
    )


def _columns_turned_to_text(context: AssetContext) -> list[str]:
    """One value that is text makes its whole column text, also in the rows that were loaded before."""
    columns = {
        f"{input.source.name}.{column}"
        for input in context.own_inputs
        for column, (earlier, _) in input.earlier_spellings.items()
        if earlier not in ("", "string") and input.source.spellings.get(column, ("", ""))[0] == "string"
    }
    return [
        f"{column} now has text, so all its values are read as text. To keep their type, give it under `columns`."
        for column in sorted(columns)
    ]


def _absence(context: AssetContext, source: str, keys: set[str]) -> str:
    """A warning that names the last files that a source lacks."""
    paths = (context.model.sources[source].location.replace(PLACEHOLDER, key) for key in sorted(keys)[-SHOWN_ROWS:])
    shown = ["..."] * (len(keys) > SHOWN_ROWS) + list(map(redact_location, paths))
    return f"Passed over {plural(len(keys), 'partition')} for which {source} has no file: {', '.join(shown)}"
