"""A model in the making, with the reason for each choice."""

from dataclasses import dataclass, field
from typing import Any

from graph_etl.staging.messages import plural

SECRET = "it looks like a credential"


@dataclass
class Item:
    """One database, source or mapping. `notes` stand above it, and `remarks` beside its `columns`."""

    content: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    remarks: dict[str, str] = field(default_factory=dict)


@dataclass
class Draft:
    """`first_step` is what users must do before the model loads."""

    heading: str
    databases: dict[str, Item] = field(default_factory=dict)
    sources: dict[str, Item] = field(default_factory=dict)
    nodes: dict[str, list[Item]] = field(default_factory=dict)
    relationships: dict[str, list[Item]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    first_step: str = ""

    def leave_out(self, what: str, why: str) -> None:
        """Record what the graph will not have."""
        self.left_out.append(f"{what}: {why}.")

    @property
    def summary(self) -> str:
        """What was found, for the terminal."""
        found = f"Found {plural(len(self.nodes), 'label')} and {plural(len(self.relationships), 'relationship type')}."
        return found + f" Left out: {len(self.left_out)}; the top of the model says what and why." * bool(self.left_out)


@dataclass(eq=False)
class Reference:
    """Columns that hold the key of another table, in that key's order. `source` is given if not the table's own."""

    columns: tuple[str, ...]
    target: "Table"
    role: tuple[str, ...]
    note: str
    is_dangling: bool = False
    source: str | None = None


@dataclass(eq=False)
class Table:
    """Rows of one kind. They become nodes; those of a join become relationships between its two references.

    A table that is the `same_as` another gives more nodes of that one's label.
    """

    name: str
    source: str
    key: tuple[str, ...] = ()
    properties: list[str] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_join: bool = False
    schema: str | None = None
    same_as: "Table | None" = None
