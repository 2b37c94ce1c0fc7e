"""Where the mappings without a name say which entities there are, a named mapping only adds values."""

from graph_etl.load.compare import Difference
from graph_etl.load.job import Job
from graph_etl.load.window import NO_PARTITION
from graph_etl.model.sharing import only_adds_values


def leave_creation_to_others(job: Job, difference: Difference, entity: str) -> None:
    """Skip the rows whose entity is not in the graph, as `missing_node`. `entity` is SQL that names one."""
    created, feeds = difference.created, difference.layout.own
    if not difference.sizes["created"] or not only_adds_values(job.model, job.entry, feeds[0].mapping):
        return
    outside = difference.sizes["created"] - job.ledger.tally(created, "missing_node", out_of="created")
    for name in ("read", "created"):
        job.ledger.add(NO_PARTITION, name, -outside)
    for feed in feeds:
        rows = f"SELECT row, 'there is no ' || {entity} || '.' AS why FROM {created} WHERE mapping = {feed.number}"
        job.waiting.setdefault(feed.number, []).append(rows)
        if job.workspace.count(f"({rows} AND part IS NOT NULL)"):
            job.ledger.reject(feed.source, f"{rows} AND part IS NOT NULL")
    difference.created, difference.sizes["created"] = f"(FROM {created} WHERE false)", 0
