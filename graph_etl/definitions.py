"""The code location for the model that GRAPH_ETL_MODEL names, or else `graph.yaml`."""

import os

import dagster as dg

from graph_etl.assets.build import build_definitions
from graph_etl.execution.executors import executor
from graph_etl.runs import RUN_TAG
from graph_etl.settings import default_model, read_dotenv

read_dotenv()
defs = dg.Definitions.merge(
    build_definitions(default_model(), data=os.environ.get("GRAPH_ETL_DATA")),
    dg.Definitions(executor=executor(RUN_TAG)),
)
