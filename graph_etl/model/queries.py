"""What the query of a `sql` source reads and gives, as DuckDB's own parser sees it."""

import json
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

TableName = tuple[str, ...]
# These make rows from their arguments alone.
TABLE_FUNCTIONS = ("unnest", "range", "generate_series", "json_each", "json_tree")
_ONE_SELECT = "give one SELECT. A PIVOT needs its values listed, with IN."


class Query(NamedTuple):
    """The tables that a query names, and the columns of its result if its text alone shows them."""

    tables: tuple[TableName, ...]
    columns: tuple[str, ...] | None


@cache
def parse_query(text: str) -> Query:
    """Raises ValueError for anything but one SELECT over tables."""
    import duckdb  # Only a model with a `sql` source pays for it.

    if "\0" in text:
        raise ValueError("a query may not hold a NUL character.")
    with duckdb.connect() as parser:
        [(serialized,)] = parser.execute("SELECT json_serialize_sql(?::VARCHAR)", [text]).fetchall()
    try:
        tree = json.loads(serialized)
        if tree["error"] and tree["error_type"] == "parser":
            raise ValueError(f"this is not DuckDB's SQL: {tree['error_message']}.")
        if tree["error"] or len(tree["statements"]) != 1:
            raise ValueError(_ONE_SELECT)
        select = tree["statements"][0]["node"]
        return Query(tuple(dict.fromkeys(_tables(select, frozenset()))), _columns(select))
    except RecursionError:
        raise ValueError("the query is nested too deeply. Split it into several `sql` sources.") from None


def source_called(table: TableName, sources: Collection[str]) -> str | None:
    """The source that a table's name means. As in SQL, case counts only where two names differ in nothing else."""
    name = ".".join(table)
    return name if name in sources else next((other for other in sources if other.casefold() == name.casefold()), None)


def _tables(node: Any, ctes: frozenset[str]) -> Iterator[TableName]:
    """A name that WITH gives hides a table, but only after its own definition, unless that is recursive."""
    if isinstance(node, list):
        for child in node:
            yield from _tables(child, ctes)
    if not isinstance(node, dict):
        return
    for cte in (node.get("cte_map") or {}).get("map", ()):
        yield from _tables(cte["value"], ctes)
        ctes |= {cte["key"].casefold()}
    if node.get("type") == "RECURSIVE_CTE_NODE":
        ctes |= {node["cte_name"].casefold()}
    elif node.get("type") == "BASE_TABLE":
        if len(name := tuple(node["qualified_name"]["path"])) > 1 or name[0].casefold() not in ctes:
            yield name
    elif node.get("type") == "TABLE_FUNCTION":
        function = node["function"]["function_name"]
        if function.lower() not in TABLE_FUNCTIONS:
            raise ValueError(
                f"a `sql` source reads only other sources, so it cannot call {function}. Declare a source for those "
                f"rows, and name it. The table functions are {', '.join(TABLE_FUNCTIONS)}."
            )
    yield from _tables([child for key, child in node.items() if key != "cte_map"], ctes)


def _columns(select: dict[str, Any]) -> tuple[str, ...] | None:
    """None where a star, COLUMNS, a struct's unnest or a set operation may give further columns."""
    items = select.get("select_list", ())
    names = tuple(item.get("alias") or item.get("column_names", [""])[-1] for item in items)
    may_spread = any(mark in json.dumps(items) for mark in ('"STAR"', '"unnest"'))
    return (
        names if names and all(names) and len(set(map(str.casefold, names))) == len(names) and not may_spread else None
    )
