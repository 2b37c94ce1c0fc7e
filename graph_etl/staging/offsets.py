"""Each mapping's offsets: how far its topic has been read."""

from graph_etl.graph.state_format import AssetState, Mark, TopicMark
from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Model
from graph_etl.sources.topics import Position
from graph_etl.staging.context import AssetContext
from graph_etl.staging.cursors import state_key
from graph_etl.staging.waiting_rows import with_waiting_rows
from graph_etl.staging.window import Slice


def topic_slices(model: Model, mapping: Mapping, state: AssetState, *, full: bool) -> tuple[Slice, Slice]:
    """All of a mapping's messages, and those of them that a load has to read.

    Where a watermark would be dropped, offsets stay and the topic is read again from its start: they still show whether
    unread messages were lost, and hold the rows that wait. So do those of the mapping as it was before an edit.
    """
    settings, saved = model.source_of(mapping).kafka, state.marks.get(state_key(model, mapping))
    assert settings
    found = (mark.topic for mark in ([saved] if saved else state.marks.values()))
    marks = tuple(mark for mark in found if mark and mark.name == settings.topic)
    whole = Slice(position=Position(marks, allows_loss=full))
    if full or not saved or marks[0].is_outdated:
        return whole, whole
    return whole, Slice(since=saved.value, position=Position(marks, rereads=False, repeats_all=False))


def next_offsets(context: AssetContext) -> dict[str, Mark]:
    """The offsets to save once the changes are written, with the rows that go on waiting."""
    marks = {}
    for input in context.own_inputs:
        if (read := input.source.topic) and (settings := input.source.settings.kafka):
            context.ledger.warnings.extend(line for line in read.warnings if line not in context.ledger.warnings)
            ends = {partition: offsets.stop for partition, offsets in read.offsets.items()}
            mark = with_waiting_rows(context, input, TopicMark(name=settings.topic, id=read.topic_id, offsets=ends))
            shown = f"{settings.topic} at {'/'.join(map(str, ends.values()))}"
            marks[state_key(context.model, input.mapping)] = Mark(value=shown, topic=mark)
    return marks


def outdated(marks: dict[str, Mark]) -> dict[str, Mark]:
    """What is left of marks once the graph has lost some of what they cover: offsets, which call for a new read."""
    return {key: mark.updated(topic=mark.topic.updated(is_outdated=True)) for key, mark in marks.items() if mark.topic}
