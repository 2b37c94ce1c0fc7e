"""Carries watermarks over a rename. They are saved under a mapping's fingerprint, which a rename changes."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from graph_etl.changes.applied import constants
from graph_etl.changes.comparison import Succession
from graph_etl.changes.groups import StoredMapping, WantedMapping
from graph_etl.changes.matching import end_columns
from graph_etl.graph.state_format import AppliedMapping
from graph_etl.model.indexes import Index, Unique
from graph_etl.model.mappings import End, ExtraLabel, Mapping
from graph_etl.staging.cursors import state_key

# Where rows compete for a one-to-one, the start chooses first. So no cardinality is its reverse.
_REVERSED: dict[str | None, str | None] = {"many-to-one": "one-to-many", "one-to-many": "many-to-one", "one-to-one": ""}


def carried_keys(
    succession: Succession, before: StoredMapping, now: WantedMapping, migrated: AppliedMapping
) -> dict[str, str]:
    """The new fingerprint for a mapping's old one, if the migration leaves the graph as a load of its rows would.

    The old fingerprint is worked out from the new mapping with the old names put back. So it is found only if
    nothing else has changed, in the mapping or in its source.
    """
    saved = {*before.asset.marks, *before.asset.spellings}
    if not saved or succession.key.has_new_values or not _gives_the_same(succession, before.mapping, now, migrated):
        return {}
    model = succession.model
    keys = (state_key(model, mapping) for mapping in _as_it_was(now.declared, before.mapping))
    return {key: state_key(model, now.declared) for key in keys if key in saved}


def _gives_the_same(succession: Succession, old: AppliedMapping, now: WantedMapping, migrated: AppliedMapping) -> bool:
    new, is_reversed = now.mapping, succession.is_reversed
    has_label_columns = any(member.mapping.label_columns for member in succession.new.members)
    return (
        (migrated.properties, constants(migrated), migrated.scope) == (new.properties, constants(new), new.scope)
        and set(migrated.labels) == set(new.labels)
        and (old.label_columns == new.label_columns or not has_label_columns)
        and end_columns(old) == end_columns(new)[:: -1 if is_reversed else 1]
        and new.cardinality == (_REVERSED.get(old.cardinality, old.cardinality) if is_reversed else old.cardinality)
    )


def _as_it_was(declared: Mapping, old: AppliedMapping) -> Iterator[Mapping]:
    """Each way in which the old mapping may have been written."""
    indexes = tuple(Index(range=tuple(names)) for names in old.indexes)
    fields: dict[str, Any] = {"key": old.key, "scope": old.scope, "indexes": indexes}
    if unique := tuple(Unique(properties=tuple(one.properties)) for one in old.definitions if one.type == "unique"):
        fields["unique"] = unique
    if old.ends:
        start, end = (End(label=label, key=key) for label, key in old.ends)
        fields |= {"start": start, "end": end, "cardinality": old.cardinality}
    fixed = [ExtraLabel(name=name) for name in old.labels]
    from_columns = [ExtraLabel(column=column) for column in old.label_columns]
    labels = [{}] if old.ends else [{"labels": (*fixed, *from_columns)}, {"labels": (*from_columns, *fixed)}]
    for properties, more in product([old.properties, old.key | old.properties, None], labels):
        yield declared.model_copy(update=fields | more | {"properties": properties})
