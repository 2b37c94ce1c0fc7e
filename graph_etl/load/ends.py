"""Finds the nodes that relationships' rows refer to."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph_etl.errors import GraphEtlError
from graph_etl.graph import schema
from graph_etl.graph.entities import Field, Nodes
from graph_etl.load.context import LoadContext
from graph_etl.model.mappings import Delete, End, RelationshipMapping
from graph_etl.staging import sql
from graph_etl.staging.fields import column_names
from graph_etl.staging.mapped import ACCEPTED, FILTERED, Mapped
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import SHOWN_ROWS, describe_key_sql, plural
from graph_etl.staging.relation import Relation, union

ENDS = ["a", "b"]  # The columns with the ids of a relationship's start and end, and the names of those sides.
OTHER_SIDE = {"a": "b", "b": "a"}


@dataclass(frozen=True)
class Side:
    """The start `a` or the end `b` of relationships. Rows hold a reference to a node there as `a0`, `a1`..."""

    name: str
    label: str
    key: list[Field]

    @property
    def columns(self) -> list[str]:
        """The staged columns of a reference."""
        return column_names(self.key)

    @property
    def is_absent_sql(self) -> str:
        """SQL for whether a row that was joined to the ids refers to a node here that the graph lacks."""
        return sql.every([f"{self.name} IS NULL", *(f"{column} IS NOT NULL" for column in self.columns)])

    @property
    def name_sql(self) -> str:
        """SQL that names the node in a message, from a reference's columns."""
        key = describe_key_sql({part.name: part.column for part in self.key})
        return f"{sql.constant(self.label + ' with ')} || {key}"


@dataclass(frozen=True)
class FoundSide(Side):
    """A side whose nodes were looked up. `ids` has each id under the side's name, beside a reference's columns."""

    ids: Relation


def side_of(context: LoadContext, input: MappingInput, name: str) -> Side:
    """A mapping's side, whose key has the types that the label's nodes have."""
    end = end_of(input, name)
    kinds = context.current.key_kinds(end.label, list(end.key)) or list(map(input.kind, end.key.values()))
    key = [Field(f"{name}{number}", *part) for number, part in enumerate(zip(end.key, kinds, strict=True))]
    return Side(name, end.label, key)


def end_of(input: MappingInput, side: str) -> End:
    """A mapping's `from` for the side `a`, and its `to` for `b`."""
    assert isinstance(input.mapping, RelationshipMapping)
    return input.mapping.start if side == "a" else input.mapping.end


def look_up(context: LoadContext, side: Side, rows: list[Relation], *, whole: bool) -> FoundSide:
    """Read the ids of the nodes that some mapped rows refer to, or of the `whole` label."""
    key = [part._replace(column=f"k{number}") for number, part in enumerate(side.key)]
    renamed = dict(zip(side.columns, column_names(key), strict=True))
    used = union(mapped.where(f"status <> {FILTERED}").select(*side.columns) for mapped in rows)
    keys = None if whole else used.select(**{ours: theirs for theirs, ours in renamed.items()})
    ids = context.current.ids(side.label, key, keys).select(**{side.name: "id"}, **renamed)
    graph = context.current.graph
    if not graph or not schema.is_unique(graph, Nodes(side.label), [part.name for part in key]):
        repeated = ids.semi_join(used, side.columns).group_by(*side.columns, n="count(*)").where("n > 1")
        if found := context.workspace.rows(repeated.limit(SHOWN_ROWS).select("n", node=side.name_sql)):
            raise GraphEtlError(
                f"References are ambiguous: the graph has {'; '.join(f'{n} of {node}' for n, node in found)}. "
                "Merge those nodes, or refer to a label whose key is unique."
            )
    return FoundSide(side.name, side.label, side.key, ids)


