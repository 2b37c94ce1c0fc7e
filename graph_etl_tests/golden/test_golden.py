"""The Cypher and the staging SQL that a model gives, with no server. GRAPH_ETL_TEST_REWRITE=1 writes the files anew."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from graph_etl.load.target import PlanTarget, open_plan
from graph_etl.model.lineage import in_order
from graph_etl.model.parse import load_model
from graph_etl.pipeline.runner import Runner
from graph_etl.staging.workspace import Workspace

FOLDER = Path(__file__).parent
HEADER = "id,name,born,role,boss,v\n"
# The second load changes values and a to-one reference, and has two rows for one key.
LOADS = [
    HEADER + "1,Ann,1980-01-02,Chief,,1\n2,Bob,,Clerk,1,2\n3,Cy,,Clerk,1,3\n",
    HEADER + "1,Anna,1980-01-02,Chief,,4\n2,Bob,,Clerk,1,2\n2,Bob,1990-03-04,Lead,3,5\n3,Cy,,Lead,1,6\n",
]


@dataclass
class Recorder:
    """Takes the place of the sender, and notes each statement with the rows and columns that it would be sent."""

    workspace: Workspace
    lines: list

    def in_order(self, statement, rows, *_, **__):
        if count := self.workspace.count(rows):
            self.lines += [f"// {count} of {', '.join(rows.columns)}", f"{statement.cypher};", ""]

    by_ends = in_order


@dataclass(frozen=True)
class RecordingTarget(PlanTarget):
    lines: list

    def write(self, context, changes):
        for change in changes:
            change.write(self.load_context(context), Recorder(context.workspace, self.lines))
        return super().write(context, changes)


@pytest.mark.parametrize("name", ["nodes", "relationships"])
def test_a_model_gives_the_same_cypher_and_sql(name, tmp_path, monkeypatch):
    cypher, sql, real_rows = [], [], Workspace.rows

    def rows(workspace, query, *parameters):
        sql.extend([f"{query};", ""] if str(query).startswith("CREATE") else [])
        return real_rows(workspace, query, *parameters)

    @contextmanager
    def open_target(context):
        with open_plan(runner.session, context) as plan:
            yield RecordingTarget(plan.current, plan.recalled, cypher)

    monkeypatch.setattr(Workspace, "rows", rows)
    with Runner(load_model(shutil.copy(FOLDER / f"{name}.yaml", tmp_path)), None) as runner:
        for text in LOADS:
            (tmp_path / "people.csv").write_text(text)
            vars(runner).pop("sources", None)  # Read the file again, and keep what was planned.
            for entry in in_order(runner.model):
                cypher.append(f"// {entry}")
                sql.append(f"-- {entry}")
                assert not runner.run(open_target, entry, None, None).failures
    for suffix, lines in ((".cypher", cypher), (".sql", sql)):
        if os.environ.get("GRAPH_ETL_TEST_REWRITE"):
            (FOLDER / name).with_suffix(suffix).write_text("\n".join(lines))
        assert "\n".join(lines) == (FOLDER / name).with_suffix(suffix).read_text()
