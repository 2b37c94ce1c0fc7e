"""Users' names inside Cypher."""

OURS = "_GraphEtl"


def quote(name: str) -> str:
    r"""A label, type or property as Cypher that can only mean that name.

    Neo4j expands \uXXXX before it reads a query, so a backslash is itself written that way.

    >>> print(quote("a`b"), quote(r"\u0060"))
    `a``b` `\u005Cu0060`
    """
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


def is_ours(name: str) -> bool:
    """Whether a label or property holds graph-etl's own state."""
    return name.startswith(OURS)
