"""What a source with a batched transform is asked for, so that the transform gets only the keys that changed."""

from graph_etl.model.mappings import Mapping, RelationshipMapping
from graph_etl.model.model import Model
from graph_etl.sources.reader import Bounds, Changes
from graph_etl.staging.window import Slice, partition_bounds


def changes_in(model: Model, name: str, rows: Slice) -> Changes | None:
    """The changes that a slice stands for, or None if the source's transform has to get all rows."""
    source, partition = model.sources[name], model.sources[name].partition
    if not (source.transform and source.transform.batches and source.cursor):
        return None
    if rows.since is None:
        has_all_partitions = Slice(rows.partitions).is_all_of(source)
        return Changes((rows.keys,)) if rows.keys and has_all_partitions else None
    keys = tuple(dict.fromkeys(key for _, mapping in model.mappings_of(name) if (key := _deciding_key(mapping))))
    newer = Bounds(source.cursor.column, rows.since)
    if not partition or not rows.unmarked or source.is_split:
        return Changes((newer,), rows.unmarked, keys)
    # Listed values have no type before the transform, so their rows cannot be told for sure.
    return Changes((newer, partition_bounds(partition, rows.unmarked)), (), keys) if partition.every else None


def _deciding_key(mapping: Mapping) -> tuple[str, ...]:
    """The columns whose older rows can change what a new row gives. There are none if an entity has no values."""
    columns = mapping.identity_columns
    if isinstance(mapping, RelationshipMapping) and mapping.single_ends:
        columns = list((mapping.start, mapping.end)[mapping.single_ends[0]].key.values())
    elif mapping.properties == {} and not any(
        (mapping.deleted_when, mapping.scope, mapping.fixed_labels, mapping.label_columns)
    ):
        return ()
    return tuple(column for column in columns if column not in mapping.explode)
