"""neo4j-etl-lib's parallel CSV task."""

import os
from collections.abc import Callable
from typing import Any

from etl_lib.core.ETLContext import ETLContext
from etl_lib.core.SplittingBatchProcessor import canonical_int_or_str_id_extractor
from etl_lib.task.data_loading.ParallelCSVLoad2Neo4jTask import ParallelCSVLoad2Neo4jTask

from benchmarks import cypher
from benchmarks.peers.job import Job
from benchmarks.shapes import Entity


class Load(ParallelCSVLoad2Neo4jTask):
    """Load one entity in waves of batches that share no node."""

    def __init__(self, context: ETLContext, job: Job, entity: Entity) -> None:
        self.entity = entity
        self.one_label = entity.ends[0][0] == entity.ends[-1][0]
        batch, workers = job.settings(entity)["batch"], job.settings(entity)["workers"]
        # Within one label a batch takes two rows of the grid, so twice the rows keep every worker busy.
        grid = 2 * workers if self.one_label and not entity.is_node else workers
        super().__init__(context, job.file(entity), table_size=grid, batch_size=batch, max_workers=workers)

    def _query(self) -> str:
        return f"UNWIND $batch AS row {cypher.merge(self.entity)}"

    def _id_extractor(self) -> Callable[[dict[str, Any]], tuple[int, int]]:
        keys = self.entity.keys
        return canonical_int_or_str_id_extractor(self.table_size, keys[0], keys[-1], self.one_label)


if __name__ == "__main__":
    job = Job()
    context = ETLContext(dict(os.environ))
    job.create_constraints(context.neo4j.driver)
    for entity in job.entities:
        result = Load(context, job, entity).execute()
        if not result.success:
            raise SystemExit(result.error)
