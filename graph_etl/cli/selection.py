"""What `load` and `plan` are asked to do, checked before anything is written."""

from collections.abc import Sequence
from pathlib import Path

from graph_etl.load.window import Window
from graph_etl.model.faults import ModelError
from graph_etl.model.lineage import select
from graph_etl.model.model import Entry, Model
from graph_etl.model.parse import parse_model
from graph_etl.sources.validate import check_sources


def checked_selection(
    path: Path, data: Path | None, names: Sequence[str], partition: str | None, *, full: bool
) -> tuple[Model, list[Entry], Window]:
    """A source that cannot be read now is no fault of the model: it fails only the assets that use it."""
    model, faults = parse_model(path, data)
    entries = [] if faults else select(model, names)
    sources = list(model.sources) if faults else list(dict.fromkeys(name for each in entries for name in each.sources))
    if faults := faults + check_sources(model, sources)[0]:
        raise ModelError(model.locator, faults)
    return model, entries, Window.chosen(model, partition, full=full)
