"""APOC's export of a file per label and type, onto the server's own disk."""

from benchmarks import WORK
from benchmarks.peers.job import Job

if __name__ == "__main__":
    job = Job()
    with job.connect() as driver:
        driver.execute_query(
            "CALL apoc.export.csv.all($file, {bulkImport: $bulk, batchSize: $batch})",
            file=str(job.scratch.relative_to(WORK) / "graph.csv"),
            parameters_=job.settings(job.entities[0]),
            database_="neo4j",
        )
