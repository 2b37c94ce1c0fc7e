"""What the steps that load one asset share."""

from dataclasses import dataclass, field
from typing import Protocol

from graph_etl.graph.state_format import AssetState
from graph_etl.load.compare import Difference
from graph_etl.load.holdings import Holdings
from graph_etl.load.layout import Feed
from graph_etl.load.ledger import Ledger
from graph_etl.load.tiles import Sender
from graph_etl.load.window import Window
from graph_etl.load.workspace import Workspace
from graph_etl.model.model import Entry, Model


@dataclass
class Job:
    """One comparison of an entry with the graph. `waiting` has, by mapping, the rows that lack an end."""

    model: Model
    entry: Entry
    window: Window
    feeds: list[Feed]
    state: AssetState
    holdings: Holdings
    ledger: Ledger
    column_labels: list[str] = field(default_factory=list)
    waiting: dict[int, str] = field(default_factory=dict)

    @property
    def workspace(self) -> Workspace:
        """Where the rows are staged."""
        return self.holdings.workspace

    @property
    def sees_everything(self) -> bool:
        """Whether the rows are all that the model has for this label or type."""
        return not self.entry.part and not any(feed.is_slice for feed in self.feeds)


class Changes(Protocol):
    """What has to be written for one label, or for one type between two labels."""

    difference: Difference

    def write(self, sender: Sender) -> None:
        """Make the changes."""

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
