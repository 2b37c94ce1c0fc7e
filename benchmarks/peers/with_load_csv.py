"""LOAD CSV in concurrent transactions; the server reads the files from its own disk."""

from benchmarks import WORK, cypher
from benchmarks.peers.job import Job
from benchmarks.shapes import Entity


def _statement(entity: Entity, settings: dict[str, int], cypher_25: bool) -> str:
    # Neo4j 5 can neither avoid nor retry a deadlock, so there relationships go one batch at a time.
    concurrent = entity.is_node or (cypher_25 and settings["workers"] > 1)
    batches = f"{settings['workers']} CONCURRENT TRANSACTIONS" if concurrent else "TRANSACTIONS"
    batches += f" OF {settings['batch' if concurrent else 'serial_batch']} ROWS"
    if concurrent and not entity.is_node:
        if settings["disjoint"]:
            batches += f" DISJOINT BY ({', '.join(f'row.{key}' for key in entity.keys)})"
        batches += " ON ERROR RETRY FOR 300 SECONDS THEN FAIL"
    return (
        f"CYPHER {25 if cypher_25 else 5} LOAD CSV WITH HEADERS FROM $url AS row "
        f"CALL (row) {{ {cypher.merge(entity)} }} IN {batches}"
    )


if __name__ == "__main__":
    job = Job()
    cypher_25 = not job.spec["neo4j"].startswith("5.")
    with job.connect() as driver, driver.session(database="neo4j") as session:
        job.create_constraints(driver)
        for entity in job.entities:
            url = f"file:///{job.file(entity).relative_to(WORK)}"
            session.run(_statement(entity, job.settings(entity), cypher_25), url=url).consume()
