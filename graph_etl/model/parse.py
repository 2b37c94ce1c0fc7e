"""Parses a file, or dicts, into a checked model, and reports all of its faults at once."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from graph_etl.errors import nearest
from graph_etl.model.consistency import inconsistencies
from graph_etl.model.data_url import data_place, moved_to
from graph_etl.model.document import read_document
from graph_etl.model.faults import Fault, Locator, ModelError, Place
from graph_etl.model.index_rules import index_faults
from graph_etl.model.links import Linker
from graph_etl.model.model import Model, ModelFile
from graph_etl.model.output_rules import output_faults
from graph_etl.model.parts import Part

_NO_VALUE_HINT = "It has no value: a list needs [brackets], and a colon a space after it. "
_EXPECTED = {
    "dict_type": "keys with values",
    "model_type": "keys with values",
    "string_type": "one value",
    "tuple_type": "a list",
    "bool_parsing": "true or false",
    "int_parsing": "a whole number",
}


def load_model(path: str | Path, data: str | Path | None = None) -> Model:
    """The model in a file. `data` is another folder, or a URL, for its relative paths."""
    return _raise_if_faulty(*parse_model(path, data))


def model_from(content: dict[str, Any], origin: str) -> Model:
    """The model that dicts describe. `origin` stands for the file's name in errors."""
    return _raise_if_faulty(*_build(content, Locator(origin), Path.cwd(), Path.cwd()))


def parse_model(path: str | Path, data: str | Path | None = None) -> tuple[Model, list[Fault]]:
    """The valid parts of the model in a file, and the faults of the rest."""
    content, locator, repeated = read_document(Path(path))
    if not isinstance(content, dict):
        raise ModelError(locator, [Fault((), "a model has `sources` or `databases`, and `nodes`.")])
    folder = Path(path).resolve().parent
    model, faults = _build(content, locator, data_place(data) if data else folder, folder)
    return model, repeated + faults


def _raise_if_faulty(model: Model, faults: list[Fault]) -> Model:
    if faults:
        raise ModelError(model.locator, faults)
    return model


def _build(content: dict[str, Any], locator: Locator, data: Path | str, code: Path) -> tuple[Model, list[Fault]]:
    faults: list[Fault] = []
    try:
        file = ModelFile.model_validate(content)
    except ValidationError as error:
        faults = [_fault(detail, content) for detail in error.errors()]
        file = ModelFile.model_validate(_without_faulty(content, error.errors()))
    folder, url = (data, None) if isinstance(data, Path) else (code, data)
    file = moved_to(url, file) if url else file
    linker = Linker(file, content)
    entries, outputs = tuple(linker.entries), tuple(linker.outputs)
    model = Model(file, linker.sources, entries, locator, folder, code, outputs, tuple(linker.remnants), url)
    return model, [*faults, *linker.faults, *inconsistencies(model), *output_faults(model), *index_faults(model)]


def _without_faulty(content: dict[str, Any], errors: list[ErrorDetails]) -> dict[str, Any]:
    """The content without its faulty entries, so that the others can still be checked against each other."""
    valid = {section: copy.copy(entries) for section, entries in content.items()}
    for section, *rest in (error["loc"] for error in errors):
        entries = valid.get(str(section))
        if rest and isinstance(entries, dict) and section != "export":
            entries.pop(rest[0], None)
        else:
            valid.pop(str(section), None)
    return valid


def _fault(error: ErrorDetails, content: Any) -> Fault:
    place, kind = _as_written(error["loc"], content), error["type"]
    if kind == "extra_forbidden":
        hint = _NO_VALUE_HINT if error["input"] is None else ""
        return Fault(place, f"unknown key. {hint}{nearest(str(error['loc'][-1]), _sibling_keys(error['loc']))}")
    if kind == "missing":
        return Fault(place, f"give `{error['loc'][-1]}`.")
    if kind == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return Fault(place, f"{error['input']!r} is not known here. {nearest(str(error['input']), choices)}")
    if kind in _EXPECTED:
        return Fault(place, f"expected {_EXPECTED[kind]}.")
    return Fault(place, error["msg"].removeprefix("Value error, "))


def _as_written(location: Place, content: Any) -> Place:
    """A place as the user wrote it, without the levels that short forms leave out."""
    place: list[str | int] = []
    for key in location:
        if (isinstance(content, dict) and key in content) or (isinstance(content, list) and isinstance(key, int)):
            place.append(key)
            content = content[key]  # type: ignore[index]
    return tuple(place)


def _sibling_keys(location: Place) -> list[str]:
    part: type[Part] = ModelFile
    named = False  # Whether the next key is a user's name, not a key of `part`.
    for key in location[:-1]:
        fields = {field.alias or name: field for name, field in part.model_fields.items()}
        if isinstance(key, str) and not named:
            annotation = fields[key].annotation
            part, named = next(_parts_in(annotation)), getattr(annotation, "__origin__", None) is dict
        elif isinstance(key, str):
            named = False
    return [field.alias or name for name, field in part.model_fields.items()]


def _parts_in(annotation: Any) -> Iterator[type[Part]]:
    if isinstance(annotation, type) and issubclass(annotation, Part):
        yield annotation
    for argument in get_args(annotation):
        yield from _parts_in(argument)
