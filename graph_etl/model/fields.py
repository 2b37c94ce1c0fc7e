"""Fields: properties with the columns or constants that give their values."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import ValidationError

from graph_etl.model.columns import ItemType
from graph_etl.model.parts import GraphName, Name, Part, listed, shorthand


class Constant(Part):
    """A value that is the same in every row."""

    constant: str
    type: Literal[ItemType, "point"] = "string"
    """A constant is text unless it has a type."""

    @property
    def column(self) -> str:
        """The name under which the constant is one more column of its source. Load state keeps this name.

        >>> print(Constant(constant="3", type="integer").column)
        {"constant": "3", "type": "integer"}
        """
        return json.dumps(self.model_dump(exclude_defaults=True), ensure_ascii=False)


def constant_of(column: str) -> Constant | None:
    """The constant that a column's name stands for, if any."""
    if column.startswith('{"constant": '):
        with suppress(ValidationError):
            return Constant.model_validate_json(column)
    return None


def without_constants(fields: dict[str, str]) -> dict[str, str]:
    """The fields that take their values from the source's rows."""
    return {name: column for name, column in fields.items() if not constant_of(column)}


def _column(given: Any) -> str:
    if isinstance(given, str):
        return given
    if not isinstance(given, dict) or "constant" not in given:
        raise ValueError("a field is a column, {property: column} or {property: {constant: value}}.")
    try:
        return Constant.model_validate(given).column
    except ValidationError:
        raise ValueError(
            "give {constant: value} with one value, and at most a `type`: "
            "string, integer, float, boolean, date, time, datetime, duration or point."
        ) from None


def _fields(given: Any) -> dict[str, str]:
    fields: dict[str, str] = {}
    for item in listed(given):
        for name, column in (item if isinstance(item, dict) else {str(item): item}).items():
            if name in fields:
                raise ValueError(f"the property {name!r} is given twice.")
            fields[name] = _column(column)
    return fields


FieldsInput = str | dict[str, str | Constant] | list[str | dict[str, str | Constant]]
Fields = Annotated[dict[GraphName, Name], shorthand(_fields, FieldsInput)]
