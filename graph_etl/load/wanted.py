"""What an entry's rows say about the entities of one label, or of one type between two labels."""

from dataclasses import dataclass

from graph_etl.graph.entities import Entities
from graph_etl.load.layout import Layout
from graph_etl.load.mapped import Mapped


@dataclass(frozen=True)
class Wanted:
    """Staged relations, whose rows are told apart by the columns of `identity`.

    `live` and `tombstones` have one row for each entity that should and should not exist. `seen` has the
    identity of every row of those entities that was not filtered out, skipped ones too. `mentioned` has the same for
    each of the asset's own mappings, from all rows that were read. `key_columns` are those of `mapped` that an
    identity is made from.
    """

    entities: Entities
    layout: Layout
    mapped: list[Mapped]
    identity: list[str]
    key_columns: list[str]
    live: str
    tombstones: str
    seen: str
    mentioned: list[str]
