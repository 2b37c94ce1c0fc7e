"""Writes a new model and the files beside it, and never overwrites a file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from graph_etl.errors import UsageError
from graph_etl.model.json_schema import EDITOR_LINE, SCHEMA_NAME, json_schema


def refuse_taken(paths: Iterable[Path]) -> None:
    """Raise if any of these paths exists."""
    if taken := [str(path) for path in paths if os.path.lexists(path)]:
        raise UsageError(f"{', '.join(taken)} would be overwritten. Choose another place: --out new/graph.yaml")


def save_model(out: Path, model: str, beside: Mapping[str, bytes]) -> list[Path]:
    """Write the model, these files and the JSON Schema, which the models of one folder share."""
    files = {out: (EDITOR_LINE + model).encode()} | {out.parent / name: content for name, content in beside.items()}
    refuse_taken(files)
    if not os.path.lexists(schema := out.parent / SCHEMA_NAME):
        files.setdefault(schema, json_schema().encode())
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with path.open("xb") as file:
                file.write(content)
    except OSError as error:
        raise UsageError(
            f"{error.filename or out} cannot be written: {error.strerror}. Choose another --out."
        ) from None
    return list(files)
