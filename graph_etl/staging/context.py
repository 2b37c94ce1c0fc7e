"""What the runner hands to a target, and what a target has to provide."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from graph_etl.graph.state_format import AssetState
from graph_etl.model.model import Entry, Model
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.outcome import Written
from graph_etl.staging.progress import Progress
from graph_etl.staging.source_cache import SourceCache
from graph_etl.staging.window import Window
from graph_etl.staging.workspace import Workspace


@dataclass(frozen=True)
class AssetContext:
    """One asset within a run. `workspace` is the asset's own scope, and `inputs` is empty until the read step."""

    model: Model
    entry: Entry
    window: Window
    sources: SourceCache
    workspace: Workspace
    progress: Progress
    ledger: Ledger
    inputs: list[MappingInput]

    @property
    def own_inputs(self) -> list[MappingInput]:
        """The inputs of the entry's own mappings, without those that it borrows from other assets."""
        return [input for input in self.inputs if not input.is_borrowed]


class Target[Staged, Compared](Protocol):
    """Where one asset's rows go: the graph, a plan for it, a table or a file."""

    @property
    def state(self) -> AssetState:
        """What the asset's earlier loads saved."""

    @property
    def other_states(self) -> Mapping[Entry, AssetState]:
        """The same for the other assets that load the same entities."""

    def stage(self, context: AssetContext, /) -> Staged:
        """Turn the inputs' rows into the entities that they describe."""

    def compare(self, context: AssetContext, staged: Staged, /) -> Compared:
        """Find what has to change. Reasons to write nothing go into the ledger."""

    def write(self, context: AssetContext, changes: Compared, /) -> Written:
        """Make the changes, or in a plan only note them."""


class MoreRowsNeeded(Exception):
    """Rows that were not read could change the result. Nothing was written; the runner starts over with `inputs`."""

    def __init__(self, inputs: list[MappingInput]) -> None:
        self.inputs = inputs
