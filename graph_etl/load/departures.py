"""Tells a type that reads a topic when it has to read that again, which is far more seldom than nodes are deleted.

A deleted node takes its relationships with it, and their messages lie behind the offsets. That matters only if the node
comes back. So a label remembers digests of such keys, and changes its token `returns` when one is made again.
"""

import uuid
from collections.abc import Callable
from typing import NamedTuple

from graph_etl.graph.state_format import LoadState
from graph_etl.load.difference import Difference
from graph_etl.model.mappings import End, RelationshipMapping
from graph_etl.model.model import Entry, Model
from graph_etl.safe_names import digest
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext
from graph_etl.staging.last_messages import digest_sql

MOST_DEPARTED = 5000  # Beyond these, the types read their topics again, and the rows that lack an end then wait for it.


class EndEvents(NamedTuple):
    """Digests that change when a type's relationships go with deleted nodes, and when such a node comes back."""

    detached: str = ""
    returned: str = ""


def end_events(model: Model, entry: Entry, read: Callable[[str], LoadState]) -> EndEvents:
    """What has happened at the ends of a type that reads a topic, given what reads the state of a label."""
    if not any(model.sources[name].kafka for name in entry.sources):
        return EndEvents()
    labels = sorted({end.name for label in entry.end_labels for end in model.nodes_with(label)})
    states = [read(f"node/{label}") for label in labels]
    tokens = "".join(state.losses.get(entry.name, "") for state in states), "".join(state.returns for state in states)
    return EndEvents(*(token and digest(token, 16) for token in tokens))


def with_departures(context: AssetContext, state: LoadState, difference: Difference, detached: list[str]) -> LoadState:
    """A label's state to save before a difference is written, in which some types lose `detached` relationships."""
    workspace, key, departed = context.workspace, digest_sql(difference.wanted.identity), set(state.departed)
    is_back = f"{key} IN (SELECT unnest({sql.constant(state.departed)}))"
    has_returns = bool(departed) and workspace.count(difference.created.where(is_back)) > 0
    ends = _referring_ends(context.model, context.entry, detached)
    # A `unique` value that an end is found by may go to any other node.
    has_returns |= any(end.key.keys() != context.entry.mappings[0].key.keys() for end in ends)
    if ends:
        keys = workspace.rows(difference.deleted.select(key=key).limit(MOST_DEPARTED + 1))
        departed.update(found for (found,) in keys)
    if has_returns or len(departed) > MOST_DEPARTED:
        return state.updated(departed=[], returns=uuid.uuid4().hex)
    return state.updated(departed=sorted(departed))


def _referring_ends(model: Model, label: Entry, types: list[str]) -> list[End]:
    """The ends at a label of those types that come from other messages than the ones that delete its nodes."""
    own = [(mapping.source, mapping.key) for mapping in label.mappings if mapping.deleted_when]
    return [
        end
        for entry in model.loaded_entries
        for mapping in entry.mappings
        if entry.name in types and isinstance(mapping, RelationshipMapping) and model.source_of(mapping).kafka
        for end in (mapping.start, mapping.end)
        if end.label in label.labels and (mapping.source, end.key) not in own
    ]
