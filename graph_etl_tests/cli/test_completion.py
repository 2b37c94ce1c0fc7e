import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from graph_etl_tests.project import ROOT

# Bash loads the script as the manual says, and calls its function as it would on Tab.
TAB = """
eval "$(_GRAPH_ETL_COMPLETE=bash_source graph-etl)"
COMP_WORDS=(graph-etl "$@"); COMP_CWORD=$#
_graph_etl_completion graph-etl
echo "${COMPREPLY[*]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["sc"], "schema"),
        (["load", "--select", "C"], "Category Customer CONTAINS"),
        (["plan", str(ROOT / "data/warehouse/graph.yaml"), "--select", "+web"], "+web_sales"),
        (["load", "absent.yaml", "--select", ""], ""),
    ],
)
def test_tab_completes_commands_and_the_models_names(tmp_path, typed, offered):
    shutil.copy(ROOT / "data/shop/graph.yaml", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", TAB, "-", *typed], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert (done.stdout.strip(), done.stderr) == (offered, "")
