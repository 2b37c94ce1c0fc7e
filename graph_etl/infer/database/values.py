"""Finds the columns whose values a load would refuse, by reading them as it does."""

from collections.abc import Callable, Sequence
from typing import Any

from graph_etl.errors import GraphEtlError
from graph_etl.infer.database.address import Address
from graph_etl.infer.probing import blamed, first_sentence, probe
from graph_etl.sources.typed import TypedSource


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
            return {columns[0]: first_sentence(str(error))}
        return {name: why for each in columns for name, why in refused(address, source_for, [each]).items()}
    # A row names only its first fault.
    return faults and faults | refused(address, source_for, [name for name in columns if name not in faults])
