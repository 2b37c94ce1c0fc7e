"""What the steps of a load into Neo4j share."""

from dataclasses import dataclass

from graph_etl.load.current_graph import CurrentGraph
from graph_etl.load.state import RecalledState
from graph_etl.staging.context import AssetContext


@dataclass(frozen=True)
class LoadContext(AssetContext):
    """An asset's context, with the graph as it is and the load state."""

    current: CurrentGraph
    recalled: RecalledState

    @property
    def sees_everything(self) -> bool:
        """Whether the rows are all that the model has for this label or type."""
        return not self.entry.part and not any(input.is_slice for input in self.own_inputs)
