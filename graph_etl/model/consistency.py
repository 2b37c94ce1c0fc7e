"""Rules that hold between a model's dependencies, partitions, cursors and deletes."""

from collections.abc import Iterator
from graphlib import CycleError

from graph_etl.model.faults import Fault, Place
from graph_etl.model.lineage import in_order
from graph_etl.model.mappings import Mapping, NodeMapping, RelationshipMapping
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import UNREADABLE_LENDER, host_labels, leading_mappings, same_entities, sharing_entries
from graph_etl.model.topic_rules import topic_faults


def inconsistencies(model: Model) -> Iterator[Fault]:
    """The faults that would let the order of runs decide the graph, or delete the wrong things."""
    yield from _cycle(model)
    yield from topic_faults(model)
    for name, source in model.sources.items():
        if name in model.with_upstream(model.tables_of(name).values()):
            cause = f"this query reads {name} itself, directly or through other sources. Name another source."
            yield Fault(("sources", name, "sql"), cause)
        if source.partition and source.partition.scheme != model.partitions:
            cause = "a model has one scheme of partitions. Use that of its first partitioned source."
            yield Fault(("sources", name, "partition"), cause)
    for entry in model.loaded_entries:
        if all(name in model.sources for name in entry.sources):
            for place, mapping in zip(entry.places, entry.mappings, strict=True):
                yield from _conflicts_across_assets(model, entry, place, mapping)
                yield from _missing_order(model, (*place, "on_conflict"), mapping)
                yield from _needless_limit(model, (*place, "max_delete"), mapping)
                yield from _borrowed_labels(model, entry, (*place, "labels"), mapping)
                if mapping.deletes_missing:
                    yield from _delete_missing_faults(model, entry, (*place, "delete"), mapping)


def _missing_order(model: Model, place: Place, mapping: Mapping) -> Iterator[Fault]:
    goes_by_order = mapping.on_conflict.rule != "fail" and not mapping.on_conflict.latest
    if goes_by_order and model.source_of(mapping).is_lake_table:
        yield Fault(place, "the rows of a Delta or Iceberg table have no order. Give {latest: column}.")


def _cycle(model: Model) -> Iterator[Fault]:
    try:
        in_order(model)
    except CycleError as error:
        cycle = error.args[1]
        used = (name for entry in cycle for name in model.with_upstream(entry.sources) if name in model.sources)
        reader = next((name for name in used if model.sources[name].upstream_entries), None)
        cause = f"this makes a cycle: {' -> '.join(map(str, cycle))}. Give the mapping that reads the graph a `name`."
        yield Fault(("sources", reader, "depends_on") if reader else (), cause)


def _conflicts_across_assets(model: Model, entry: Entry, place: Place, mapping: Mapping) -> Iterator[Fault]:
    """The faults that would make two assets undo each other's work at every load."""
    if mapping.deleted_when and leading_mappings(model, entry, mapping):
        cause = f"the other mappings of {entry.name} would make again what this one deletes. Take its `name` off."
        yield Fault((*place, "delete"), cause)
    has_own_to_one = entry.part and mapping.is_to_one and not leading_mappings(model, entry, mapping)
    reads_asset = any(model.sources[name].asset for name in model.with_upstream([str(mapping.source)]))
    may_clash = reads_asset or has_own_to_one
    assets = [peer for peer in sharing_entries(model, entry) if peer is not entry] if may_clash else []
    for other in (other for asset in assets for other in asset.mappings):
        if not same_entities(mapping, other):
            if has_own_to_one and _share_a_to_one(mapping, other):
                cause = "a to-one holds across the mappings of one source, so they load together. Take this `name` off."
                yield Fault((*place, "name"), cause)
        elif reads_asset and other.source != mapping.source and mapping.fields(()).keys() & other.fields(()):
            yield Fault((*place, "properties"), UNREADABLE_LENDER)


def _share_a_to_one(first: Mapping, second: Mapping) -> bool:
    if not (isinstance(first, RelationshipMapping) and isinstance(second, RelationshipMapping) and first.is_to_one):
        return False
    is_alike = (first.source, first.cardinality) == (second.source, second.cardinality)
    return is_alike and any(first.labels[end] == second.labels[end] for end in first.single_ends)


def _needless_limit(model: Model, place: Place, mapping: Mapping) -> Iterator[Fault]:
    may_be_implied = (
        isinstance(mapping, RelationshipMapping)
        and not mapping.cardinality
        and (model.source_of(mapping).table or model.source_of(mapping).is_change_feed)
    )
    if mapping.given("max_delete") and not (mapping.delete or mapping.is_to_one or may_be_implied):
        yield Fault(place, "`max_delete` needs `delete`, or a to-one `cardinality`.")


def _borrowed_labels(model: Model, entry: Entry, place: Place, mapping: Mapping) -> Iterator[Fault]:
    extras = mapping.labels if isinstance(mapping, NodeMapping) else ()
    for label in (extra.name for extra in extras if extra.name and extra.name != entry.name):
        theirs = [owner for owner in model.file.nodes.get(label, ()) if owner.source]
        way_out = f"Load both as mappings of {label}, with `labels: {entry.name}` on this one, or choose another label."
        if any(owner.deletes_missing for owner in theirs):
            yield Fault(place, f"`delete: missing` on {label} would delete these nodes. {way_out}")
        elif (
            theirs
            and label in host_labels(model, entry.name)
            and any(member.delete for member in (*theirs, *entry.mappings))
        ):
            yield Fault(
                place, f"{label} loads these nodes too, and one would make again what the other deletes. {way_out}"
            )


def _delete_missing_faults(model: Model, entry: Entry, place: Place, mapping: Mapping) -> Iterator[Fault]:
    if entry.part:
        yield Fault(place, "a named mapping sees only part of its label or type, so it cannot tell what is missing.")
    partitions = [model.source_of(member).partition for member in entry.mappings]
    if any(partitions) and not all(partitions):
        yield Fault(place, "`delete: missing` needs all of the entry's sources partitioned, or none.")
    for member, partition in zip(entry.mappings, partitions, strict=True):
        if partition and not member.stores(partition.column):
            yield Fault(
                place,
                "`delete: missing` overwrites a partition, so each entity must show which one it is in. "
                f"Map the partition's `column` ({partition.column or 'name it under `partition`'}) to a property.",
            )
