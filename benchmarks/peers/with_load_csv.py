"""LOAD CSV in concurrent transactions; the server reads the files from its own disk."""

from benchmarks import WORK, cypher
from benchmarks.peers.job import Job

if __name__ == "__main__":
    job = Job()
    with job.connect() as driver, driver.session(database="neo4j") as session:
        job.create_constraints(driver)
        for entity in job.entities:
            url = f"file:///{job.file(entity).relative_to(WORK)}"
            session.run(cypher.load_csv(entity, job.settings(entity), job.spec["neo4j"]), url=url).consume()
