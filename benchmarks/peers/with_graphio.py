"""graphio, which writes its own Cypher and so needs every value typed in Python."""

from typing import Any

import pyarrow as pa
from graphio import NodeSet, RelationshipSet

from benchmarks.peers.job import Job
from benchmarks.shapes import Entity

_TEMPORAL = {"date": pa.date32(), "datetime": pa.timestamp("s")}


def _records(rows: pa.Table, entity: Entity) -> list[dict[str, Any]]:
    types = [(f.name, _TEMPORAL.get(entity.table.columns[f.name], f.type)) for f in rows.schema]
    rows = rows.cast(pa.schema(types))
    return (rows.rename_columns({entity.keys[0]: "id"}) if entity.is_node else rows).to_pylist()


def _collect(records: list[dict[str, Any]], entity: Entity) -> NodeSet | RelationshipSet:
    if entity.is_node:
        nodes = NodeSet([entity.name], merge_keys=["id"])
        nodes.add_nodes(records)
        return nodes
    (start, start_key), (end, end_key) = entity.ends
    relationships = RelationshipSet(entity.name, [start], [end], ["id"], ["id"])
    for record in records:
        relationships.add_relationship({"id": record.pop(start_key)}, {"id": record.pop(end_key)}, record)
    return relationships


if __name__ == "__main__":
    job = Job()
    with job.connect() as driver:
        job.create_constraints(driver)
        for entity in job.entities:
            for rows in job.pieces(entity):
                collected = _collect(_records(rows, entity), entity)
                collected.merge(driver, database="neo4j", batch_size=job.settings(entity)["batch"])
