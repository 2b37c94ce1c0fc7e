"""Imports the functions that a model names, so that two models' modules of one name do not clash."""

import importlib
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.model.sources import module_file
from graph_etl.safe_names import digest
from graph_etl.sources.reader import Request

_IMPORTS = threading.RLock()


class UserFunction:
    """A user's `module:function`, which the source names under `key`."""

    def __init__(self, request: Request, key: str, name: str) -> None:
        self.origin = f"{name}()"
        self._request, self._name, self._folder = request, name, request.code_folder
        module_name, _, function = name.partition(":")
        beside = module_file(name, self._folder)
        if not beside and module_name not in sys.modules and not module_file(name):
            known = [path.stem for path in self._folder.glob("*.py")]
            cause = f"there is no module {module_name!r} beside the model or installed. {nearest(module_name, known)}"
            raise request.error((*request.place, key), cause)
        with self.running():
            module = importlib.import_module(f"{self._package(beside)}.{module_name}" if beside else module_name)
        if not callable(getattr(module, function, None)):
            known = [attribute for attribute, value in vars(module).items() if callable(value)]
            cause = f"{module_name} has no function {function!r}. {nearest(function, known)}"
            raise request.error((*request.place, key), cause)
        self._function = getattr(module, function)

    def __call__(self, *arguments: Any) -> Any:
        with self.running():
            return self._function(*arguments)

    @contextmanager
    def running(self) -> Iterator[None]:
        """A context in which the user's code can import modules beside it, and fails with only its own traceback."""
        try:
            with _importable(self._folder):
                yield
        except (Exception, SystemExit) as error:
            trace = traceback.TracebackException.from_exception(error)
            trace.stack[:] = [frame for frame in trace.stack if not _is_plumbing(frame.filename)]
            text = "".join(trace.format()).rstrip()
            raise GraphEtlError(f"{self._name} failed for the source {self._request.name}:\n{text}") from None

    def _package(self, file: Path) -> str:
        """Register the model's folder as a package, and give its name. The name changes when the file is edited."""
        name = f"_graph_etl_model_{digest(str(self._folder) + file.read_text('latin-1'))}"
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(self._folder)]
        sys.modules.setdefault(name, module_from_spec(spec))
        importlib.invalidate_caches()
        return name


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """Put a folder on `sys.path`, and then unload the modules from it, since another model may use their names."""
    with _IMPORTS:
        before = set(sys.modules)
        is_added = str(folder) not in sys.path
        sys.path.extend([str(folder)] * is_added)
        try:
            yield
        finally:
            if is_added:
                sys.path.remove(str(folder))
                new = set(sys.modules) - before
                own = {name for name in new if "." not in name and _lives_in(sys.modules[name], folder / name)}
                for name in (name for name in new if name.partition(".")[0] in own):
                    del sys.modules[name]


def _lives_in(module: ModuleType, base: Path) -> bool:
    spec = getattr(module, "__spec__", None)
    return bool(spec and (spec.origin == f"{base}.py" or str(base) in (spec.submodule_search_locations or ())))


def _is_plumbing(filename: str) -> bool:
    return Path(filename).parent == Path(__file__).parent or "importlib" in filename
