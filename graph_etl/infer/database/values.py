"""Finds the columns whose values a load would refuse, by reading them as it does."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.infer.database.address import Address
from graph_etl.infer.probing import blamed, probe
from graph_etl.sources.typed import TypedSource

FLOAT_DIGITS = 15


def is_safe(declared: Any, dialect: str) -> bool:
    """Whether every value of a declared type loads, so that the column need not be read."""
    if isinstance(declared, sa.String | sa.LargeBinary):
        return True
    if dialect == "sqlite":  # Any column takes any value.
        return False
    if isinstance(declared, sa.Integer):
        return not (getattr(declared, "unsigned", False) and isinstance(declared, sa.BigInteger))
    is_short = isinstance(declared, sa.Numeric) and (declared.precision or 99) <= FLOAT_DIGITS and bool(declared.scale)
    return is_short or isinstance(declared, sa.Boolean | sa.Float | sa.Uuid | sa.JSON)


def refused(
    address: Address, source_for: Callable[[Sequence[str]], dict[str, Any]], columns: Sequence[str]
) -> dict[str, str]:
    """For each of these columns that has a value which does not load, why it does not."""
    if not columns:
        return {}
    request = probe("rows", source_for(columns), columns, {address.name: {"url": address.url}})
    faults: dict[str, str] = {}
    try:
        for rows in TypedSource(request).batches():
            faults = blamed(rows.reasons.drop_null().to_pylist(), columns) | faults
    except GraphEtlError as error:
        if len(columns) == 1:
            return {columns[0]: str(error).partition(". ")[0].rstrip(".")}
        return {name: why for each in columns for name, why in refused(address, source_for, [each]).items()}
    # A row names only its first fault.
    return faults and faults | refused(address, source_for, [name for name in columns if name not in faults])
