"""Writes the changed values of nodes or relationships that the graph already has."""

from graph_etl.graph import statements
from graph_etl.load.compare import with_old_values
from graph_etl.load.difference import Difference
from graph_etl.load.sender import Sender
from graph_etl.staging.fields import column_names
from graph_etl.values.types import FLOAT


def write_updates(sender: Sender, difference: Difference) -> None:
    """Send only the values that differ: some in every row, and the others with a flag for each row."""
    values, rows, total = difference.fields.values, difference.updated, difference.sizes["updated"]
    if not total:
        return
    (counts,) = sender.workspace.rows(
        rows.select(**{f"n_{name}": f"count_if(set_{name})" for name in column_names(values)})
    )
    always = [value for value, count in zip(values, counts, strict=True) if count == total]
    sometimes = [value for value, count in zip(values, counts, strict=True) if 0 < count < total]
    is_signed_zero = "set_{0} AND w.{0} = c.{0}"  # A float that is set although it is equal.
    zeros = [
        value
        for value in always + sometimes
        if value.kind == FLOAT
        and sender.workspace.count(with_old_values(difference).where(is_signed_zero.format(value.column)))
    ]
    sent = rows.select(
        "id",
        *difference.wanted.identity,
        *column_names(always),
        *(f"set_{name}" for name in column_names(sometimes)),
        **{name: f"CASE WHEN set_{name} THEN {name} END" for name in column_names(sometimes)},
    )
    statement = statements.update(difference.wanted.entities, difference.fields.key, always, sometimes, zeros)
    sender.in_order(statement, sent, "id")
