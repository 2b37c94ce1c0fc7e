"""Rules that keep an output from replacing rows that are not its own."""

from collections.abc import Iterator
from itertools import combinations

from graph_etl.model.faults import Fault
from graph_etl.model.model import Model
from graph_etl.model.output_files import NeededFiles, file_location, real_location
from graph_etl.model.outputs import Output
from graph_etl.model.slices import PLACEHOLDER


def output_faults(model: Model) -> Iterator[Fault]:
    """What would let an output destroy another's rows, another partition's, or a source's."""
    outputs = model.file.outputs
    for name, output in outputs.items():
        for cause in (_partition_fault(model, output), _source_fault(model, output)):
            if cause:
                yield Fault(("outputs", name, output.target), cause)
    for (other, first), (name, second) in combinations(outputs.items(), 2):
        if _written(model, first) & _written(model, second) and (cause := clash(other, first, second)):
            yield Fault(("outputs", name, second.target), cause)


def clash(name: str, named: Output, output: Output) -> str | None:
    """Why an output cannot share its table or file with the named one, if it cannot."""
    fix = _way_to_share(named, output)
    return fix and f"this and {name} would replace the same rows. {fix}"


def read_fault(source: str) -> str:
    """The cause to give where an output would replace a table that a source reads."""
    return _replacing(f"rows that the source {source} reads")


def file_fault(needed: NeededFiles, location: str) -> str | None:
    """Why no output may write a file, if none may."""
    use = needed.use_of(location)
    return use and _replacing(use)


def _replacing(what: str) -> str:
    return f"this would replace {what}. Write somewhere else."


def _way_to_share(first: Output, second: Output) -> str | None:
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
    if not output.to_table:
        needed = NeededFiles(model)
        return next(filter(None, (file_fault(needed, each) for each in _files(model, output))), None)
    for name, source in () if output.upserts else model.sources.items():
        if source.table and _table(model, source.table) == _table(model, output.to_table):
            return read_fault(name)
    return None


def _written(model: Model, output: Output) -> set[str]:
    return {_table(model, output.to_table)} if output.to_table else set(map(real_location, _files(model, output)))


def _table(model: Model, location: str) -> str:
    """The same text for one table of one URL. A run asks the database about other spellings."""
    name, _, table = location.partition(".")
    database = model.file.databases.get(name)
    return f"{(database.url or database.url_env) if database else name} {table.casefold()}"


def _files(model: Model, output: Output) -> list[str]:
    """Of partitions in time, the first stands for all. A run checks each file that it writes."""
    source = model.sources.get(output.source)
    partition = source.partition if source else None
    keys = (partition.values or partition.keys()[:1]) if partition else [""]
    return [file_location(model, output, key) for key in keys]
