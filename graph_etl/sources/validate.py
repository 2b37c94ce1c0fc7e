"""Checks a model against the columns that its sources have."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.model.faults import Fault, ModelError
from graph_etl.model.lineage import select
from graph_etl.model.model import Model
from graph_etl.model.parse import parse_model
from graph_etl.sources.column import century_faults
from graph_etl.sources.constants import constant_faults
from graph_etl.sources.headers import columns_holding, match_columns, missing_columns, normalize_header
from graph_etl.sources.nested.paths import PathReader
from graph_etl.sources.python.user_code import UserFunction
from graph_etl.sources.reader import Reader, Request, Rows, SourceNotFound, numbered, open_reader


def validate_model(path: Path, data: Path | str | None = None, loading: Sequence[str] | None = None) -> Model:
    """Load a model, or raise with all the faults of the model and of its sources' headers at once.

    `loading` is a run's selection. Then only its sources count, and one that cannot be read now is no fault of the
    model: it fails only the assets that use it.
    """
    model, faults = parse_model(path, data)
    names: Iterable[str] = model.sources
    if loading is not None and not faults:
        names = model.with_upstream(name for entry in select(model, loading) for name in entry.sources)
    unreadable = []
    for request in (Request.of(model, name) for name in names):
        faults += century_faults(request) + constant_faults(request)
        try:
            header = source_header(request)
            if request.source.transform:  # The model names the columns that the transform returns.
                UserFunction(request, "transform", request.source.transform.call)
            elif header is not None:
                faults += missing_columns(request, header)
                faults += _path_faults(request, header)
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
    return _ask_first_file(request, lambda reader: reader.header())


def _path_faults(request: Request, header: list[str]) -> list[Fault]:
    """Check paths as a load does, against the types of a file's first batch. No query is run."""
    if columns_holding(header, request.columns) == match_columns(header, request.columns):
        return []
    paths = PathReader(request, has_header=True)

    def first_batch(reader: Reader) -> Rows:
        with closing(reader.read()) as batches:
            return next(batches)

    untyped = Rows(request.name, pa.table({name: pa.nulls(0) for name in header}), numbered(1, 0))
    rows = untyped if request.source.database_name or request.source.sql else _ask_first_file(request, first_batch)
    paths.with_paths(normalize_header(rows, request.columns))
    return paths.faults(is_whole=False)


def _ask_first_file[T](request: Request, ask: Callable[[Reader], T]) -> T:
    partition = request.source.partition
    *earlier, last = partition.keys() if partition and request.source.is_split else [None]
    for key in earlier:
        with suppress(SourceNotFound):
            return ask(open_reader(replace(request, partition=key)))
    return ask(open_reader(replace(request, partition=last)))
