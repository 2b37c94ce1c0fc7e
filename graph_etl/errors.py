"""Failures that a user can mend. Commands print them without a traceback."""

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
    """
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' * (len(names) > 30)}." if names else "There is none."
