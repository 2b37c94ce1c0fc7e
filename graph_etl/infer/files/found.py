"""A source that `init` found, with the entry that is drafted for it."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from graph_etl.infer.draft import DraftItem
from graph_etl.infer.files.shapes import Level
from graph_etl.sources.urls import is_url


@dataclass
class FoundSource:
    """A source that was found. `name` is that of its file or sheet, and `origin` its location in messages."""

    name: str
    origin: str
    item: DraftItem
    written_header: list[str] = field(default_factory=list)  # The file's own names, if `header` only mends them.
    level: Level | None = None  # The paths and lists of a source that has nested data.
    _layout_notes: dict[str, str] = field(default_factory=dict)

    def add_layout(self, note: str, **settings: Any) -> None:
        """Add settings to the entry, with the comment that gives their reason."""
        self.item.content.update(settings)
        self.item.notes.append(note)
        self._layout_notes |= dict.fromkeys(settings, note)

    def drop_layout(self, key: str) -> None:
        """Take back a setting of `add_layout` and its comment, if it was added."""
        if key in self._layout_notes:
            del self.item.content[key]
            self.item.notes.remove(self._layout_notes.pop(key))

    def seen_from(self, folder: Path) -> DraftItem:
        """The source's entry for a model in `folder`, with its path relative to that folder and its columns last."""
        (kind, path), *settings = self.item.content.items()
        if isinstance(path, str) and not is_url(path):
            whole = Path(path).parent.resolve() / Path(path).name
            is_far = Path(path).is_absolute() and not whole.is_relative_to(folder)
            path = Path(path if is_far else os.path.relpath(whole, folder)).as_posix()
        return replace(
            self.item, content=dict([(kind, path), *sorted(settings, key=lambda setting: setting[0] == "columns")])
        )
