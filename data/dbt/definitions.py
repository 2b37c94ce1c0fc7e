"""dbt models, then labels and types, then exports. Start it with: dagster dev -f definitions.py"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, dbt_assets

from graph_etl import build_definitions

FOLDER = Path(__file__).parent
project = DbtProject(FOLDER)
project.prepare_if_dev()


@dbt_assets(manifest=project.manifest_path, project=project)
def dbt_models(context: dg.AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


defs = dg.Definitions.merge(
    dg.Definitions([dbt_models], resources={"dbt": DbtCliResource(project)}, executor=dg.in_process_executor),
    build_definitions(FOLDER / "graph.yaml"),
)
