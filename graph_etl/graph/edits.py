"""What a migration does to one node or relationship, as data that can be stored, and as Cypher."""

from collections.abc import Iterable

from graph_etl.graph.entities import Entities, Field, Nodes
from graph_etl.graph.names import quote
from graph_etl.graph.state_format import Stored
from graph_etl.graph.statements import Statement, existing
from graph_etl.values.types import ValueType


class Sent(Stored):
    """A property, its type, and the column of a batch that holds a value for it."""

    column: str
    name: str
    kind: str

    @property
    def field(self) -> Field:
        """The same, as statements take it."""
        return Field(self.column, self.name, ValueType.named(self.kind))


class Edit(Stored):
    """Changes that happen at once: each reads the entity as it was, and what is set wins over what is removed.

    So two names can swap. `copies` and `fills` give, for a property, the one whose value it takes.
    """

    deletes: bool = False
    new_type: str | None = None
    reverses: bool = False
    added_labels: list[str] = []
    removed_labels: list[str] = []
    copies: dict[str, str] = {}
    fills: dict[str, str] = {}  # As `copies`, but a value that is there already stays.
    removed: list[str] = []
    new_key: list[Sent] = []
    old_key: list[Sent] = []  # An entity that no longer has this key is passed over.


def combined(edits: Iterable[Edit]) -> Edit:
    """One edit that does all of these."""
    whole = Edit()
    for edit in edits:
        merged = {}
        for name, value in edit:
            held = getattr(whole, name)
            is_collection = isinstance(value, list | dict)
            merged[name] = (
                (held | value if isinstance(value, dict) else held + value) if is_collection else held or value
            )
        whole = Edit(**merged)
    return Edit(deletes=True) if whole.deletes else whole


def statement(entities: Entities, edit: Edit, receipt: str) -> Statement:
    """Make an edit to entities found by id. `receipt` is run once for each batch, in the batch's transaction."""
    found, is_node = existing(entities, [part.field for part in edit.old_key]), isinstance(entities, Nodes)
    if edit.deletes and is_node:  # A node that someone has attached a relationship to since the plan stays.
        return Statement(f"{found} AND NOT EXISTS {{ (e)--() }} DELETE e", "nodes_deleted", receipt=receipt)
    if edit.deletes:
        return Statement(f"{found} DELETE e", "relationships_deleted", receipt=receipt)
    values = {name: f"coalesce(e.{quote(name)}, e.{quote(old)})" for name, old in edit.fills.items()}
    values |= {name: f"e.{quote(old)}" for name, old in edit.copies.items()}
    values |= {part.name: part.field.sent for part in edit.new_key}
    clauses, target = [found], "e"
    if values:
        clauses.append(f"WITH *, {', '.join(f'{value} AS value{n}' for n, value in enumerate(values.values()))}")
    if edit.new_type:
        start, end = "ba" if edit.reverses else "ab"
        created = f"({start})-[made:{quote(edit.new_type)}]->({end})"
        clauses.append(f"WITH *, properties(e) AS held DELETE e CREATE {created} SET made += held")
        target = "made"
    clauses += [f"REMOVE e:{quote(name)}" for name in sorted({*edit.removed_labels} - {*edit.added_labels})]
    clauses += [f"REMOVE {target}.{quote(name)}" for name in sorted({*edit.removed} - values.keys())]
    clauses += [f"SET {target}.{quote(name)} = value{n}" for n, name in enumerate(values)]
    clauses += [f"SET e:{quote(name)}" for name in sorted({*edit.added_labels})]
    return Statement(" ".join(clauses), receipt=receipt)
