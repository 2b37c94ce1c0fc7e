"""New files wait in a hidden folder until all are whole, and then take the place of the old ones together."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from graph_etl.errors import GraphEtlError
from graph_etl.export import manifest
from graph_etl.export.folder import Folder
from graph_etl.export.manifest import File, Manifest
from graph_etl.safe_names import digest, safe_name

HIDDEN = ".graph-etl-draft"
NEW, OLD = f"{HIDDEN}/new", f"{HIDDEN}/old"
PLAN = f"{HIDDEN}/plan.json"


class Draft:
    """The next state of a folder. `kept` are the files of the last export that were not chosen this time."""

    def __init__(self, folder: Folder, choose: Callable[[str, str], bool]) -> None:
        self.folder = folder
        self.previous = folder.manifest() or Manifest()
        self._previous = self.previous.files
        self.kept = [each for each in self._previous if not choose(each.kind, each.name)]

    def paths(self, kind: str, names: Iterable[str], suffix: str) -> dict[str, str]:
        """A path for each label or type, distinct even where case does not count."""
        paths = {each.name: each.path for each in self.kept if each.kind == kind}
        taken = {path.casefold() for path in paths.values()}
        start = "" if kind == "node" else "relationships/"
        for name in sorted(set(names) - paths.keys()):
            stem = safe_name(name) if name else "_unlabelled"
            while (path := f"{start}{stem}.{suffix}").casefold() in taken:
                stem += f"_{digest(name)}"
            taken.add(path.casefold())
            paths[name] = path
        return paths

    def check_free(self, paths: Iterable[str]) -> None:
        """Fail if a file that we did not write is in the way."""
        others = {*self.folder.listing(), *self.folder.listing("relationships")} - {
            each.path for each in self._previous
        }
        wanted = {path.casefold() for path in paths}
        if in_the_way := sorted(path for path in others if path.casefold() in wanted):
            raise GraphEtlError(
                f"{self.folder.shown} holds {', '.join(in_the_way)}, which graph-etl did not write and will not "
                "replace. Move that away, or export to another folder."
            )

    def write(self, path: str, blocks: Iterable[bytes]) -> tuple[int, str]:
        """Write a new file, and give its size and checksum."""
        return self.folder.write(f"{NEW}/{path}", blocks)

    def path_of(self, file: File) -> str:
        """Where a kept or a new file is until the draft is published."""
        return file.path if file in self.kept else f"{NEW}/{file.path}"

    def publish(self, described: Manifest) -> list[str]:
        """Put the files in place, and give the paths of those that are gone."""
        paths = {each.path for each in described.files}
        self.check_free(paths)
        self.write(manifest.NAME, [described.to_bytes()])
        # From here on `_undo` knows what to take back, in this process or the next.
        self.folder.write(
            f"{PLAN}.part", [Manifest(files=[f for f in described.files if f not in self.kept]).to_bytes()]
        )
        self.folder.move(f"{PLAN}.part", PLAN)
        for path in sorted({each.path for each in self._previous if each not in self.kept} - paths):
            self._set_aside(path)
        for path in [*sorted(paths - {each.path for each in self.kept}), manifest.NAME]:
            self._set_aside(path)
            self.folder.move(f"{NEW}/{path}", path)
        self.folder.remove(PLAN)
        return sorted({each.path for each in self._previous} - paths)

    def _set_aside(self, path: str) -> None:
        if self.folder.files.exists(self.folder.path(path)):
            self.folder.move(path, f"{OLD}/{path}")


@contextmanager
def drafted(folder: Folder, choose: Callable[[str, str], bool]) -> Iterator[Draft]:
    """A draft that leaves no trace unless it is published."""
    with folder.explained("written"), folder.alone():
        _undo(folder)
        try:
            yield Draft(folder, choose)
        finally:
            with suppress(Exception):  # Else the next export does it.
                _undo(folder)


def _undo(folder: Folder) -> None:
    """Take back a publication that stopped halfway, and remove the draft."""
    if plan := folder.manifest(PLAN):
        waiting = {*folder.listing(NEW), *folder.listing(f"{NEW}/relationships")}
        for path in [manifest.NAME, *(each.path for each in plan.files)]:
            if f"{NEW}/{path}" not in waiting and folder.files.exists(folder.path(path)):
                folder.move(path, f"{NEW}/{path}")
        for old in {*folder.listing(OLD), *folder.listing(f"{OLD}/relationships")} - {f"{OLD}/relationships"}:
            folder.move(old, old.removeprefix(f"{OLD}/"))
        folder.remove(PLAN)
    folder.remove(HIDDEN)
