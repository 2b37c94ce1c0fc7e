"""The applied model: mappings in the form that load state keeps, and what earlier ones left behind."""

from collections.abc import Iterable
from typing import Any

from graph_etl.graph.names import is_ours
from graph_etl.graph.state_format import AppliedIndex, AppliedMapping, Footprint
from graph_etl.model.mappings import Mapping, NodeMapping, RelationshipMapping
from graph_etl.model.type_column import OneType


def as_applied(mapping: Mapping, columns: Iterable[str]) -> AppliedMapping:
    """A mapping as load state keeps it, without types. `columns` are those that `properties: all` stands for."""
    ends = (mapping.start, mapping.end) if isinstance(mapping, RelationshipMapping) else ()
    return AppliedMapping(
        source=str(mapping.source),
        key=mapping.key,
        properties={name: column for name, column in mapping.fields(columns).items() if not is_ours(name)},
        labels=mapping.fixed_labels,
        label_columns=mapping.label_columns,
        ends=[(end.label, end.key) for end in ends],
        cardinality=getattr(mapping, "cardinality", None),
        where=_conditions(mapping),
        explode=mapping.model_dump(include={"explode"}).get("explode"),
        scope=mapping.scope,
        indexes=[list(index.range) for index in mapping.indexes if index.range],
        constraints=[list(mapping.key)] if isinstance(mapping, NodeMapping) else [],
        definitions=[
            AppliedIndex(type=index.type, properties=list(index.properties), name=index.name or "", config=index.config)
            for index in mapping.all_indexes
            if index.name or index.type != "range"
        ],
        renamed_from=mapping.renamed_from,
    )


def _conditions(mapping: Mapping) -> dict[str, Any]:
    """One type of a column is recorded as the `where` that takes the same rows."""
    where = {
        name: test.model_dump(mode="json", by_alias=True, exclude_none=True) for name, test in mapping.where.items()
    }
    one = mapping.type_column
    return where | {one.column: {"in": list(one.taken)}} if isinstance(one, OneType) else where


def end_labels(mapping: AppliedMapping) -> list[str]:
    """The labels at a relationship's start and end. A node mapping has none."""
    return [label for label, _ in mapping.ends]


def constants(mapping: AppliedMapping) -> dict[str, str]:
    """The values of `scope` that the mapping itself writes. Only those tell its entities from other writers'."""
    return {name: text for name, text in mapping.scope.items() if name not in mapping.key | mapping.properties}


def indexed(mappings: Iterable[AppliedMapping]) -> list[Footprint]:
    """The footprint of each index and constraint that some mappings ask for."""
    return [
        one
        for mapping in mappings
        for one in (*mapping.constraints, *mapping.indexes, *(index.footprint for index in mapping.definitions))
    ]


def retire(earlier: list[AppliedMapping], applied: list[AppliedMapping]) -> list[AppliedMapping]:
    """Those of an asset's earlier mappings that gave anything which the applied ones do not, cut down to that."""
    retired: list[AppliedMapping] = []
    for old in earlier:
        heirs = [new for new in applied if end_labels(new) == end_labels(old)]
        given = {name for new in heirs for name in new.key | new.properties | new.scope}
        left = old.updated(
            properties={name: column for name, column in old.properties.items() if name not in given},
            types={},
            labels=[name for name in old.labels if not any(name in new.labels for new in heirs)],
            indexes=[names for names in old.indexes if not any(names in new.indexes for new in applied)],
            constraints=[names for names in old.constraints if not any(names in new.constraints for new in heirs)],
            definitions=[one for one in old.definitions if not any(one in new.definitions for new in applied)],
        )
        has_left = left.properties or left.labels or indexed([left]) or constants(old).keys() - given
        if (has_left or not heirs) and left.model_dump() not in [other.model_dump() for other in retired]:
            retired.append(left)
    return retired
