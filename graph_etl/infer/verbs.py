"""The name of a relationship type, from what a reference is to its row."""

import re

Words = tuple[str, ...]
_PREPOSITIONS = ("by", "to", "of", "in", "for", "from", "with", "via", "at", "on")
_VERBS = {
    "approver": "approved_by",
    "assignee": "assigned_to",
    "author": "written_by",
    "boss": "reports_to",
    "buyer": "bought_by",
    "creator": "created_by",
    "director": "directed_by",
    "editor": "edited_by",
    "manager": "managed_by",
    "manufacturer": "made_by",
    "mentor": "mentored_by",
    "owner": "owned_by",
    "parent": "child_of",
    "publisher": "published_by",
    "receiver": "sent_to",
    "recipient": "sent_to",
    "referrer": "referred_by",
    "reporter": "reported_by",
    "reviewer": "reviewed_by",
    "seller": "sold_by",
    "sender": "sent_by",
    "shipper": "shipped_by",
    "supervisor": "supervised_by",
    "supplier": "supplied_by",
    "teacher": "taught_by",
}
_ENDS = dict.fromkeys(("from", "origin", "source", "src"), "from") | dict.fromkeys(("to", "destination", "dst"), "to")
# What a row with just one of these is to it. A join table may as well mean the reverse.
_PLACES = {
    "in": ("category", "city", "country", "currency", "department", "folder", "genre", "group", "language", "region"),
    "at": ("address", "branch", "location", "office", "site", "store", "venue", "warehouse"),
    "for": ("client", "customer", "patient"),
    "of": ("kind", "type"),
}


def type_names(role: Words, target: Words, *, is_to_one: bool = True) -> tuple[str, ...]:
    """The most readable name, and then one that says the whole role, for when two references would share the first.

    >>> type_names(("created", "by", "user"), ("user",)), type_names((), ("city",))
    (('CREATED_BY', 'CREATED_BY_USER'), ('IN_CITY', 'HAS_CITY'))
    """
    role = _parted(role or target)
    bare = role[: -len(target)] if len(role) > len(target) and role[-len(target) :] == target else role
    is_phrase = len(role) > 1 and (role[0] in ("from", "to") or bare[-1] in _PREPOSITIONS)
    whole = role if is_phrase else ("has", *role)
    return tuple("_".join(each).upper() for each in (_readable(bare, target, is_to_one) or whole, whole))


def _readable(role: Words, target: Words, is_to_one: bool) -> Words | None:
    word, *more = role
    if more:
        return role if role[-1] in _PREPOSITIONS else None
    if word in _VERBS:
        return (_VERBS[word],)
    if word in _ENDS:
        return (_ENDS[word], *target)
    return next(((start, word) for start, nouns in _PLACES.items() if word in nouns and is_to_one), None)


def _parted(role: Words) -> Words:
    """PostgreSQL makes `createdby` of CreatedBy."""
    joined = re.fullmatch(r"(\w{3,}ed|reports|belongs)(by|to)", role[0])
    return (*joined.groups(), *role[1:]) if joined else role
