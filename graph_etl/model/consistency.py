"""Rules that hold between a model's dependencies, partitions, cursors and deletes."""

from collections.abc import Iterator
from graphlib import CycleError
from itertools import combinations

from graph_etl.model.faults import Fault, Place
from graph_etl.model.lineage import in_order
from graph_etl.model.mappings import Mapping, NodeMapping
from graph_etl.model.model import Entry, Model


def inconsistencies(model: Model) -> Iterator[Fault]:
    """What would let the order of runs decide the graph, or delete the wrong things."""
    yield from _cycle(model)
    for name, source in model.sources.items():
        if source.partition and source.partition.scheme != model.partitions:
            cause = "a model has one scheme of partitions. Use that of its first partitioned source."
            yield Fault(("sources", name, "partition"), cause)
    for entry in model.loaded_entries:
        if all(name in model.sources for name in entry.sources):
            yield from _shared_properties(model, entry)
            for place, mapping in zip(entry.places, entry.mappings, strict=True):
                yield from _winner_across_runs(model, (*place, "on_conflict"), mapping)
                yield from _borrowed_labels(model, entry, (*place, "labels"), mapping)
                if mapping.deletes_missing:
                    yield from _missing(model, entry, (*place, "delete"), mapping)


def _cycle(model: Model) -> Iterator[Fault]:
    try:
        in_order(model)
    except CycleError as error:
        cycle = error.args[1]
        used = (name for entry in cycle for name in entry.sources if name in model.sources)
        reader = next((name for name in used if model.sources[name].depends_on), None)
        cause = f"this makes a cycle: {' -> '.join(map(str, cycle))}. Give the mapping that reads the graph a `name`."
        yield Fault(("sources", reader, "depends_on") if reader else (), cause)


def _winner_across_runs(model: Model, place: Place, mapping: Mapping) -> Iterator[Fault]:
    """A cursor's slice does not hold the earlier rows, so only what is stored can beat a new one."""
    cursor, rule = model.source_of(mapping).cursor, mapping.on_conflict
    is_to_one = getattr(mapping, "cardinality", None) not in (None, "many-to-many")
    if cursor and rule.rule == "first":
        yield Fault(place, "with a `cursor`, a later run cannot see the first row. Use `last` or {latest: column}.")
    elif cursor and rule.latest not in (None, cursor.column) and (is_to_one or not mapping.stores(rule.latest)):
        fix = "Use the cursor's column" + ("." if is_to_one else f", or add {rule.latest} to `properties`.")
        yield Fault(place, f"with a `cursor`, a later run cannot see the earlier rows' {rule.latest}. {fix}")


def _borrowed_labels(model: Model, entry: Entry, place: Place, mapping: Mapping) -> Iterator[Fault]:
    for label in mapping.labels if isinstance(mapping, NodeMapping) else ():
        if label.name != entry.name and any(
            each.deletes_missing for each in model.file.nodes.get(label.name or "", ())
        ):
            yield Fault(place, f"`delete: missing` on {label.name} would delete these nodes. Choose another label.")


def _shared_properties(model: Model, entry: Entry) -> Iterator[Fault]:
    for (_, first), (place, second) in combinations(zip(entry.places, entry.mappings, strict=True), 2):
        is_sliced = any(model.source_of(each).is_sliced for each in (first, second))
        is_settled = all(each.scope or each.stores(each.on_conflict.latest) for each in (first, second))
        shared = sorted(set(first.properties or ()) & set(second.properties or ()) - set(first.key))
        if first.properties is None and second.properties is None:
            shared = ["all"]
        same_entities = getattr(first, "labels", None) == getattr(second, "labels", None) or entry.kind == "node"
        if shared and is_sliced and same_entities and not is_settled:
            yield Fault(
                (*place, "properties"),
                f"two mappings give {shared}, and one reads in slices, so the last run would win. Give both "
                "a `scope`, or `on_conflict: {latest: column}` with that column among their properties.",
            )


def _missing(model: Model, entry: Entry, place: Place, mapping: Mapping) -> Iterator[Fault]:
    if entry.part:
        yield Fault(place, "a named mapping sees only part of its label or type, so it cannot tell what is missing.")
    partitions = [model.source_of(each).partition for each in entry.mappings]
    if any(partitions) and not all(partitions):
        yield Fault(place, "`delete: missing` needs all of the entry's sources partitioned, or none.")
    for each, partition in zip(entry.mappings, partitions, strict=True):
        if partition and not each.stores(partition.column):
            yield Fault(
                place,
                "`delete: missing` overwrites a partition, so each entity must show which one it is in. "
                f"Map the partition's `column` ({partition.column or 'name it under `partition`'}) to a property.",
            )
