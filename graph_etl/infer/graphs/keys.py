"""Finds the properties that tell apart some rows, and that a load would store unchanged as a key."""

from collections.abc import Iterable, Mapping, Sequence

from graph_etl.infer.files.profile import MOST_KEY_BYTES
from graph_etl.infer.graphs.files import GraphFile
from graph_etl.infer.names import KEY_WORDS, is_id, is_measure
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import may_repeat
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace

MOST_KEY_PROPERTIES = 4


def is_fit_key(
    workspace: Workspace, file: GraphFile, rows: Relation, column: str, longest: int = MOST_KEY_BYTES
) -> bool:
    """Whether all these rows of a file have a value in a column, and none that a key would trim or move to UTC."""
    kind, value = file.staged.kinds[column], file.staged.column(column)
    declared = file.item.content.get("columns", {}).get(column)
    if (
        kind.is_list
        or kind.scalar in ("point", "bytes", "vector")
        or (isinstance(declared, dict) and "separator" in declared)
    ):
        return False
    tests = {
        "string": f"{value} <> '' AND strlen({value}) <= {longest} AND {column not in file.staged.padded}",
        "float": f"NOT isnan({value})",
        "zoned_datetime": f"suffix({value}, 'Z')",
    }
    return not workspace.rows(rows.where(f"{value} IS NULL OR NOT ({tests.get(kind.scalar, 'true')})").limit(1))


def telling_key(workspace: Workspace, rows: Mapping[GraphFile, Relation], identity: Sequence[str]) -> list[str] | None:
    """The fewest properties that tell apart the rows which share the columns `identity`, or None if none do."""

    def tells(names: Iterable[str]) -> bool:
        columns = {f"p{number}": name for number, name in enumerate(names)}
        selected = union(
            some.select(
                *identity, **{alias: file.staged.column(file.properties[name]) for alias, name in columns.items()}
            )
            for file, some in rows.items()
        )
        return not may_repeat(workspace, selected, [*identity, *columns])

    if tells([]):
        return []
    first = next(iter(rows))
    shared = [name for name in first.properties if all(name in file.properties for file in rows)]
    names = [
        name
        for name in sorted(shared, key=lambda name: (not is_id(name, KEY_WORDS), is_measure(name, is_number=True)))
        if len({file.staged.kinds[file.properties[name]] for file in rows}) == 1
        and all(is_fit_key(workspace, file, some, file.properties[name]) for file, some in rows.items())
    ]
    if not tells(names):
        return None
    if single := next((name for name in names if tells([name])), None):
        return [single]
    for name in reversed(list(names)):
        if tells(fewer := [other for other in names if other != name]):
            names = fewer
    return names if len(names) <= MOST_KEY_PROPERTIES else None


def describe(key: Sequence[str]) -> str:
    """A comment on the key of parallel relationships."""
    return f"Some of these relationships join the same two nodes. They differ in {sql.listed(key)}."
