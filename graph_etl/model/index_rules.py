"""Rules for vectors, indexes and `unique` that hold between the parts of a model."""

from collections.abc import Iterator, Sequence

from graph_etl.model.faults import Fault, Place
from graph_etl.model.indexes import Index, Unique
from graph_etl.model.mappings import Mapping, RelationshipMapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import sharing_mappings
from graph_etl.model.sources import Source

FLOATS_IN_RANGE_INDEX = (
    "{0} is a list of floats, which a range index cannot search by nearness. Give its column "
    "{{type: vector, dimensions: n}}, and index it with {{vector: {0}}}."
)


def with_shared_indexes(mapping: Mapping, kin: Sequence[Mapping], sources: dict[str, Source]) -> Mapping:
    """A mapping with what all those of its label or type say: their `unique`, and the length of their vectors."""

    def completed(index: Index) -> Index:
        lengths = (_vectors_of(other, sources).get(index.vector or "") for other in kin)
        return index.model_copy(update={"dimensions": next(filter(None, lengths), 0)}) if index.vector else index

    unique = dict.fromkeys(index for other in kin for index in other.all_indexes if isinstance(index, Unique))
    shared = {"indexes": tuple(map(completed, mapping.indexes)), "unique": tuple(unique)}
    return mapping.model_copy(update={key: value for key, value in shared.items() if value})


def index_faults(model: Model) -> Iterator[Fault]:
    """The faults of vectors, indexes, `unique`, and of the ends that `unique` finds."""
    asked: list[tuple[str, Index | Unique]] = []
    for entry in model.loaded_entries:
        if not all(name in model.sources for name in entry.sources):
            continue
        for place, mapping in zip(entry.places, entry.mappings, strict=True):
            yield from _misused_vectors(model, place, mapping)
            yield from _unlike_ends(model, entry, place, mapping)
            for index in (index for index in mapping.all_indexes if (entry.state_name, index) not in asked):
                causes = [*_unfit(model, entry, mapping, index), *_clashes(entry.state_name, index, asked)]
                yield from (Fault((*place, index.key), cause) for cause in causes[:1])
                asked.append((entry.state_name, index))


def _vectors_of(mapping: Mapping, sources: dict[str, Source]) -> dict[str, int]:
    """The length of each property that a mapping takes from a column of vectors."""
    columns = sources[mapping.source].columns if mapping.source in sources else {}
    fields = mapping.fields(columns).items()
    return {name: length for name, column in fields if column in columns and (length := columns[column].dimensions)}


def _misused_vectors(model: Model, place: Place, mapping: Mapping) -> Iterator[Fault]:
    columns = model.source_of(mapping).columns
    for key, names in mapping.named_columns().items():
        for name in names if key not in ("properties", "columns") else ():
            if name in columns and columns[name].dimensions:
                yield Fault((*place, key), f"{name} is a vector, which can only be a property. Use another column.")


def _unfit(model: Model, entry: Entry, mapping: Mapping, index: Index | Unique) -> Iterator[str]:
    if index.name and entry.is_open_set:
        yield "each of the column's types gets an index of its own, so they cannot share a `name`. Take it off."
    if isinstance(index, Index) and index.vector:
        if not index.dimensions:
            yield f"{index.vector} is no vector. Under `columns`, give its column {{type: vector, dimensions: n}}."
        return
    columns = model.source_of(mapping).columns
    given = {name: columns[column] for name, column in mapping.fields(columns).items() if column in columns}
    for name in (name for name in index.properties if name in given):
        if given[name].dimensions or (
            index.type == "range" and (given[name].type, given[name].of) == ("list", "float")
        ):
            is_range = index.type == "range"
            yield FLOATS_IN_RANGE_INDEX.format(name) if is_range else f"{name} is a vector. Use {{vector: {name}}}."
    if isinstance(index, Unique):
        yield from _unfit_unique(model, entry, set(index.properties) - set(mapping.key))


def _unfit_unique(model: Model, entry: Entry, names: set[str]) -> Iterator[str]:
    if not names:
        yield "the key is unique already. Name a property beside it."
    for asset in (other for other in model.loaded_entries if other.state_name == entry.state_name):
        given = {name for mapping in asset.mappings for name in (*(mapping.properties or ()), *mapping.scope)}
        if names & given and names - given and all(mapping.properties is not None for mapping in asset.mappings):
            yield f"{asset} gives only some of {sorted(names)}, so it cannot see duplicates. Load them in one asset."


def _clashes(owner: str, index: Index | Unique, asked: list[tuple[str, Index | Unique]]) -> Iterator[str]:
    for other_owner, other in asked:
        is_same = (owner, index.type, index.properties) == (other_owner, other.type, other.properties)
        if is_same and (index.name, index.config) != (other.name, other.config):
            yield f"this index on {list(index.properties)} is given twice, in different ways. Keep one."
        elif not is_same and index.name and index.name == other.name:
            yield f"another index or constraint is called {index.name!r}. Give each a `name` of its own."


def _unlike_ends(model: Model, entry: Entry, place: Place, mapping: Mapping) -> Iterator[Fault]:
    """The rows of one type are merged by their references, so those must be of one kind for each label."""
    if not isinstance(mapping, RelationshipMapping):
        return
    others = [other for other in sharing_mappings(model, entry) if isinstance(other, RelationshipMapping)]
    for key, end, ends in (
        ("from", mapping.start, [other.start for other in others]),
        ("to", mapping.end, [other.end for other in others]),
    ):
        first = next(other for other in ends if other.label == end.label)
        if end.key and first.key and set(first.key) != set(end.key):
            cause = f"an earlier mapping of {entry.name} finds {end.label} by {list(first.key)}. Use the same here."
            yield Fault((*place, key), cause)
