"""A relationship type that a column gives: one of a list of types, or any type of an open set."""

from typing import Annotated, Any, Self

from pydantic import model_validator

from graph_etl.model.parts import GraphName, Name, Part, Values, listed, shorthand


def _by_type(given: Any) -> Any:
    if isinstance(given, dict):
        return given
    if not all(isinstance(name, str) for name in listed(given)):
        raise ValueError("give [TYPE, ...], or {TYPE: value, ...}.")
    return {name: name for name in listed(given)}


class TypeColumn(Part):
    """The column that holds each row's relationship type."""

    column: Name
    """The column whose values are types."""
    values: Annotated[dict[GraphName, Values], shorthand(_by_type, str | list[str] | dict[str, str | list[str]])] = {}
    """The only types, as a list or as {TYPE: value}. Each is then an asset of its own."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("give {column: name}. For one fixed type, leave `type` out: the entry's name is the type.")
        return given

    @model_validator(mode="after")
    def _lists_values(self) -> Self:
        if self.given("values") and not self.values:
            raise ValueError("`values` is empty. List the types, or leave it out to take any.")
        for name, values in self.values.items():
            if not values or any(not value or value != value.strip() for value in values):
                raise ValueError(f"the value of {name!r} is empty, or has a space at either end.")
        return self

    def only(self, name: str) -> OneType:
        """The same column as one type's asset reads it. The type's name is left out, so a rename keeps cursors."""
        taken = self.values.get(name, (name,))
        others = tuple(value for values in self.values.values() for value in values if value not in taken)
        values = {"": taken} if self.values else {}
        return OneType.model_construct(None, column=self.column, values=values, taken=taken, others=others)


class OneType(TypeColumn):
    """One type of a column: the values that are `taken` for that type, and those listed for `others`."""

    taken: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
