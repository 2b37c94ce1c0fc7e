"""neo4j-admin's import into a stopped server: no transactions and no constraints, so the limit."""

from pathlib import Path

from benchmarks.peers.job import Job
from benchmarks.shapes import Entity
from graph_etl.local.server import LocalNeo4j

_TYPES = {"integer": "long", "float": "double", "datetime": "localdatetime"}


def _header(entity: Entity) -> str:
    roles = ["id:ID"] if entity.is_node else [":START_ID", ":END_ID"]
    ends = [f"{role}({label})" for role, (label, _) in zip(roles, entity.ends, strict=True)]
    kinds = entity.table.columns
    return ",".join(ends + [f"{p}:{_TYPES.get(kinds[p], kinds[p])}" for p in entity.properties])


def _argument(job: Job, entity: Entity) -> str:
    path = job.scratch / f"import_{entity.name}.csv"
    path.write_text(_header(entity) + "\n")
    with job.file(entity).open("rb") as source, path.open("ab") as target:
        source.readline()
        while block := source.read(1 << 24):
            target.write(block)
    return f"--{'nodes' if entity.is_node else 'relationships'}={entity.name}={path}"


if __name__ == "__main__":
    job = Job()
    first = job.entities[0]
    LocalNeo4j(Path(job.spec["home"]), version=job.spec["neo4j"], heap=job.spec["heap"]).admin(
        *("database", "import", "full", "neo4j", "--overwrite-destination"),
        f"--id-type={'string' if first.table.columns[first.keys[0]] == 'id' else 'integer'}",
        f"--report-file={job.scratch / 'import.report'}",
        *(_argument(job, entity) for entity in job.entities),
    )