def node_name_sql(sides: Sequence[FoundSide]) -> str:
    """SQL that names a node from its id, which is at the same side of any of some pairs of labels."""
    name = sides[0].name
    found = (f"(SELECT {side.name_sql} FROM {side.ids} node WHERE node.{name} = {name}_id)" for side in sides)
    unknown = f"CASE WHEN {name} IS NULL THEN 'none' ELSE {sql.constant('another ' + sides[0].label)} END"
    return f"coalesce((SELECT coalesce({sql.listed(found)}) FROM (SELECT {name} AS {name}_id)), {unknown})"


def deletion_rules(context: LoadContext, input: MappingInput, side: str) -> list[Delete]:
    """The rules by which a relationship's row says that the node at one of its own ends is deleted."""
    end, mapping = end_of(input, side), input.mapping
    nodes = (node for entry in context.model.nodes_with(end.label) for node in entry.mappings)
    same_rows = (
        node
        for node in nodes
        if node.source == mapping.source and end.key.items() <= (node.key | node.fields(input.source.kinds)).items()
    )
    applies = input.source.topic or not mapping.deleted_when  # A tombstone may name nothing but that node.
    return [node.delete for node in same_rows if node.delete and node.deleted_when and applies]


def with_ids(sides: Sequence[FoundSide], rows: Relation) -> Relation:
    """The mapped rows that pass `where`, with the ids `a` and `b`. A node that the graph lacks is NULL."""
    rows = rows.where(f"status <> {FILTERED}")
    for side in sides:
        rows = rows.join(side.ids, side.columns, "LEFT")
    return rows


def resolve(context: LoadContext, sides: Sequence[FoundSide], mapped: Mapped, rows: Relation) -> Relation:
    """A table of some of a mapping's rows with ids in place of references, and with `lacks_end`, which is counted."""
    ledger, mapping = context.ledger, mapped.input.mapping
    # A deleted row's end may be gone too. So is the end of an earlier row, once a later row has deleted that node.
    excuses = ["is_deleted"]
    for side in (
        side for side in sides if f"deletes_{side.name}" in mapped.rows.columns and not mapped.input.source.topic
    ):
        deleted = mapped.rows.where(f"deletes_{side.name}").select(*side.columns)
        excuses.append(f"{side.is_absent_sql} AND ({sql.listed(side.columns)}) IN (FROM {deleted})")
    joined = with_ids(sides, rows).with_columns(
        lacks_end=sql.some(side.is_absent_sql for side in sides), is_excused=f"coalesce({sql.some(excuses)}, false)"
    )
    unneeded = {"why", *(column for side in sides for column in side.columns)}
    resolved = context.workspace.table(
        "resolved", joined.select(*(name for name in joined.columns if name not in unneeded))
    )
    lacks_end = f"status = {ACCEPTED} AND counted_in IS NOT NULL AND lacks_end"
    if mapping.delete or len(excuses) > 1:
        ledger.tally(resolved.where(f"{lacks_end} AND is_excused"), "filtered")
    if missing := ledger.tally(resolved.where(f"{lacks_end} AND NOT is_excused"), "missing_node"):
        _reject(context, sides, mapped.input, joined.where(f"{lacks_end} AND NOT is_excused"), missing)
    return resolved


def _reject(context: LoadContext, sides: Sequence[Side], input: MappingInput, rows: Relation, number: int) -> None:
    assert isinstance(input.mapping, RelationshipMapping)
    reasons = (f"CASE WHEN {side.is_absent_sql} THEN 'there is no ' || {side.name_sql} END" for side in sides)
    waiting = context.workspace.table(
        "waiting",
        rows.select(
            "row", *{"entity"}.intersection(rows.columns), why=f"concat_ws(', and ', {sql.listed(reasons)}) || '.'"
        ),
    )
    problem = f"{input.source.name} has {plural(number, 'row')} with an end that is not in the graph:"
    fix = "Load those nodes first, give their label a mapping that makes them, or set `on_missing_node: skip`."
    context.ledger.waiting[input.number].append(waiting)
    fails = input.mapping.on_missing_node == "fail" and not input.source.topic  # A topic's rows are stored, and wait.
    context.ledger.reject(input.source, waiting, problem if fails else None, fix)
