"""Shows each level of a nested file as a flat file, for the guesses that flat files get."""

from collections.abc import Mapping
from dataclasses import replace

from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.shapes import Level
from graph_etl.model.mappings import Mapping as ModelMapping
from graph_etl.model.nesting import Nesting, order_column
from graph_etl.sources.reader import Request, probe
from graph_etl.staging.conditions import unnested
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource


def request_for(found: FoundSource) -> Request:
    """The request for all of a source's columns, and for the paths that were found in them."""
    request = probe(found.name, found.item.content)
    if not found.level:
        return request
    readers = [
        (request.place, ModelMapping.model_construct(explode=level.explode, properties={c: c for c in level.columns}))
        for level in found.level.levels()
    ]
    points = {name: (of.latitude, of.longitude) for name, of in request.source.columns.items() if of.latitude}
    named = [*request.columns, *(column for level in found.level.levels() for column in level.columns)]
    uses = [(request.place, str(part)) for name in named for part in points.get(name, (name,))]
    return replace(request, column_uses=uses, nesting=Nesting.of(request.source, request.place, readers))


def all_items(staged: StagedSource) -> StagedSource:
    """A source with all its lists exploded. Only the values of one list's paths are side by side."""
    rows = staged.rows
    for depth in range(max(map(len, staged.lists.values()), default=0)):
        rows = unnested(rows, (staged.column(name) for name, around in staged.lists.items() if len(around) > depth))
    named = {*staged.own_columns, *staged.request.columns}
    return replace(staged, rows=rows, filled=staged.filled & named)


def level_rows(staged: StagedSource, level: Level) -> Relation:
    """A source's rows, or one for each item of a level's list."""
    rows = staged.rows
    for path in level.explode:
        rows = unnested(rows, (staged.column(name) for name, around in staged.lists.items() if path in around))
        rows = rows.where(f"{staged.column(order_column(path))} IS NOT NULL")
    return rows


def flat_source(staged: StagedSource, rows: Relation, columns: Mapping[str, str]) -> StagedSource:
    """A source that has only some of the columns, each under the name that maps to it."""
    values = {f"c{number}": staged.column(column) for number, column in enumerate(columns.values())}
    return replace(
        staged,
        rows=rows.select("row", "origin", **values),
        kinds={name: staged.kinds[column] for name, column in columns.items()},
        filled={name for name, column in columns.items() if column in staged.filled},
        lists={},
    )
