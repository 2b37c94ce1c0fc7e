"""Decides from a first comparison whether the rows that were not read could change its result."""

from graph_etl.load.compare import with_old_values
from graph_etl.load.context import LoadContext
from graph_etl.load.difference import Difference
from graph_etl.load.topics import with_earlier_messages
from graph_etl.staging import sql
from graph_etl.staging.context import MoreRowsNeeded
from graph_etl.staging.picking import read_again, with_other_rows
from graph_etl.staging.window import Slice


def require_other_rows(context: LoadContext, differences: list[Difference]) -> None:
    """Raise `MoreRowsNeeded` if a source has to be read again for more than its slice. That happens at most once."""
    partial = [input for input in context.own_inputs if input.source.is_partial]
    if not partial or any(input.first_read for input in context.inputs):
        return
    found = with_earlier_messages(context, differences)
    partial = [input for input in partial if not input.source.topic]
    if any(_deletes_missing(difference) or _may_lack_tombstones(context, difference) for difference in differences):
        # The row that matters may be in any partition, even in one that was never loaded.
        found |= {input: read_again(context, input, Slice.all_of(input.source.settings)) for input in partial}
    else:
        for difference in (
            difference for difference in differences if difference.fields.values or _can_undo(difference)
        ):
            found = (
                with_other_rows(context, difference.wanted.picks, _competing_partitions(context, difference)) | found
            )
    if found:
        raise MoreRowsNeeded([found.get(input, input) for input in context.inputs])


def _deletes_missing(difference: Difference) -> bool:
    return difference.sizes["deleted"] > 0 and any(input.looks_for_missing for input in difference.fields.own_inputs)


def _may_lack_tombstones(context: LoadContext, difference: Difference) -> bool:
    """Whether a missing end fails the load, which a row that deleted that node would excuse."""
    columns = (column for mapped in difference.wanted.mapped for column in mapped.rows.columns)
    has_tombstones = any(column.startswith("deletes_") for column in columns)
    return has_tombstones and bool(context.ledger.problems and context.ledger.waiting)


def _can_undo(difference: Difference) -> bool:
    """Whether one row can remove the entity that another row makes."""
    return difference.wanted.is_to_one or any(input.mapping.deleted_when for input in difference.fields.own_inputs)


def _competing_partitions(context: LoadContext, difference: Difference) -> tuple[str, ...]:
    """The loaded partitions that may hold a winning row. To read none of them keeps a daily run short."""
    scheme, picks, can_undo = context.model.partitions, difference.wanted.picks, _can_undo(difference)
    if not scheme:
        return ()
    inputs = {input for input in picks.columns if not input.is_borrowed}
    shares_values = any(len(inputs.intersection(givers)) > 1 for givers in difference.fields.givers.values())
    later_always_wins = (
        picks.rows is not None
        and not any(input.mapping.on_conflict.latest for input in inputs)
        and (len(inputs) == 1 or not (shares_values or can_undo))
    )
    if later_always_wins:
        is_in_doubt = any(difference.sizes.values()) if can_undo else difference.sizes["updated"] > 0
    else:
        is_in_doubt = can_undo or _may_be_outranked(context, difference)
    if not is_in_doubt and not context.ledger.problems:
        return ()
    return context.window.competing_partitions(scheme, context.recalled.own.partitions, any_age=not later_always_wins)


def _may_be_outranked(context: LoadContext, difference: Difference) -> bool:
    """Only an entity that the graph has can have rows in a loaded partition. A stored `latest` tells more."""
    input, *others = difference.fields.inputs
    latest = None if others else difference.fields.named(input.stored_as(input.mapping.on_conflict.latest))
    if not latest:
        return difference.matched > 0
    new, old = (sql.ordered(f"{side}.{latest.column}", latest.kind) for side in "wc")
    return context.workspace.count(with_old_values(difference).where(f"NOT coalesce({new} > {old}, false)")) > 0
