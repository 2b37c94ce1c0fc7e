"""A mapping's `where` as SQL."""

import re

from graph_etl.model.columns import Column
from graph_etl.model.mappings import Condition
from graph_etl.staging import sql
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.values.types import STRING


def where_sql(input: MappingInput) -> str:
    """SQL for whether a staged row meets all of a mapping's conditions. It is never NULL."""
    conditions = []
    for name, condition in input.mapping.where.items():
        try:
            conditions.append(_meets(input, name, condition))
        except ValueError as error:
            raise input.error(str(error), "where", name) from None
    return sql.every(conditions)


def _meets(input: MappingInput, name: str, condition: Condition) -> str:
    kind, declared = input.kind(name), input.source.settings.columns.get(name, Column())
    value = sql.ordered(input.source.column(name), kind)
    limits = [(test, text) for test, text in ((">=", condition.min), ("<=", condition.max)) if text]
    if kind.is_list:
        raise ValueError(f"{name} is a list. Add `explode: {name}` to test its items.")
    is_untyped_text = kind == STRING and name in input.source.filled and not declared.type
    if is_untyped_text and any(re.fullmatch(r"-?[\d.]+", text) for _, text in limits):
        raise ValueError(f"{name} is text, in which 9 comes after 10. Under `columns`, give it its type.")

    def literal(text: str | None) -> str:
        if text and kind != STRING and re.match(r"\s*[<>!=]", text):
            raise ValueError(f"{text!r} is not a value. To compare, give {{min: ...}}, {{max: ...}} or {{not: ...}}.")
        return "NULL" if text is None else sql.ordered_literal(text, kind, declared.timezone)

    tests = [f"coalesce({value} {test} {literal(text)}, false)" for test, text in limits]
    if kind == STRING:  # As in a key, spaces around the word that decides are not part of it.
        value = f"trim({value})"
    tests += [f"{value} IS DISTINCT FROM {literal(text)}" for text in condition.excluded or ()]
    if condition.values is not None:
        tests.append(sql.some(f"{value} IS NOT DISTINCT FROM {literal(text)}" for text in condition.values))
    return sql.every(tests)
