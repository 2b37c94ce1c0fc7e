"""A model against the columns that its sources have."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.model.faults import Fault, ModelError
from graph_etl.model.lineage import select
from graph_etl.model.model import Model
from graph_etl.model.parse import parse_model
from graph_etl.sources.headers import missing_columns
from graph_etl.sources.python.user_code import UserFunction
from graph_etl.sources.reader import NothingThere, Request, open_reader


def _check_sources(model: Model, names: Iterable[str]) -> tuple[list[Fault], list[Fault]]:
    """The columns that the model names in vain, and the sources that cannot be read now."""
    faults, unreadable = [], []
    for name in names:
        request = Request(model, name)
        try:
            header = _header(request)
            if request.source.transform:  # The model names the columns that come out of it.
                header = None
                UserFunction(request, "transform", request.source.transform.call)
            faults += [] if header is None else missing_columns(request, header)
        except ModelError as error:
            faults += error.faults
        except GraphEtlError as error:
            unreadable.append(Fault(request.place, str(error)))
    return faults, unreadable


def validate_model(path: Path, data: Path | None = None, loading: Sequence[str] | None = None) -> Model:
    """The model in a file, or all that is wrong with it and with its sources' headers at once.

    `loading` is a run's selection. Then only its sources count, and one that cannot be read now is no fault of the
    model: it fails only the assets that use it.
    """
    model, faults = parse_model(path, data)
    names: Iterable[str] = model.sources
    if loading is not None and not faults:
        names = dict.fromkeys(name for entry in select(model, loading) for name in entry.sources)
    missing, unreadable = _check_sources(model, names)
    unreadable = unreadable if loading is None else []
    if faults or missing:
        raise ModelError(model.locator, faults + missing + unreadable)
    if unreadable:
        raise GraphEtlError("\n".join(map(model.locator.describe, unreadable)))
    return model


def _header(request: Request) -> list[str] | None:
    """For a source with a path per partition, that of the first partition that is there."""
    partition = request.source.partition
    *earlier, last = partition.keys() if partition and request.source.is_split else [None]
    for key in earlier:
        with suppress(NothingThere):
            return open_reader(replace(request, partition=key)).header()
    return open_reader(replace(request, partition=last)).header()
