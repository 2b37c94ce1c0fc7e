"""What the steps that load one asset share."""

from dataclasses import dataclass, field
from typing import Protocol

from graph_etl.graph.state_format import AssetState
from graph_etl.load.compare import Difference
from graph_etl.load.feed import Feed
from graph_etl.load.holdings import Holdings
from graph_etl.load.ledger import Ledger
from graph_etl.load.memory import Memory
from graph_etl.load.picking import Picks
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
    memory: Memory
    holdings: Holdings
    ledger: Ledger
    column_labels: list[str] = field(default_factory=list)
    waiting: dict[int, list[str]] = field(default_factory=dict)

    @property
    def workspace(self) -> Workspace:
        """Where the rows are staged."""
        return self.holdings.workspace

    @property
    def state(self) -> AssetState:
        """What the asset's earlier loads saved."""
        return self.memory.own

    @property
    def own_feeds(self) -> list[Feed]:
        """The feeds of the entry's own mappings."""
        return [feed for feed in self.feeds if feed.lent is None]

    @property
    def sees_everything(self) -> bool:
        """Whether the rows are all that the model has for this label or type."""
        return not self.entry.part and not any(feed.is_slice for feed in self.own_feeds)


class Changes(Protocol):
    """What has to be written for one label, or for one type between two labels."""

    @property
    def difference(self) -> Difference:
        """What to create, update and delete."""

    @property
    def picks(self) -> Picks:
        """The entities that were looked at."""

    @property
    def is_to_one(self) -> bool:
        """Whether a new entity may replace another."""

    @property
    def losses(self) -> list[str]:
        """What the changes delete, as `LoadState.losses` names it."""

    def pretend(self) -> None:
        """Let the rest of a plan see these changes as made."""

    def write(self, sender: Sender) -> None:
        """Make the changes."""

    def named(self, rows: str) -> str:
        """A relation with one more column, `entity`, which tells users which one a row is."""
