"""The driver's `to_df`, then a CSV file per label and type."""

from benchmarks import cypher
from benchmarks.peers.job import Job

if __name__ == "__main__":
    job = Job()
    with job.connect() as driver:
        for entity in job.entities:
            match, values = cypher.read(entity)
            columns = ", ".join(f"{value} AS {column}" for column, value in values.items())
            with driver.session(database="neo4j", fetch_size=job.settings(entity)["batch"]) as session:
                frame = session.run(f"{match} RETURN {columns}").to_df()
            frame.to_csv(job.scratch / f"{entity.name}.csv", index=False)
