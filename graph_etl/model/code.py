"""Finds the files of the user's code that a model names, without importing them."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


def module_file(function: str, folder: Path | None = None) -> Path | None:
    """The file behind `module:function`, in a folder or else among the installed modules."""
    parts = function.partition(":")[0].split(".")
    if folder:
        base = folder.joinpath(*parts)
        return next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)
    # Only the top name is asked of the finders, since asking for a dotted one imports its parents.
    specs = (finder.find_spec(parts[0], None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None)
    for part in parts[1:]:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None
