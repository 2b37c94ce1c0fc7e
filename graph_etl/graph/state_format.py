"""What loads remember, in the one versioned format that graphs, exports and output tables store."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from graph_etl.errors import GraphEtlError
from graph_etl.values.types import ValueType

FORMAT = 2


class Stored(BaseModel):
    """A frozen record that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def updated(self, **changes: Any) -> Self:
        """A copy with other values for some fields."""
        return self.model_copy(update=changes)


# Tells the indexes of one label or type apart: the properties of a range index or of a constraint, which exclude each
# other, and for another index those under its type.
Footprint = list[str] | dict[str, list[str]]


def footprint(index_type: str, properties: list[str]) -> Footprint:
    """The footprint of an index or a constraint."""
    return {index_type: properties} if index_type in ("text", "point", "fulltext", "vector") else properties


class AppliedIndex(Stored):
    """An index or a constraint, with the name and the settings that the model gives it."""

    type: str
    properties: list[str]
    name: str = ""
    config: dict[str, Any] = {}

    @property
    def footprint(self) -> Footprint:
        """What tells the index from the others of its label or type."""
        return footprint(self.type, self.properties)


class AppliedMapping(Stored):
    """One mapping as it was last loaded. `key` and `properties` give each property's column.

    `indexes` are the range indexes, and `constraints` has the key's. `definitions` has all others, and the named ones.
    """

    source: str
    key: dict[str, str] = {}
    properties: dict[str, str] = {}
    types: dict[str, str] = {}
    labels: list[str] = []
    label_columns: list[str] = []
    ends: list[tuple[str, dict[str, str]]] = []
    cardinality: str | None = None
    where: dict[str, Any] = {}
    explode: str | list[str] | None = None
    scope: dict[str, str] = {}
    indexes: list[list[str]] = []
    constraints: list[list[str]] = []
    definitions: list[AppliedIndex] = []
    renamed_from: str | None = None


class StoredColumn(Stored):
    """A column of the rows that wait. `lists` are the exploded lists around a path."""

    name: str
    type: str
    lists: tuple[str, ...] | None = None

    @property
    def kind(self) -> ValueType:
        """The type of the stored values."""
        return ValueType.named(self.type)


class TopicMark(Stored):
    """How far a mapping has read a Kafka topic: the next offset of each partition.

    `waiting` has the rows that wait for an end, as an Arrow stream in Base64. With `is_outdated`, the graph has lost
    some of what the earlier messages gave.
    """

    name: str
    id: str
    offsets: dict[int, int]
    waiting: str = ""
    columns: list[StoredColumn] = []
    is_outdated: bool = False


class Mark(Stored):
    """How far a mapping has read its source's cursor, and the partitions that existed then; or else its `topic`."""

    value: int | float | str
    partitions: list[str] = []
    topic: TopicMark | None = None


class OpenSetClaim(Stored):
    """An open set's claim on one type. `types` is the digest of all the types that the set had with it."""

    entry: str
    was_empty: bool = False
    types: str = ""


class AssetState(Stored):
    """What one model's asset remembers. `model` is None where format 1 did not tell, and `part` names a mapping.

    Claims are saved before the data: `applied`, `columns`, `partitions`, and the `labels` that columns gave.
    So are `retired`, which has earlier mappings cut down to what they left in the graph, and `found_indexes`, the
    footprint of each index or constraint that was there before any model asked for it.
    The rest is saved after it. `marks` and `spellings` are kept under each mapping's fingerprint, and `losses`
    is the digest of the losses that the marks have seen.
    """

    model: str | None = None
    part: str | None = None
    applied: list[AppliedMapping] = []
    retired: list[AppliedMapping] = []
    found_indexes: list[Footprint] = []
    partitions: list[str] = []
    labels: list[str] = []
    open_set: OpenSetClaim | None = None
    marks: dict[str, Mark] = {}
    losses: str = ""
    end_events: tuple[str, str] = ("", "")  # Of a type that reads a topic: see `load/departures.py`.
    spellings: dict[str, dict[str, tuple[str, str]]] = {}
    columns: dict[str, list[str]] = {}
    table_columns: list[str] = []  # Of an output: all columns of its table.
    filled_columns: list[str] = []  # Of an output that upserts its own source: the columns that it found empty.


class LoadState(Stored):
    """The state of one label, relationship type or output, for all the models that load it.

    `count` is the number of entities that the last load left, while any asset has marks. `losses` has a token that
    changes whenever entities go: under '' for these entities, and under a type's name for its relationships that
    went with these nodes.
    """

    count: int = 0
    losses: dict[str, str] = {}
    departed: list[str] = []  # Of a label, with `returns`: see `load/departures.py`.
    returns: str = ""
    assets: list[AssetState] = []

    @classmethod
    def parse(cls, stored: Any, owner: str) -> LoadState:
        """The state that `stored` gave, in this release or an earlier one. `owner` names it in errors."""
        try:
            version = stored.get("format", 1)
            check_format(version, owner)
            return cls.model_validate(_from_format_1(stored) if version == 1 else stored)
        except ValidationError, AttributeError, TypeError:
            raise GraphEtlError(f"The load state of {owner} is damaged. Delete it, and load again.") from None

    def stored(self) -> dict[str, Any]:
        """The state as JSON values."""
        return {"format": FORMAT, **self.model_dump(mode="json", exclude_defaults=True)}

    def asset(self, model: str | None, part: str | None) -> AssetState | None:
        """The state of one model's asset, if it has any."""
        return next((asset for asset in self.assets if (asset.model, asset.part) == (model, part)), None)

    def with_asset(self, asset: AssetState) -> LoadState:
        """A copy in which one asset's state is replaced or added."""
        old = self.asset(asset.model, asset.part)
        return self.updated(
            assets=[asset if other is old else other for other in self.assets] + ([] if old else [asset])
        )

    def with_claims_of(self, later: LoadState) -> LoadState:
        """A copy for rows that were read between this state and a later one: the earlier marks, and all claims."""
        state = self.updated(losses=later.losses, departed=later.departed, returns=later.returns)
        for new in later.assets:
            old = self.asset(new.model, new.part) or AssetState(model=new.model, part=new.part)
            claims = {name: sorted({*getattr(old, name), *getattr(new, name)}) for name in ("partitions", "labels")}
            latest = {
                name: getattr(new if new.applied else old, name)
                for name in ("applied", "retired", "found_indexes", "open_set")
            }
            state = state.with_asset(old.updated(**latest, **claims))
        return state


def check_format(version: int, owner: str) -> None:
    """Fail for a format that this release does not know. `owner` names what has that format."""
    if version > FORMAT:
        raise GraphEtlError(f"A newer graph-etl loaded {owner} (state format {version}). Upgrade this one.")


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held one asset, and its marks covered the partitions that were loaded."""
    partitions = stored.get("partitions", [])
    marks = {name: {"value": value, "partitions": partitions} for name, value in stored.get("marks", {}).items()}
    return {"count": stored.get("count", 0), "assets": [stored | {"marks": marks}]}
