"""The Celery app that runs steps: `celery -A graph_etl.worker worker`."""

import os

from dagster_celery.app import app

from graph_etl.execution.executors import broker_url
from graph_etl.settings import positive_number, read_dotenv

REDELIVER_SECONDS = 3600

read_dotenv()
os.environ["GRAPH_ETL_EXECUTOR"] = "celery"  # A worker must build the same jobs as the run's own process.

app.conf.update(
    broker_url=broker_url(),
    result_backend=broker_url(),
    # A step stays in Redis until it ends, so a dead worker's step is redelivered. Loads are idempotent.
    task_acks_late=True,
    broker_transport_options={
        "visibility_timeout": positive_number("GRAPH_ETL_REDELIVER_SECONDS") or REDELIVER_SECONDS
    },
    # Else a step could wait behind a long one while another worker is idle.
    worker_prefetch_multiplier=1,
    # A new process for each step reads the model as it is now, and gives its memory back.
    worker_max_tasks_per_child=1,
)
