"""What no load may do, whatever slice it reads and wherever it crashes."""

from graph_etl_tests.laws.models import COLUMN_LABELS, NodeMapping, Relationship, TableRow
from graph_etl_tests.laws.oracle import guarded, is_empty_for, rows_by_entity


def harm(model, rows, before, after):
    """The changes between two snapshots for which the model and the rows give no reason."""
    described, found = rows_by_entity(model.mappings, rows), []
    for entity in {*before, *after}:
        old, new, mappings = before.get(entity), after.get(entity), model.mappings_of(entity)
        if old == new or (isinstance(entity, TableRow) and not mappings[0].upserts):
            continue
        if new is None:
            is_justified = may_remove(model, rows, described, before, entity)
        elif old is None:
            is_justified = entity in described
        else:
            writers = [each for each in mappings if each in described.get(entity, ()) or each.delete == "missing"]
            changed = {name for name in (*old, *new) if old.get(name) != new.get(name)}
            is_justified = entity in described and changed <= fields_of(mappings, writers)
        if not is_justified:
            found.append(f"{entity}: was {old}, is {new}")
    return sorted(found)


def may_remove(model, rows, described, before, entity):
    old, own_rows = before[entity], described.get(entity, {})
    for mapping in (each for each in model.mappings_of(entity) if each.has_in_scope(old)):
        if any(map(mapping.marks_deleted, own_rows.get(mapping, ()))):
            return True
        is_missing = all(each.name for each in own_rows) and not is_empty_for(mapping.source, rows, old)
        if mapping.deletes_if_missing(old) and is_missing:
            return True
    if not isinstance(entity, Relationship):
        return False
    if any(may_remove(model, rows, described, before, node) for node in (entity.start, entity.end)):
        return True
    return entity not in guarded(model, before) and any(
        getattr(mapping.entity(row), side) == getattr(entity, side)
        for mapping in model.relationships
        if mapping.entry == entity.type and not mapping.name and mapping.has_in_scope(old)
        for row in filter(mapping.takes, rows[mapping.source])
        for side in mapping.single_sides
    )


def fields_of(mappings, writers):
    """The properties that the writers give, and the labels that any of the mappings gives."""
    names = {name for each in writers for name in (*each.properties, *each.scope)}
    for each in (each for each in mappings if isinstance(each, NodeMapping)):
        from_columns = [name for column in each.label_columns for name in COLUMN_LABELS[column]]
        names |= {f":{name}" for name in (each.entry, *each.labels, *from_columns)}
    return names
