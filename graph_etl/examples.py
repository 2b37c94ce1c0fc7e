"""The examples that ship in the wheel."""

from pathlib import Path

from graph_etl.infer.saving import save_model

_PACKAGE = Path(__file__).parent
MODEL_NAME = "graph.yaml"


def copy_example(name: str, out: Path) -> list[Path]:
    """Copy an example's model to `out`, and its data beside it. No file is overwritten."""
    return save_model(out, *read_example(name))


def read_example(name: str) -> tuple[str, dict[str, bytes]]:
    """An example's model, and the files that go beside it."""
    # The wheel has the examples inside the package, and a checkout beside it.
    folder = next(
        place for place in (_PACKAGE / "example_data" / name, _PACKAGE.parent / "data" / name) if place.is_dir()
    )
    files = {file.name: file.read_bytes() for file in sorted(folder.iterdir()) if file.is_file()}
    return files.pop(MODEL_NAME).decode(), files
