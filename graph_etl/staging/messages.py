"""Pieces of the messages that tell users about rows."""

from graph_etl.staging import sql

SHOWN_ROWS = 5  # How many examples a message gives.


def plural(number: int, noun: str) -> str:
    """A number with its noun.

    >>> plural(1, "row"), plural(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_key_sql(columns: dict[str, str]) -> str:
    """SQL for text such as `id 7, name 'Oak'`, from each name's staged column."""
    parts = (
        f"{sql.constant(name + ' ')} || coalesce(CASE WHEN typeof({column}) = 'VARCHAR' "
        f"THEN '''' || left({column}::VARCHAR, 60) || '''' ELSE left({column}::VARCHAR, 60) END, 'empty')"
        for name, column in columns.items()
    )
    return f"concat_ws(', ', {sql.listed(parts) or 'NULL'})"
