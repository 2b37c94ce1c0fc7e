"""What loads remember, on `_GraphEtl` nodes, so that it is wiped and backed up with the data."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.graph.names import OURS
from graph_etl.graph.statements import Statement
from graph_etl.graph.write import Writer

FORMAT = 1
_SAVE = Statement(f"MERGE (s:{OURS} {{asset: $asset}}) SET s.format = $format, s.state = $state", seeks=False)


@dataclass(frozen=True)
class LoadState:
    """One asset's memory.

    `marks` has each mapping's cursor under a fingerprint of the mapping, and `count` the number of entities
    when they were set. `labels` are those that came from a column, and `columns` those of each source.
    """

    marks: dict[str, Any] = field(default_factory=dict)
    count: int = 0
    partitions: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)


def read_state(graph: Graph, asset: str) -> LoadState:
    """What the last load of an asset saved."""
    for version, state in graph.rows(f"MATCH (s:{OURS} {{asset: $asset}}) RETURN s.format, s.state", asset=asset):
        if version > FORMAT:
            raise GraphEtlError(f"A newer graph-etl loaded {asset} (state format {version}). Upgrade this one.")
        return LoadState(**json.loads(state))
    return LoadState()


def save_state(writer: Writer, asset: str, state: LoadState) -> None:
    """Save it behind the fence, like any other write."""
    writer.write_one(_SAVE, asset=asset, format=FORMAT, state=json.dumps(asdict(state)))
