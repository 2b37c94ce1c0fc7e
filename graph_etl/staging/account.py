"""The account step: an asset's ledger and its target's report as one frozen outcome."""

from graph_etl.staging.context import AssetContext
from graph_etl.staging.outcome import COUNTS, Outcome, Written
from graph_etl.staging.window import partition_numbers


def account(context: AssetContext, written: Written) -> Outcome:
    """Sum the ledger's counts, in total and for each partition of the run."""
    ledger, scheme = context.ledger, context.model.partitions if context.model.is_partitioned(context.entry) else None
    partitions = partition_numbers(scheme, context.window.keys(scheme)) if scheme else {}
    counts = {name: sum(counted[name] for counted in ledger.counts.values()) for name in COUNTS}
    if written.created is not None:  # The server's own count, so that a lost write leaves rows unaccounted for.
        counts["created"] = written.created
    return Outcome(
        **vars(written),
        counts=counts,
        counts_by_partition={key: {name: ledger.counts[no][name] for name in COUNTS} for no, key in partitions.items()},
        unpartitioned=ledger.unpartitioned,
        first_rejects=list(ledger.first_rejects),
        warnings=list(ledger.warnings),
        cardinality_breaches=list(ledger.cardinality_breaches),
    )
