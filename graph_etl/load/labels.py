"""Extra labels, staged and compared as fields that are true or false."""

from graph_etl.graph.names import OURS
from graph_etl.graph.values import BOOLEAN
from graph_etl.load import sql
from graph_etl.load.conditions import kept
from graph_etl.load.job import Job
from graph_etl.load.layout import Layout
from graph_etl.load.mapped import MappedRows
from graph_etl.model.mappings import ExtraLabel, NodeMapping
from graph_etl.model.sharing import host_labels

MOST_LABELS = 200
_IS_UNFIT = f"(starts_with(name, '{OURS}') OR contains(name, chr(0)) OR strlen(name) > 1000)"


class ExtraLabels:
    """Adds a field to the layout for each label that the mappings give, or gave in an earlier load."""

    def __init__(self, job: Job, layout: Layout, builders: list[MappedRows]) -> None:
        self._layout = layout
        # Another entry would take such nodes for its own, and might delete them.
        self._taken = [
            each.name for each in job.model.loaded_entries if each.kind == "node" and each.name != job.entry.name
        ]
        own = [rows for rows in builders if rows.feed.lent is None]
        found = {name for rows in own for name in self._values(job, rows)} | set(job.state.labels)
        job.column_labels = sorted(found - {job.entry.name, *self._taken})
        self._label = job.entry.name
        if set(host_labels(job.model, self._label)) & set(job.entry.labels):  # A host's nodes may lack this label.
            layout.add(self._label, BOOLEAN, layout.own, is_label=True)
        for name in dict.fromkeys([*job.entry.labels[1:], *job.column_labels]):
            owners = [
                rows.feed
                for rows in builders
                if any(each.name == name or (each.column and name in found) for each in _extras(rows))
                or any(_gives_by_where(other, rows, name) for other in own)
            ]
            if any(feed.lent is None for feed in owners):
                layout.add(name, BOOLEAN, owners, is_label=True)
        self.on_all = [
            value
            for value in layout.values
            if value.is_label and all(any(each.name == value.name for each in _extras(rows)) for rows in own)
        ]

    def select(self, rows: MappedRows) -> None:
        """Select for each label whether a row has it; NULL where its columns are blank."""
        lists = [_names(rows, each.column) for each in _extras(rows) if each.column]
        for names in lists:
            is_taken = f"list_has_any({names}, {sql.constant(self._taken)}::VARCHAR[])"
            rows.refuse(is_taken, "its label is one that another entry loads. Change the value, or use `where`.")
            rows.refuse(
                f"len(list_filter({names}, lambda name: {_IS_UNFIT})) > 0", "its label is not a name that may be used."
            )
        for value in (value for value in self._layout.values if value.is_label):
            if value.name == self._label or any(each.name == value.name for each in _extras(rows)):
                rows.selected[value.column] = "true"
            elif rows.feed in self._layout.owners[value.column]:
                names = f"list_concat({sql.listed([*lists, '[]'])})"
                rows.selected[value.column] = (
                    f"CASE WHEN len({names}) > 0 THEN list_contains({names}, {sql.constant(value.name)}) END"
                )

    @staticmethod
    def _values(job: Job, rows: MappedRows) -> list[str]:
        found: list[str] = []
        for column in (each.column for each in _extras(rows) if each.column):
            is_loaded = rows.feed.in_partitions_sql((*rows.feed.slice.partitions, *rows.feed.loaded_partitions))
            counted = f"{rows.base} WHERE reason IS NULL AND {is_loaded} AND {kept(rows.feed)}"
            names = f"SELECT unnest({_names(rows, column)}) AS name FROM {counted}"
            found += (
                name
                for (name,) in job.workspace.rows(
                    f"SELECT DISTINCT name FROM ({names}) WHERE NOT {_IS_UNFIT} LIMIT {MOST_LABELS + 1}"
                )
            )
            if len(found) > MOST_LABELS:
                cause = f"{column} has over {MOST_LABELS} values, too many for labels. Load it as a property."
                raise job.model.error((*rows.feed.place, "labels"), cause)
        return found


def _extras(rows: MappedRows) -> tuple[ExtraLabel, ...]:
    assert isinstance(rows.feed.mapping, NodeMapping)
    return rows.feed.mapping.labels


def _gives_by_where(giver: MappedRows, rows: MappedRows, label: str) -> bool:
    """Whether the same rows, for the same nodes, get a label from another mapping if they meet its `where`."""
    theirs, ours = giver.feed.mapping, rows.feed.mapping
    is_same = (theirs.source, theirs.key) == (ours.source, ours.key)
    return is_same and bool(theirs.where) and any(each.name == label for each in _extras(giver))


def _names(rows: MappedRows, column: str) -> str:
    """SQL for the list of labels in a row's column, which may hold one or a list."""
    value = rows.feed.source.column(column)
    values = value if rows.feed.kind(column).is_list else f"[{value}]"
    return f"list_filter(list_transform({values}, lambda given: trim(given::VARCHAR)), lambda name: name <> '')"
