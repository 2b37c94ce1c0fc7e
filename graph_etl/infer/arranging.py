"""Turns tables into labels, and their references into named relationship types."""

import re
from collections.abc import Sequence
from typing import Any

from graph_etl.graph.names import is_ours
from graph_etl.infer.draft import DraftItem, ModelDraft, Reference, Table
from graph_etl.infer.names import Namer, label_of, singular, words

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


def arrange(draft: ModelDraft, tables: Sequence[Table]) -> None:
    """Fill in the draft's nodes and relationships."""
    labels, namer = dict[Table, str](), Namer()
    nodes = [table for table in tables if not table.is_join]
    for table in (table for table in nodes if not table.same_as):
        plain = label_of(singular(table.name))
        labels[table] = namer.name(plain, label_of(words(table.schema or "")) + plain)
    labels |= {table: labels[table.same_as] for table in nodes if table.same_as}
    for table in sorted(nodes, key=lambda node: bool(node.same_as)):
        content = _rows(table) | _fields(table) | _vector_indexes(draft, table, labels[table])
        draft.nodes.setdefault(labels[table], []).append(DraftItem(content, table.notes))
    types: dict[tuple[str, str], Namer] = {}

    def add(names: Sequence[str], start: Reference, end: Reference, item: DraftItem) -> None:
        pair = labels[start.target], labels[end.target]
        ends = {"from": {pair[0]: _alone(start.columns)}, "to": {pair[1]: _alone(end.columns)}}
        skip = {"on_missing_node": "skip"} if start.is_dangling or end.is_dangling else {}
        item.notes += ["References to absent nodes are skipped, and listed in the rejects file."] * bool(skip)
        rows: dict[str, Any] = {key: item.content[key] for key in ("source", "explode") if key in item.content}
        item.content = {**rows, **ends, **item.content, **skip}
        # Several pairs of labels share a type, but two references between one pair must stay apart.
        draft.relationships.setdefault(types.setdefault(pair, Namer()).name(*names), []).append(item)

    for table in tables:
        if table.is_join:
            names, start, end = _join(table)
            notes = [*table.notes, start.note, end.note]
            typed = {"type": {"column": table.type_column}} if table.type_column else {}
            draft.column_types.update(table.types)
            item = DraftItem({**_rows(table), **typed, **_fields(table)}, notes)
            add([table.source] if typed else names, start, end, item)
            continue
        for reference in table.references:
            content = {**_rows(table, reference.source), "cardinality": "many-to-one"}
            names = type_names(reference.role, singular(reference.target.name))
            add(names, Reference(table.key, table, (), ""), reference, DraftItem(content, [reference.note]))


def _join(table: Table) -> tuple[tuple[str, ...], Reference, Reference]:
    """The type names, start and end of a join table.

    `film_actor` becomes Film HAS_ACTOR Actor. A name that says more than its ends, such as `follows`, is kept.
    """
    name, (start, end) = singular(table.name), table.references
    first, second = (singular(ref.target.name) for ref in (start, end))
    if name[: len(second)] == second and name[: len(first)] != first:
        start, end = end, start
    said = {singular(word)[0] for word in name} - {*first, *second, "to", "has", "x", "line", "link", "map"}
    if said:
        return ("_".join(words(table.name) or name).upper(),), start, end
    return type_names(end.role, singular(end.target.name), is_to_one=False), start, end


def _rows(table: Table, source: str | None = None) -> dict[str, Any]:
    return {"source": source or table.source} | ({"explode": _alone(table.explode)} if table.explode else {})


def _fields(table: Table) -> dict[str, Any]:
    namer = Namer([*table.key, *table.properties, *table.names.values()])

    def field(column: str, name: str) -> str | dict[str, str]:
        name = namer.name(name.lstrip("_")) if is_ours(name) else name
        return column if name == column else {name: column}

    key_names = (table.same_as or table).key_names or (table.same_as or table).key
    key = [field(column, name) for column, name in zip(table.key, key_names, strict=True)]
    names = {column: table.names.get(column, column) for column in table.properties}
    properties = [field(column, namer.name(name) if name in key_names else name) for column, name in names.items()]
    given = {"key": key and _alone(key), "properties": properties}
    return {name: value for name, value in given.items() if value}


def _vector_indexes(draft: ModelDraft, table: Table, label: str) -> dict[str, Any]:
    """The key `indexes` for the embeddings of a label's first mapping, if it has any."""
    columns = draft.sources[table.source].content.get("columns", {}) if table.source in draft.sources else {}
    vectors = [name for name, declared in columns.items() if isinstance(declared, dict) and "dimensions" in declared]
    given = (each if isinstance(each, dict) else {each: each} for each in _fields(table).get("properties", ()))
    names = [name for field in given for name, column in field.items() if column in vectors and not table.same_as]
    return {"indexes": [{"vector": name, "name": f"{label}_{name}"} for name in names]} if names else {}


def _alone(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def type_names(role: Words, target: Words, *, is_to_one: bool = True) -> tuple[str, ...]:
    """Names for a relationship type: the most readable, then one with the whole role in case the first is taken.

    >>> type_names(("created", "by", "user"), ("user",)), type_names((), ("city",))
    (('CREATED_BY', 'CREATED_BY_USER'), ('IN_CITY', 'HAS_CITY'))
    """
    role = _parted(role or target)
    bare = role[: -len(target)] if len(role) > len(target) and role[-len(target) :] == target else role
    is_phrase = len(role) > 1 and (role[0] in ("from", "to") or bare[-1] in _PREPOSITIONS)
    whole = role if is_phrase else ("has", *role)
    return tuple("_".join(parts).upper() for parts in (_readable(bare, target, is_to_one) or whole, whole))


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
    """Split a role such as `createdby`, which PostgreSQL makes of CreatedBy, into its words."""
    joined = re.fullmatch(r"(\w{3,}ed|reports|belongs)(by|to)", role[0])
    return (*joined.groups(), *role[1:]) if joined else role
