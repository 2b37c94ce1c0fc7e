"""Where the mappings without a name say which entities there are, a named mapping only adds values."""

from dataclasses import replace

from graph_etl.load.context import LoadContext
from graph_etl.load.difference import Difference
from graph_etl.model.sharing import only_adds_values
from graph_etl.staging import sql
from graph_etl.staging.window import NO_PARTITION


def without_forbidden_creations(context: LoadContext, difference: Difference, preposition: str) -> Difference:
    """The difference, less the entities that a named mapping may not make. Their rows count as `missing_node`."""
    ledger, created, inputs = context.ledger, difference.created, difference.fields.own_inputs
    if not difference.sizes["created"] or not only_adds_values(context.model, context.entry, inputs[0].mapping):
        return difference
    outside_slice = difference.sizes["created"] - ledger.tally(created, "missing_node", out_of="created")
    for count in ("read", "created"):  # They were counted only because they stood for a change.
        ledger.add(NO_PARTITION, count, -outside_slice)
    why = f"{sql.constant(f'there is no {context.entry.name} {preposition} ')} || {difference.wanted.name_sql} || '.'"
    for input in inputs:
        rows = created.where(f"mapping = {input.number}")
        ledger.waiting[input.number].append(rows.select("row"))
        if context.workspace.count(skipped := rows.where("counted_in IS NOT NULL")):
            ledger.reject(input.source, skipped.select("row", why=why))
    return replace(difference, created=created.where("false"), sizes=difference.sizes | {"created": 0})
