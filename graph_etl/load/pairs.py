"""A type's mappings by the pair of labels that they join, and the groups of pairs that one to-one limit spans."""

from dataclasses import dataclass, replace

from graph_etl.graph.entities import Field, Relationships
from graph_etl.load.context import LoadContext
from graph_etl.load.ends import ENDS, Side, end_of, side_of
from graph_etl.model.mappings import RelationshipMapping
from graph_etl.model.sharing import only_adds_values, same_entities, sharing_mappings
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.mapping_input import MappingInput


@dataclass(frozen=True, eq=False)
class Pair:
    """The mappings of a type between two labels."""

    relationships: Relationships
    fields: EntityFields
    sides: dict[str, Side]
    single: str  # The sides, `a` and `b`, whose nodes have at most one neighbour.
    is_implied: bool  # Whether only a table's primary key says so, and no `cardinality`.

    @property
    def end_fields(self) -> list[Field]:
        """The keys of both ends."""
        return [part for side in self.sides.values() for part in side.key]


def grouped_pairs(context: LoadContext) -> list[list[Pair]]:
    """An entry's pairs. Those of one source that give the same nodes one neighbour form a group; others stand alone."""
    inputs: dict[tuple[str, str], list[MappingInput]] = {}
    for input in context.inputs:
        inputs.setdefault((end_of(input, "a").label, end_of(input, "b").label), []).append(input)
    groups: list[list[Pair]] = []
    for pair in (_pair(context, labels, same) for labels, same in inputs.items()):
        joined = [group for group in groups if any(_share_a_limit(pair, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(other for group in joined for other in group), pair])
    return groups


def picked_by(group: list[Pair]) -> list[Field]:
    """The fields by which a slice picks: those of a relationship, or of the node that has one neighbour.

    One changed row of a declared one-to-one can free a node for another row, and so on, so that picks everything.
    """
    pair = group[0]
    if pair.single == "ab" and (len(group) > 1 or not pair.is_implied):
        return []
    return pair.sides[pair.single[0]].key if pair.single else pair.end_fields + pair.fields.key


def column_of(input: MappingInput, field: Field) -> str:
    """The source's column that a field of an end or of the key comes from."""
    side = field.column[0]  # The columns of ends are `a0`, `b0`..., and those of the key `k0`...
    return (end_of(input, side).key if side in ENDS else input.mapping.key)[field.name]


def _pair(context: LoadContext, labels: tuple[str, str], inputs: list[MappingInput]) -> Pair:
    whole, owned = context.recalled.entities, frozenset(context.open_set.owned) if context.open_set else None
    assert isinstance(whole, Relationships)
    fields = replace(EntityFields.of(inputs), owned_types=owned)
    input, mapping = fields.own_inputs[0], fields.own_inputs[0].mapping
    assert isinstance(mapping, RelationshipMapping)
    single = (
        "".join("ab"[end] for end in mapping.single_ends) if mapping.cardinality else _implied_sides(context, input)
    )
    return Pair(
        whole.between(*labels),
        fields,
        {name: side_of(context, input, name) for name in "ab"},
        "" if only_adds_values(context.model, context.entry, mapping) else single,
        not mapping.cardinality,
    )


def _implied_sides(context: LoadContext, input: MappingInput) -> str:
    """The sides whose columns hold a table's primary key, unless another mapping joins the same labels."""
    is_alone = (
        sum(same_entities(mapping, input.mapping) for mapping in sharing_mappings(context.model, context.entry)) == 1
    )
    if not is_alone or input.mapping.explode or not input.source.primary_key:
        return ""
    return "".join(side for side in "ab" if input.source.primary_key <= set(end_of(input, side).key.values()))


def _share_a_limit(first: Pair, second: Pair) -> bool:
    ours, theirs = ({input.mapping.source for input in pair.fields.own_inputs} for pair in (first, second))
    is_alike = (first.single, first.is_implied) == (second.single, second.is_implied) and not ours.isdisjoint(theirs)
    return is_alike and any(first.sides[side].label == second.sides[side].label for side in first.single)
