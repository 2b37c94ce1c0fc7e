"""The examples that ship in the wheel."""

import shutil
from pathlib import Path

from graph_etl.errors import UsageError

_PACKAGE = Path(__file__).parent
MODEL_NAME = "graph.yaml"


def copy_example(name: str, out: Path) -> list[Path]:
    """Copy an example's model to `out`, and its data beside it. No file is overwritten."""
    # The wheel has the examples inside the package, and a checkout beside it.
    folder = next(each for each in (_PACKAGE / "example_data" / name, _PACKAGE.parent / "data" / name) if each.is_dir())
    files = sorted(each for each in folder.iterdir() if each.is_file())
    copies = {out if each.name == MODEL_NAME else out.parent / each.name: each for each in files}
    if taken := [str(copy) for copy in copies if copy.exists()]:
        raise UsageError(f"{', '.join(taken)} would be overwritten. Use an empty folder: --out new/graph.yaml")
    out.parent.mkdir(parents=True, exist_ok=True)
    for copy, original in copies.items():
        shutil.copyfile(original, copy)
    return list(copies)
