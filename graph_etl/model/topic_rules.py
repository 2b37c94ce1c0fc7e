"""Rules for the mappings and outputs that read a Kafka topic."""

from collections.abc import Iterator

from graph_etl.model.faults import Fault
from graph_etl.model.kafka import MESSAGE_COLUMNS
from graph_etl.model.mappings import Mapping, RelationshipMapping
from graph_etl.model.model import Model
from graph_etl.model.sharing import same_entities, sharing_mappings


def list_owner(model: Model, mapping: Mapping) -> str:
    """The side, `a` or `b`, whose last message lists all its relationships of a mapping. For most there is none.

    That takes an exploded list at the other side, and a `delete` for the topic's deletions.
    """
    takes_deletions = model.source_of(mapping).kafka and set(mapping.deleted_when) & set(MESSAGE_COLUMNS)
    if not isinstance(mapping, RelationshipMapping) or not takes_deletions or mapping.is_to_one:
        return ""
    lists = tuple(f"{path}." for path in mapping.explode)
    ends = {"a": mapping.start, "b": mapping.end}
    sides = [side for side, end in ends.items() if not any(f"{name}.".startswith(lists) for name in end.key.values())]
    return sides[0] if len(sides) == 1 else ""


def topic_faults(model: Model) -> Iterator[Fault]:
    """What cannot be done with a source that shows only its changes."""
    for name in (name for name, source in model.sources.items() if source.kafka and model.is_queried(name)):
        cause = "a `sql` source cannot read a topic, which has changes and not rows. Map it to the graph directly."
        yield Fault(("sources", name), cause)
    for entry in (entry for entry in model.loaded_entries if all(name in model.sources for name in entry.sources)):
        for place, mapping in zip(entry.places, entry.mappings, strict=True):
            if not model.source_of(mapping).kafka:
                continue
            if entry.kind == "output":
                cause = "an output cannot read a `kafka` source. Load it into the graph, and read that with `cypher`."
                yield Fault((*place, "source"), cause)
            elif entry.is_open_set:
                yield Fault((*place, "type"), "offsets are saved for each type, so list the `values` of `type`.")
            elif mapping.deletes_missing:
                cause = "a topic does not show what is missing. For its deletes, give `delete: {when: _deleted}`."
                yield Fault((*place, "delete"), cause)
            elif (
                list_owner(model, mapping)
                and sum(same_entities(mapping, other) for other in sharing_mappings(model, entry)) > 1
            ):
                cause = "a message's list replaces what another mapping gives too. Give that one a type of its own."
                yield Fault((*place, "delete"), cause)
