"""The Cypher that changes users' data. Each statement handles row `i` of lists that hold a batch's columns.

Ids are reused after deletes, so whatever is found by id is also tested for its label and key.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from graph_etl.graph.entities import TYPE_COLUMN, Entities, Field, Nodes, Relationships, SeveralTypes, guard, label_test
from graph_etl.graph.names import quote
from graph_etl.graph.vectors import SentVector

_SENT_TYPE = f"${TYPE_COLUMN}[i]"


@dataclass(frozen=True)
class Statement:
    """Clauses that keep one row for each row that they handle, and the server's counter of those.

    `also_deletes` names a column in which each row lists the ids of relationships that the statement deletes.
    A `receipt` is a clause that records each batch as done. A statement that has one may pass over rows.
    `vectors` are the properties whose columns hold vectors.
    """

    cypher: str
    counter: str | None = None
    seeks: bool = True
    also_deletes: str | None = None
    receipt: str | None = None
    vectors: tuple[SentVector, ...] = ()

    def setting_vectors(self, entities: Entities, always: Sequence[Field], some: Sequence[Field] = ()) -> Statement:
        """The statement, which then also sets the vectors among some fields on `e`, as `update` sets the others."""
        sent = [SentVector(entities, field, field in some) for field in (*always, *some) if field.kind.dimensions]
        return replace(self, cypher=" ".join([self.cypher, *(one.assignment for one in sent)]), vectors=tuple(sent))


def create_nodes(labels: Sequence[str], fields: Sequence[Field]) -> Statement:
    """Create nodes with these labels, and with those among `fields` whose column is true."""
    extras = (_when(field.sent, f"SET e:{quote(field.name)}") for field in fields if field.is_label)
    node = f"(e{''.join(map(label_test, labels))}{_map(fields)})"
    statement = Statement(" ".join([f"CREATE {node}", *extras]), "nodes_created", seeks=False)
    return statement.setting_vectors(Nodes(labels[0] if labels else None), fields)


def create_relationships(
    relationships: Relationships,
    end_keys: tuple[Sequence[Field], Sequence[Field]],
    fields: Sequence[Field],
    replacing: str | None = None,
) -> Statement:
    """Create relationships between the nodes with the ids `a` and `b`, and delete those in the column `replacing`."""
    same_keys = " AND ".join([*_equal("a", end_keys[0]), *_equal("b", end_keys[1])]) or "true"
    name = f"$({_SENT_TYPE})" if isinstance(relationships, SeveralTypes) else quote(relationships.type)
    clauses = [
        "MATCH (a) WHERE id(a) = $a[i] MATCH (b) WHERE id(b) = $b[i]",
        guard(("a", relationships.start), ("b", relationships.end), then=same_keys),
    ]
    if replacing:
        is_stale = _type_guard("old", relationships, "x = a OR y = b")
        seek = f"UNWIND ${replacing}[i] AS stale MATCH (x)-[old]->(y) WHERE id(old) = stale"
        clauses.append(f"CALL (i, a, b) {{ {seek} {is_stale} DELETE old }}")
    variable = "e" if any(field.kind.dimensions for field in fields) else ""
    return Statement(
        " ".join([*clauses, f"CREATE (a)-[{variable}:{name}{_map(fields)}]->(b)"]),
        "relationships_created",
        also_deletes=replacing,
    ).setting_vectors(relationships, fields)


def update(
    entities: Entities,
    key: Sequence[Field],
    always: Sequence[Field],
    some: Sequence[Field],
    zeros: Sequence[Field] = (),
) -> Statement:
    """Set the fields of `always` in each row, and those of `some` where their `set_COLUMN` is true.

    `zeros` are those among them that may change only in the sign of a zero.
    """
    # Neo4j 5 takes -0.0 for the 0.0 that it has, and would keep that.
    cleared = (_when(f"{field.sent} = 0", f"REMOVE e.{quote(field.name)}") for field in zeros)
    clauses = [existing(entities, key), *cleared, *map(_assign, _without_vectors(always))]
    clauses += [_when(f"$set_{field.column}[i]", _assign(field)) for field in _without_vectors(some)]
    return Statement(" ".join(clauses)).setting_vectors(entities, always, some)


def add_label(nodes: Nodes, key: Sequence[Field], label: str) -> Statement:
    """Give one more label to nodes found by id."""
    return Statement(f"{existing(nodes, key)} SET e:{quote(label)}")


def delete(entities: Entities, key: Sequence[Field]) -> Statement:
    """Delete by id. A node must have no relationships left."""
    counter = "nodes_deleted" if isinstance(entities, Nodes) else "relationships_deleted"
    return Statement(f"{existing(entities, key)} DELETE e", counter)


def existing(entities: Entities, key: Sequence[Field]) -> str:
    """Clauses that find row `i`'s entity as `e`, if it still has its label or type, its ends and its key."""
    if isinstance(entities, Nodes):
        same = " AND ".join(_equal("e", key)) or "true"
        return f"MATCH (e) WHERE id(e) = $id[i] {guard(('e', entities.label), then=same)}"
    same = " AND ".join(["id(a) = $a[i]", "id(b) = $b[i]", *_equal("e", key)])
    return f"MATCH (a)-[e]->(b) WHERE id(e) = $id[i] {_type_guard('e', entities, same)}"


def _type_guard(variable: str, relationships: Relationships, then: str) -> str:
    if isinstance(relationships, SeveralTypes):
        return guard(then=f"type({variable}) = {_SENT_TYPE} AND ({then})")
    return guard((variable, relationships.type), then=then)


def _equal(variable: str, key: Sequence[Field]) -> list[str]:
    return [f"{variable}.{quote(field.name)} = {field.sent}" for field in key]


def _map(fields: Sequence[Field]) -> str:
    items = ", ".join(f"{quote(field.name)}: {field.sent}" for field in _without_vectors(fields) if not field.is_label)
    return f" {{{items}}}" if items else ""


def _without_vectors(fields: Sequence[Field]) -> list[Field]:
    return [field for field in fields if not field.kind.dimensions]


def _assign(field: Field) -> str:
    name = quote(field.name)
    if field.is_label:
        return f"{_when(field.sent, f'SET e:{name}')} {_when(f'NOT coalesce({field.sent}, false)', f'REMOVE e:{name}')}"
    return f"SET e.{name} = {field.sent}"


def _when(condition: str, clause: str) -> str:
    return f"FOREACH (_ IN CASE WHEN {condition} THEN [1] ELSE [] END | {clause})"
