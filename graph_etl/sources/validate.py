"""Checks a model against the columns that its sources have."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.model.faults import Fault, ModelError
from graph_etl.model.lineage import select
from graph_etl.model.model import Model
from graph_etl.model.parse import parse_model
from graph_etl.sources.column import century_faults
from graph_etl.sources.headers import missing_columns
from graph_etl.sources.python.user_code import UserFunction
from graph_etl.sources.reader import Request, SourceNotFound, open_reader


def validate_model(path: Path, data: Path | None = None, loading: Sequence[str] | None = None) -> Model:
    """Load a model, or raise with all the faults of the model and of its sources' headers at once.

    `loading` is a run's selection. Then only its sources count, and one that cannot be read now is no fault of the
    model: it fails only the assets that use it.
    """
    model, faults = parse_model(path, data)
    names: Iterable[str] = model.sources
    if loading is not None and not faults:
        names = dict.fromkeys(name for entry in select(model, loading) for name in entry.sources)
    unreadable = []
    for request in (Request.of(model, name) for name in names):
        faults += century_faults(request)
        try:
            header = source_header(request)
            if request.source.transform:  # The model names the columns that the transform returns.
                UserFunction(request, "transform", request.source.transform.call)
            elif header is not None:
                faults += missing_columns(request, header)
        except ModelError as error:
            faults += error.faults
        except GraphEtlError as error:
            unreadable += [Fault(request.place, str(error))] if loading is None else []
    if faults:
        raise ModelError(model.locator, faults + unreadable)
    if unreadable:
        raise GraphEtlError("\n".join(map(model.locator.describe, unreadable)))
    return model


def source_header(request: Request) -> list[str] | None:
    """A source's header. Where each partition has a path, the header of the first partition that has a file."""
    partition = request.source.partition
    *earlier, last = partition.keys() if partition and request.source.is_split else [None]
    for key in earlier:
        with suppress(SourceNotFound):
            return open_reader(replace(request, partition=key)).header()
    return open_reader(replace(request, partition=last)).header()
