"""The examples that ship in the wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
MODEL_NAME = "graph.yaml"


def read_example(name: str) -> tuple[str, dict[str, bytes]]:
    """An example's model, and the files that go beside it."""
    # The wheel has the examples inside the package, and a checkout beside it.
    folder = next(each for each in (_PACKAGE / "example_data" / name, _PACKAGE.parent / "data" / name) if each.is_dir())
    files = {each.name: each.read_bytes() for each in sorted(folder.iterdir()) if each.is_file()}
    return files.pop(MODEL_NAME).decode(), files
