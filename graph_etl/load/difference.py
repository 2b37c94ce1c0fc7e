"""The results of the stage and compare steps, for one label or for one type between two labels."""

from dataclasses import dataclass

from graph_etl.graph.entities import Entities
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.mapped import Mapped
from graph_etl.staging.picking import Picks
from graph_etl.staging.relation import Relation


@dataclass(frozen=True)
class Wanted:
    """What the rows say about the picked entities."""

    entities: Entities
    fields: EntityFields
    picks: Picks
    identity: list[str]  # The columns that tell entities apart.
    name_sql: str  # Names an entity in messages, from its identity.
    mapped: list[Mapped]  # The rows of the asset's own mappings.
    key_columns: list[str]  # The columns of `mapped` that an identity is made from.
    live: Relation  # One row for each entity that should exist.
    tombstones: Relation  # One row for each entity that `delete: {when}` marks.
    picked_identities: Relation  # What to look up in the graph: the picked rows that pass `where`, skipped ones too.
    read_identities: list[Relation]  # What is not missing: for each of `mapped`, all its rows that pass `where`.
    owners: Relation | None = None  # From a topic: the nodes at one side whose relationships the rows list in full.
    is_to_one: bool = False


@dataclass(frozen=True)
class Difference:
    """What has to change for the graph to hold the wanted entities."""

    wanted: Wanted
    current: Relation  # The graph's entities that were read, as `read.fields_schema` describes them.
    is_whole: bool  # Whether `current` is all of the label or type.
    matched: int  # How many wanted entities `current` has.
    has_more: bool  # Whether `current` has any others.
    created: Relation
    updated: Relation  # With `id`, and `set_COLUMN` for each value, which says whether it differs.
    deleted: Relation
    sizes: dict[str, int]  # The number of rows in each of those three, by name.

    @property
    def fields(self) -> EntityFields:
        """The entities' fields."""
        return self.wanted.fields
