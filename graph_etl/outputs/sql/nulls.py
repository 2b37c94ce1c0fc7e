"""What an output leaves empty in a table's NOT NULL columns."""

from graph_etl.outputs.rows import OutputRows
from graph_etl.outputs.sql.schema import Destination
from graph_etl.staging import sql
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.messages import plural


def refuse_nulls(ledger: Ledger, target: Destination, rows: OutputRows, *, inserts: bool) -> None:
    """Add to the ledger's problems each column that would stay empty, and to its rejects the rows."""
    table, given = target.table.name, {target.table.c[each.column].name: each for each in rows.fields}
    for name, column in target.held.items():
        if column["nullable"] or column.get("autoincrement") or column.get("identity") or column.get("computed"):
            continue
        if name in given:
            empty = rows.relation.where(f"{given[name].column} IS NULL")
            if number := rows.workspace.count(empty):
                ledger.reject(
                    rows.input.source,
                    empty.select("row", why=sql.constant(f"{given[name].name} is empty.")),
                    f"The column {name} of the table {table} is NOT NULL, and is empty in {plural(number, 'row')}:",
                    "Fill it in the source, leave such rows out with `where`, or let the column hold NULL.",
                )
        elif inserts and column["default"] is None:
            ledger.problems.append(
                f"The column {name} of the table {table} is NOT NULL and has no default, and this output does not "
                "give it. Add it to `columns`, or give the table's column a default."
            )
