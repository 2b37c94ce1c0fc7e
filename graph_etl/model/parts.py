"""The base class and the field types that the parts of a model share."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

MAX_SECONDS = 1_000_000  # The longest timeout. Sockets refuse far larger ones.


class Part(BaseModel):
    """A frozen part of the model, which refuses unknown keys."""

    main_key: ClassVar[str] = ""  # The key whose value may stand alone for the whole part.

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, given: Any) -> Any:
        """Drop known keys that have no value, and take a lone string as the value of `main_key`."""
        if isinstance(given, dict):
            known = {field.alias or name for name, field in cls.model_fields.items()}
            return {key: value for key, value in given.items() if value is not None or key not in known}
        return {cls.main_key: given} if isinstance(given, str) and cls.main_key else given

    def given(self, *keys: str) -> list[str]:
        """The keys among `keys` that the model sets explicitly."""
        return [key for key in keys if key in self.model_fields_set]


def _name(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("a name may not be empty or hold a NUL character.")
    return text


def _graph_name(text: str) -> str:
    if text.startswith("_GraphEtl"):
        raise ValueError("names that start with _GraphEtl are graph-etl's own. Choose another.")
    return text


def listed(given: Any) -> Any:
    """Wrap a single item in a list, since one item may stand alone wherever a list is allowed."""
    return given if isinstance(given, list | tuple) else [given]


def shorthand(expand: Callable[[Any], Any], accepted: Any) -> BeforeValidator:
    """Expand short forms before validation, and tell the JSON Schema about them."""
    return BeforeValidator(expand, json_schema_input_type=accepted)


def _amount(text: str) -> str:
    try:
        fits = (
            0 <= float(text[:-1]) <= 100 if text.endswith("%") else 0 <= float(text) < (1e30 if text.isdecimal() else 1)
        )
    except ValueError:
        fits = False
    if not fits:
        raise ValueError("give a count such as 100, or a share such as 5%.")
    return text


def allowed(amount: str, total: int) -> int:
    """How many of `total` a count or a share permits.

    >>> allowed("5%", 200), allowed("0.05", 200), allowed("7", 200)
    (10, 10, 7)
    """
    if amount.isdecimal():
        return int(amount)
    return int(float(amount[:-1]) * total / 100 if amount.endswith("%") else float(amount) * total)


Name = Annotated[str, AfterValidator(_name)]
GraphName = Annotated[Name, AfterValidator(_graph_name)]
Amount = Annotated[str, AfterValidator(_amount)]
Names = Annotated[tuple[Name, ...], shorthand(listed, str | list[str])]
Values = Annotated[tuple[str, ...], shorthand(listed, Any)]
