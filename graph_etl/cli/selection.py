"""What `load` and `plan` are asked to do, checked before anything is written."""

from collections.abc import Sequence
from pathlib import Path

from graph_etl.model.lineage import select
from graph_etl.model.model import Entry, Model
from graph_etl.sources.validate import validate_model
from graph_etl.staging.window import Window


def checked_selection(
    path: Path, data: Path | None, names: Sequence[str], partition: str | None, *, full: bool
) -> tuple[Model, list[Entry], Window]:
    """The model, the entries that `names` select, and the partitions."""
    model = validate_model(path, data, names)
    return model, select(model, names), Window.chosen(model, partition, full=full)
