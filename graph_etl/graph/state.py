"""Load state on `_GraphEtl` nodes, one for each label and type, so that it is wiped and backed up with the data."""

import json
import re
from collections.abc import Mapping

from graph_etl.graph import catalog
from graph_etl.graph.connection import Graph
from graph_etl.graph.names import OURS, WORK
from graph_etl.graph.state_format import FORMAT, LoadState
from graph_etl.graph.statements import Statement
from graph_etl.graph.write import Writer

_SAVE = Statement(
    f"CALL () {{ MATCH (old:{OURS}) WHERE old.asset IN $migrated DELETE old }} "
    f"CALL () {{ UNWIND $states AS saved MERGE (s:{OURS} {{asset: saved[0]}}) "
    "SET s.format = $format, s.state = saved[1], "
    "s.revision = CASE WHEN $keeps_entities THEN s.revision ELSE randomUUID() END }",
    seeks=False,
)

_OF_LOADS = f"MATCH (s:{OURS}) WHERE s.asset =~ '(?s)(.+/)?(node|relationship)/.+'"
_DELETE_ALL = Statement(
    f"CALL () {{ {_OF_LOADS} OR s.asset = 'migration' DELETE s }} CALL () {{ MATCH (w:{WORK}) DELETE w }}", seeks=False
)
_DELETE = Statement(f"OPTIONAL MATCH (s:{OURS} {{asset: $asset}}) DELETE s", seeks=False)


def read_state(graph: Graph, name: str) -> LoadState:
    """The state of `node/LABEL` or `relationship/TYPE`. It has no `assets` if nothing was saved."""
    found = _nodes(graph, name)
    if name in found and found[name]["format"] != 1:
        return LoadState.parse(found[name], name)
    states = [LoadState.parse(stored, asset) for asset, stored in found.items()]
    assets = [asset for state in states for asset in state.assets]
    return LoadState(count=max((state.count for state in states), default=0), assets=assets)


def read_states(graph: Graph) -> dict[str, LoadState]:
    """The state of each label and type that has any. Of format 1, only for those that have entities."""
    saved = read_applied_states(graph)
    states = {name: state for name, state in saved.items() if name.startswith(("node/", "relationship/"))}
    if old := _format_1_assets(graph):
        states |= {name: read_state(graph, name) for name in _names_in_use(graph) if any(name in one for one in old)}
    return {name: states[name] for name in sorted(states) if states[name] != LoadState()}


def read_applied_states(graph: Graph) -> dict[str, LoadState]:
    """From one query, each state that can hold an applied model. Format 1 had none."""
    saved = graph.rows(f"{_OF_LOADS} AND s.format <> 1 RETURN s.asset, s.format, s.state ORDER BY s.asset")
    return {name: LoadState.parse(json.loads(state) | {"format": version}, name) for name, version, state in saved}


def delete_states(writer: Writer) -> None:
    """Delete the state of every label and type, in any format, and what is left of an unfinished migration."""
    writer.write_one(_DELETE_ALL)


def delete_state(writer: Writer, name: str) -> None:
    """Delete the state of one label or type."""
    writer.write_one(_DELETE, asset=name)


def save_state(writer: Writer, name: str, state: LoadState, *, keeps_entities: bool = False) -> None:
    """As `save_states`, for one label or type."""
    save_states(writer, {name: state}, keeps_entities=keeps_entities)


def save_states(writer: Writer, states: Mapping[str, LoadState], *, keeps_entities: bool = False) -> None:
    """Replace the states of some labels or types in one transaction behind the fence, like any other write.

    Their revisions are renewed too, unless no entity changes with these states.
    """
    old = _format_1_assets(writer.graph)
    with_old = (name for name in states if any(name in asset for asset in old))
    migrated = [asset for name in with_old for asset in _nodes(writer.graph, name) if asset not in states]
    stored = [[name, json.dumps(state.stored())] for name, state in states.items()]
    writer.write_one(_SAVE, states=stored, migrated=migrated, format=FORMAT, keeps_entities=keeps_entities)


def read_revision(graph: Graph, *names: str) -> str:
    """A token that is renewed before graph-etl changes any entity of some labels or types, even if it then crashes."""
    rows = graph.rows(f"MATCH (s:{OURS}) WHERE s.asset IN $names RETURN s.revision ORDER BY s.asset", names=list(names))
    return "".join(revision or "" for (revision,) in rows)


def _format_1_assets(graph: Graph) -> list[str]:
    return [asset for (asset,) in graph.rows(f"{_OF_LOADS} AND s.format = 1 RETURN s.asset")]


def _nodes(graph: Graph, name: str) -> dict[str, dict[str, object]]:
    """Format 1 had a node for each asset, called [MODEL/]KIND/NAME[/MAPPING]."""
    rows = graph.rows(
        f"MATCH (s:{OURS}) WHERE s.asset = $name OR (s.format = 1 AND s.asset CONTAINS $name) "
        "RETURN s.asset, s.format, s.state ORDER BY s.asset",
        name=name,
    )
    found = {}
    for asset, version, state in rows:
        match = re.fullmatch(rf"(?:(.+?)/)??{re.escape(name)}(?:/(.+))?", asset, re.DOTALL)
        # A label with a slash in it looks like another label's named mapping.
        if match and not (match[2] and f"{name}/{match[2]}" in _names_in_use(graph)):
            found[asset] = json.loads(state) | {"format": version, "model": match[1], "part": match[2]}
    return found


def _names_in_use(graph: Graph) -> list[str]:
    """`node/LABEL` and `relationship/TYPE` for each label and type that has entities."""
    return [
        *(f"node/{name}" for name in catalog.labels(graph)),
        *(f"relationship/{name}" for name in catalog.relationship_types(graph)),
    ]
