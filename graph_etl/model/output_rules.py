"""Rules that keep an output from replacing rows that are not its own."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import combinations
from os.path import normpath

from graph_etl.model.faults import Fault
from graph_etl.model.model import Model
from graph_etl.model.outputs import Output
from graph_etl.model.slices import PLACEHOLDER
from graph_etl.model.sources import FILE_KINDS


def output_faults(model: Model) -> Iterator[Fault]:
    """What would let an output destroy another's rows, another partition's, or a source's."""
    outputs = model.file.outputs
    for name, output in outputs.items():
        for cause in (_partition_fault(model, output), _source_fault(model, output)):
            if cause:
                yield Fault(("outputs", name, output.target), cause)
    for (other, first), (name, second) in combinations(outputs.items(), 2):
        if _written(model, first) == _written(model, second) and (fix := _clash(first, second)):
            yield Fault(("outputs", name, second.target), f"this and {other} would replace the same rows. {fix}")


def _clash(first: Output, second: Output) -> str | None:
    if not first.to_table:
        return "Give each a file of its own."
    if first.key and second.key:
        is_same = {*first.key, *first.scope} == {*second.key, *second.scope}
        return None if is_same else "Give both the same columns under `key` and `scope`."
    if any(second.scope.get(column, value).casefold() != value.casefold() for column, value in first.scope.items()):
        return None
    return "Give both a `key`, or a `scope` with different values, such as `scope: {origin: erp}`."


def _partition_fault(model: Model, output: Output) -> str | None:
    if output.source not in model.sources:
        return None
    partition = model.sources[output.source].partition
    if not output.to_table:
        if partition and PLACEHOLDER not in output.location:
            return f"{output.source} has partitions, and each needs a file of its own. Put {PLACEHOLDER} in the path."
        if PLACEHOLDER in output.location and not partition:
            return f"{PLACEHOLDER} in a path needs `partition` on the source {output.source}."
    elif partition and partition.column and not output.key and not output.mapping.stores(partition.column):
        return f"a partition is overwritten, so each row must show its own. Add {partition.column} to `columns`."
    return None


def _source_fault(model: Model, output: Output) -> str | None:
    written = _written(model, output)
    for name, source in () if output.upserts else model.sources.items():
        if output.to_table:
            is_read = source.table and _table(model, source.table) == written
        else:
            pattern = _file(model, source.location).replace(PLACEHOLDER, "*")
            is_read = source.kind in FILE_KINDS and _matches(written, pattern)
        if is_read:
            return f"this would replace rows that the source {name} reads. Write somewhere else."
    return None


def _matches(path: str, pattern: str) -> bool:
    same_depth = "**" in pattern or path.count("/") == pattern.count("/")
    return path == pattern or (same_depth and fnmatchcase(path, pattern))


def _written(model: Model, output: Output) -> str:
    return (_table if output.to_table else _file)(model, output.location)


def _table(model: Model, location: str) -> str:
    """The same text for one table, whatever the model calls its database."""
    name, _, table = location.partition(".")
    database = model.file.databases.get(name)
    return f"{(database.url or database.url_env) if database else name} {table.casefold()}"


def _file(model: Model, location: str) -> str:
    return (location if "://" in location else normpath(model.folder / location)).casefold()
