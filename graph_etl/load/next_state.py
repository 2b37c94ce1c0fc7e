"""The load state that one asset saves: its claims before the data, and its watermarks after."""

from dataclasses import dataclass

from graph_etl.graph.state_format import AppliedMapping, AssetState, LoadState
from graph_etl.load.context import LoadContext
from graph_etl.load.difference import Difference
from graph_etl.load.memory import OWN_LOSSES
from graph_etl.model.mappings import NodeMapping, RelationshipMapping
from graph_etl.staging.cursors import next_watermarks
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.reading import next_spellings


@dataclass(frozen=True)
class NextState:
    """`claimed` is saved before the data, and `own` becomes the asset's part of it afterwards."""

    claimed: LoadState
    own: AssetState
    new_columns: list[str]


def next_state(
    context: LoadContext, differences: list[Difference], column_labels: list[str], detached_types: list[str]
) -> NextState:
    """What to save around these differences. A crash between the two leaves claims without data, which is safe."""
    state, inputs = context.memory.own, context.own_inputs
    headers = {input.source.name: input.source.header for input in inputs if input.source.filled}
    fields = {input: difference.fields for difference in differences for input in difference.fields.own_inputs}
    claims = state.updated(
        applied=[_applied(input, fields[input], state.applied) for input in inputs if context.model.is_file],
        partitions=sorted({*state.partitions, *(key for input in inputs for key in input.partitions)}),
        labels=column_labels,
        columns=state.columns | {name: sorted({*state.columns.get(name, ()), *new}) for name, new in headers.items()},
    )
    deletes = any(difference.sizes["deleted"] for difference in differences)
    return NextState(
        context.memory.claimed(claims, [OWN_LOSSES, *detached_types] if deletes else []),
        claims.updated(marks=next_watermarks(context, state), spellings=next_spellings(context)),
        [
            f"{name}.{column}"
            for name, new in headers.items()
            for column in new
            if column not in state.columns.get(name, new)
        ],
    )


def _applied(input: MappingInput, fields: EntityFields, earlier: list[AppliedMapping]) -> AppliedMapping:
    """A mapping as it is about to be loaded. It keeps the properties and types that a slice does not show."""
    mapping, columns = input.mapping, input.mapping.key | input.fields
    extras = mapping.labels if isinstance(mapping, NodeMapping) else ()
    ends = (mapping.start, mapping.end) if isinstance(mapping, RelationshipMapping) else ()
    applied = AppliedMapping(
        source=input.source.name,
        key=mapping.key,
        labels=[label.name for label in extras if label.name],
        label_columns=[label.column for label in extras if label.column],
        ends=[(end.label, end.key) for end in ends],
        cardinality=getattr(mapping, "cardinality", None),
        where={
            name: test.model_dump(mode="json", by_alias=True, exclude_none=True) for name, test in mapping.where.items()
        },
        explode=mapping.explode,
        scope=mapping.scope,
        indexes=[list(index) for index in mapping.indexes],
        constraints=[list(mapping.key)] if isinstance(mapping, NodeMapping) else [],
    )
    old = next(
        (old for old in earlier if old.updated(properties={}, types={}).model_dump() == applied.model_dump()), applied
    )
    stored = (field for field in fields.key + fields.values if not field.is_label)
    types = {field.name: str(field.kind) for field in stored if columns.get(field.name) in input.source.filled}
    return applied.updated(properties=old.properties | input.fields, types=old.types | types)
