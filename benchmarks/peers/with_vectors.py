"""The script that a careful user would write for embeddings in a Parquet file. Run with the file and the label."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from neo4j import GraphDatabase
from pyarrow import RecordBatch, parquet

BATCH_ROWS, THREADS = 500, 2


class Unlogged(list[object]):
    """The driver renders each parameter for its log, even with logging off, which takes far longer than sending it."""

    def __repr__(self) -> str:
        return "[...]"


def main(path: str, label: str) -> None:
    auth = os.environ["NEO4J_USERNAME"], os.environ["NEO4J_PASSWORD"]
    query = (
        f"UNWIND $rows AS row MERGE (n:{label} {{id: row.id}}) "
        "WITH n, row CALL db.create.setNodeVectorProperty(n, 'embedding', row.embedding)"
    )

    def send(batch: RecordBatch) -> None:
        vectors = batch["embedding"].flatten().to_numpy().reshape(len(batch), -1).tolist()
        rows = [{"id": key, "embedding": one} for key, one in zip(batch["id"].to_pylist(), vectors, strict=True)]
        driver.execute_query(query, rows=Unlogged(rows))

    with GraphDatabase.driver(os.environ["NEO4J_URI"], auth=auth) as driver, ThreadPoolExecutor(THREADS) as pool:
        driver.execute_query(f"CREATE CONSTRAINT IF NOT EXISTS FOR (n:{label}) REQUIRE n.id IS UNIQUE")
        list(pool.map(send, parquet.ParquetFile(path).iter_batches(BATCH_ROWS), buffersize=2 * THREADS))


if __name__ == "__main__":
    main(*sys.argv[1:])
