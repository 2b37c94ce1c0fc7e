"""The key, properties and extra labels that some mappings give to the same entities."""

from dataclasses import dataclass, replace

from graph_etl.graph.entities import Field
from graph_etl.model.fields import without_constants
from graph_etl.model.outputs import OutputMapping
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.outcome import Property
from graph_etl.values.types import FLOAT, FLOAT_LIST, INTEGER, STRING, ValueType


@dataclass(frozen=True)
class EntityFields:
    """Keys are staged as the columns `k0`, `k1`..., and the other fields as `v0`, `v1`...

    `givers` has, for the column of each field in `values`, the inputs whose mappings give that field.
    """

    inputs: list[MappingInput]
    key: list[Field]
    values: list[Field]
    givers: dict[str, list[MappingInput]]
    owned_types: frozenset[str] | None = None  # Of an open set: the types in which it may delete without a `scope`.

    @classmethod
    def of(cls, inputs: list[MappingInput], key_kinds: list[ValueType] | None = None) -> EntityFields:
        """Each field has the type that its first mapping gives it, unless `key_kinds` are settled already."""
        own = [input for input in inputs if not input.is_borrowed]
        names = list(own[0].mapping.key)
        key_kinds = key_kinds or [_kinds({input: input.mapping.key[name] for input in own})[0] for name in names]
        key = [Field(f"k{number}", *pair) for number, pair in enumerate(zip(names, key_kinds, strict=True))]
        columns: dict[str, dict[MappingInput, str | None]] = {}
        for input in inputs:
            for name, column in (input.fields | dict.fromkeys(input.constants)).items():
                columns.setdefault(name, {})[input] = column
        values = []
        for number, (name, given) in enumerate(columns.items()):
            kinds = _kinds({input: column for input, column in given.items() if column})
            values.append(Field(f"v{number}", name, FLOAT if set(kinds) == {INTEGER, FLOAT} else kinds[0]))
        return cls(inputs, key, values, {value.column: list(columns[value.name]) for value in values})

    @property
    def own_inputs(self) -> list[MappingInput]:
        """The inputs of the asset's own mappings."""
        return [input for input in self.inputs if not input.is_borrowed]

    def with_value(
        self, name: str, kind: ValueType, givers: list[MappingInput], *, is_label: bool = False
    ) -> EntityFields:
        """The same fields and one more, which only some mappings give."""
        value = Field(f"v{len(self.values)}", name, kind, is_label)
        return replace(self, values=[*self.values, value], givers=self.givers | {value.column: givers})

    def named(self, name: str | None) -> Field | None:
        """The field of a property."""
        return next((field for field in self.key + self.values if field.name == name and not field.is_label), None)

    def only_some_give(self, value: Field) -> bool:
        """Whether some of the mappings lack a field, so that an entity which only those have keeps its value."""
        return len(self.givers[value.column]) < len(self.inputs)

    def properties(self) -> list[Property]:
        """The stored properties with their source columns, as users are shown them."""
        given = [(input.source.name, without_constants(input.mapping.key | input.fields)) for input in self.own_inputs]
        return [
            Property(
                field.name,
                field.kind,
                field in self.key,
                tuple((source, columns[field.name]) for source, columns in given if field.name in columns),
            )
            for field in self.key + self.values
            if not field.is_label
        ]


def column_names(fields: list[Field]) -> list[str]:
    """The staged columns of some fields."""
    return [field.column for field in fields]


def _kinds(columns: dict[MappingInput, str]) -> list[ValueType]:
    """A column without values may have no type of its own, so it only counts if all are empty."""
    filled = {input: column for input, column in columns.items() if column in input.source.filled}
    kinds = [(input, input.kind(column)) for input, column in (filled or columns).items()]
    # Tables and files have no type for a vector.
    return [
        FLOAT_LIST if kind.dimensions and isinstance(input.mapping, OutputMapping) else kind for input, kind in kinds
    ] or [STRING]
