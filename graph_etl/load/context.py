"""What the steps of a load into Neo4j share."""

from dataclasses import dataclass

from graph_etl.graph.entities import TYPE_COLUMN
from graph_etl.load.current_graph import CurrentGraph
from graph_etl.load.open_set import RecalledSet
from graph_etl.load.state import RecalledState
from graph_etl.staging.context import AssetContext


@dataclass(frozen=True)
class LoadContext(AssetContext):
    """An asset's context, with the graph as it is and the load state."""

    current: CurrentGraph
    recalled: RecalledState

    @property
    def open_set(self) -> RecalledSet | None:
        """The asset's types, if it loads whatever types a column holds."""
        return self.recalled if isinstance(self.recalled, RecalledSet) else None

    @property
    def type_columns(self) -> list[str]:
        """The column that holds each relationship's type, if the asset has several."""
        return [TYPE_COLUMN] if self.open_set else []

    @property
    def sees_everything(self) -> bool:
        """Whether the rows are all that the model has for this label or type."""
        return not self.entry.part and not any(input.is_slice for input in self.own_inputs)
