"""A mapping's `where` as SQL."""

import re

from graph_etl.graph.values import STRING
from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.model.columns import Column
from graph_etl.model.mappings import Condition


def kept(feed: Feed) -> str:
    """Whether a staged row meets all conditions; never NULL."""
    conditions = []
    for name, condition in feed.mapping.where.items():
        try:
            conditions.append(_meets(feed, name, condition))
        except ValueError as error:
            raise feed.source.request.model.error((*feed.place, "where", name), str(error)) from None
    return sql.every(conditions)


def _meets(feed: Feed, name: str, condition: Condition) -> str:
    kind, declared = feed.kind(name), feed.source.request.source.columns.get(name, Column())
    value = sql.ordered(feed.source.column(name), kind)
    limits = [(test, text) for test, text in ((">=", condition.min), ("<=", condition.max)) if text]
    if kind.is_list:
        raise ValueError(f"{name} is a list. Add `explode: {name}` to test its items.")
    is_untyped_text = kind == STRING and name in feed.source.filled and not declared.type
    if is_untyped_text and any(re.fullmatch(r"-?[\d.]+", text) for _, text in limits):
        raise ValueError(f"{name} is text, in which 9 comes after 10. Under `columns`, give it its type.")

    def given(text: str | None) -> str:
        if text and kind != STRING and re.match(r"\s*[<>!=]", text):
            raise ValueError(f"{text!r} is not a value. To compare, give {{min: ...}}, {{max: ...}} or {{not: ...}}.")
        return "NULL" if text is None else sql.ordered_literal(text, kind, declared.timezone)

    tests = [f"coalesce({value} {test} {given(text)}, false)" for test, text in limits]
    if kind == STRING:  # As in a key, spaces around the word that decides are not part of it.
        value = f"trim({value})"
    tests += [f"{value} IS DISTINCT FROM {given(text)}" for text in condition.excluded or ()]
    if condition.values is not None:
        tests.append(sql.some(f"{value} IS NOT DISTINCT FROM {given(text)}" for text in condition.values))
    return sql.every(tests)
