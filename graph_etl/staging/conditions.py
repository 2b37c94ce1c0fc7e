"""Which rows a mapping takes, by `explode` and `where`, and the rows that no mapping takes."""

import re
from collections.abc import Iterable

from graph_etl.model.columns import Column
from graph_etl.model.faults import ModelError
from graph_etl.model.mappings import Condition, Conditions
from graph_etl.model.nesting import item_column, order_column
from graph_etl.staging import sql
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import SHOWN_ROWS, describe_key_sql, plural
from graph_etl.staging.relation import Relation, union
from graph_etl.values.types import STRING


def where_sql(input: MappingInput) -> str:
    """SQL for whether a staged row meets all of a mapping's conditions. It is never NULL."""
    if input.source.topic:  # A deletion cannot say what its row held.
        return sql.every(
            sql.some(
                [
                    f"is_deletion AND {input.source.column(name)} IS NULL",
                    conditions_sql(input, {name: condition}, "where"),
                ]
            )
            for name, condition in input.mapping.where.items()
        )
    return conditions_sql(input, input.mapping.where, "where")


def conditions_sql(input: MappingInput, conditions: Conditions, *keys: str) -> str:
    """SQL for whether a staged row meets all conditions, which stand at some keys under the mapping."""
    tests = []
    for name, condition in conditions.items():
        try:
            tests.append(_meets(input, name, condition))
        except ValueError as error:
            raise input.error(str(error), *keys, name) from None
    return sql.every(tests)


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


def exploded(input: MappingInput, rows: Relation) -> Relation:
    """Rows of a source, with one for each item of the list that a mapping explodes, and one for an empty list."""
    source = input.source
    for name in input.mapping.explode:
        if paths := [path for path, around in source.lists.items() if name in around]:
            # The paths into a list of objects have one value for each item, and so stay side by side.
            whole = item_column(name) if item_column(name) in source.kinds else order_column(name)
            rows = unnested(rows, map(source.column, paths))
            rows = rows.with_columns(**{source.column(name): source.column(whole)})
        elif name in source.filled:
            if not source.kinds[name].is_list:
                raise input.error(
                    f"{name} is a {source.kinds[name]}. Under `columns`, give it `type: list`.", "explode"
                )
            rows = unnested(rows, [source.column(name)])
    return rows


def unnested(rows: Relation, columns: Iterable[str]) -> Relation:
    """A row for each item of some list columns, side by side. An invalid row, or one with no item, stays one row."""
    items = "unnest(CASE WHEN reason IS NULL AND len({0}) > 0 THEN {0} ELSE [NULL] END)"
    return rows.with_columns(**{column: items.format(column) for column in columns})


def count_untaken(ledger: Ledger, input: MappingInput) -> int:
    """How many valid rows of a slice meet no mapping's `where`, which no asset's own counts show.

    Warns if the mappings were meant to split the rows.
    """
    source = input.source
    readers = [MappingInput(input.model, *placed, source) for placed in input.model.mappings_of(source.name)]
    if not all(reader.mapping.where for reader in readers):
        return 0
    rows = source.rows.where(f"{input.counted_in_sql} IS NOT NULL AND reason IS NULL AND partition_no IS NOT NULL")
    try:
        untaken = rows.anti_join(_taken(readers, rows), ["row"])
    except ModelError:  # A faulty `where` fails its own asset, and no other.
        return 0
    shown = describe_key_sql({name: source.column(name) for reader in readers for name in reader.mapping.where})
    groups = untaken.select(shown=shown).group_by("shown", n="count(*)", total="sum(count(*)) OVER ()")
    commonest = ledger.workspace.rows(groups.limit(SHOWN_ROWS, "n DESC, shown"))
    total = int(commonest[0][2]) if commonest else 0
    if total and any(reader.mapping.where != input.mapping.where for reader in readers):
        examples = "; ".join(f"{number:,} with {values}" for values, number, _ in commonest)
        ledger.warnings.append(
            f"{source.name} has {plural(total, 'row')} that no mapping's `where` takes: {examples}. "
            "If they belong in the graph, give them a mapping."
        )
    return total


def _taken(readers: list[MappingInput], rows: Relation) -> Relation:
    """The numbers of the rows that some mapping takes, in one scan for all mappings that explode the same list."""
    by_list: dict[tuple[str, ...], list[MappingInput]] = {}
    for reader in readers:
        by_list.setdefault(reader.mapping.explode, []).append(reader)
    return union(
        exploded(same[0], rows).where(sql.some(map(where_sql, same))).select("row") for same in by_list.values()
    )
