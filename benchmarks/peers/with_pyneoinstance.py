"""pyneoinstance, from DataFrames."""

import os

from pyneoinstance import Neo4jInstance

from benchmarks import cypher
from benchmarks.peers.job import Job

if __name__ == "__main__":
    job = Job()
    graph = Neo4jInstance(*(os.environ[f"NEO4J_{name}"] for name in ("URI", "USERNAME", "PASSWORD")))
    graph.execute_write_queries([cypher.constraint(node) for node in job.shape.nodes], database="neo4j")
    for entity in job.entities:
        settings = job.settings(entity)
        for rows in job.pieces(entity):
            graph.execute_write_query_with_data(
                f"UNWIND $rows AS row {cypher.merge(entity)}",
                rows.to_pandas(),
                database="neo4j",
                batchSize=settings["batch"],
                parallel=settings["workers"] > 1,
                workers=settings["workers"],
            )
