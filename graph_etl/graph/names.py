"""Users' names inside Cypher."""

import re

OURS = "_GraphEtl"
WORK = f"{OURS}Work"  # The label of an unfinished migration's rows and receipts.


def quote(name: str) -> str:
    r"""Quote a label, type or property for Cypher.

    Neo4j expands \uXXXX before it reads a query, so a backslash is itself written that way.
    So are control characters, since statements are also printed.

    >>> print(quote("a`b"), quote(r"\u0060"))
    `a``b` `\u005Cu0060`
    """
    spelled = re.sub(r"[\\\x00-\x1f\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04X}", name)
    return "`" + spelled.replace("`", "``") + "`"


def is_ours(name: str) -> bool:
    """Whether a label or property holds graph-etl's own state."""
    return name.startswith(OURS)
