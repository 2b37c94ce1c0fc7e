"""Errors that a user can fix. Commands print them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class GraphEtlError(Exception):
    """The data or the run failed."""

    exit_status = 1


class UsageError(GraphEtlError):
    """The call or the model is wrong."""

    exit_status = 2


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or else lists them.

    >>> nearest("orderid", ["order_id", "status"])
    "Did you mean 'order_id'?"
    >>> nearest("int", ["point", "integer"])
    "Did you mean 'integer'?"
    """
    names = list(dict.fromkeys(known))
    by_folded = {candidate.casefold(): candidate for candidate in names}
    longer = [folded for folded in by_folded if len(name) > 2 and folded.startswith(name.casefold())]
    if close := get_close_matches(name.casefold(), longer or by_folded, n=1, cutoff=0 if longer else 0.6):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}." if names else "There is none."
