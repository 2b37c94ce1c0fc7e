"""Files whose rows are nodes or relationships, in the one form that all graph formats are read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graph_etl.graph.names import is_ours
from graph_etl.infer.draft import DraftItem, ModelDraft
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.reading import valid_rows, with_layout
from graph_etl.infer.names import Namer
from graph_etl.safe_names import sql_identifier
from graph_etl.staging import sql
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace

# The settings that type a source's columns. A `sql` source takes them over, so that it passes on the file's own text.
_TYPING = ("decimal", "columns")


@dataclass(eq=False, kw_only=True)
class GraphFile:
    """A staged file. `key` and `properties` have the column of each property. `on_conflict` settles repeated keys."""

    source: str
    item: DraftItem
    staged: StagedSource
    key: dict[str, str]
    properties: dict[str, str]
    on_conflict: str = "last"

    def text(self, *columns: str) -> str:
        """SQL for the text by which these columns identify something, which is NULL if any of them is empty."""
        return " || chr(31) || ".join(f"nullif(trim({self.staged.column(name)}::VARCHAR), '')" for name in columns)

    def declare(self, column: str, declared: Any) -> None:
        """Give a column its entry under the source's `columns`."""
        self.item.content.setdefault("columns", {})[column] = declared

    def new_column(self, name: str) -> str:
        """A name that is neither a column nor a property yet."""
        return Namer([*self.staged.header, *self.key, *self.properties]).name(name)

    def numbering(self) -> str:
        """The column that numbers the rows, which the source gets if it has none."""
        return str(self.item.content.setdefault("row_number", self.new_column("row_number")))


@dataclass(eq=False, kw_only=True)
class NodeFile(GraphFile):
    """Nodes whose keys are unique within `space`.

    All nodes have `labels`. `label_list` declares `label_column` as a list. `fallback` is for nodes without a label.
    """

    space: str = ""
    labels: list[str] = field(default_factory=list)
    label_column: str | None = None
    label_list: dict[str, str] = field(default_factory=dict)
    fallback: str = "Node"


class FileEnd(NamedTuple):
    """The columns that name the node at one end, and the space in which they do."""

    columns: tuple[str, ...]
    space: str = ""


@dataclass(eq=False, kw_only=True)
class EdgeFile(GraphFile):
    """Relationships. Those without a value in `type_column` have the type `fallback`."""

    ends: tuple[FileEnd, FileEnd]
    type_column: str | None = None
    fallback: str = "RELATED_TO"
    makes_ends: bool = False  # Whether an end that no node file has becomes a node.
    bare_label: str = "Node"  # The label of those nodes, if there is no node file at all.


def stage_rows(workspace: Workspace, found: FoundSource) -> StagedSource:
    """Stage the valid rows of a file that a program wrote, in which a last row is never a total."""
    staged = with_layout(workspace, found)
    if found.item.content.get("footer"):
        found.drop_layout("footer")
        found.add_layout("The last rows look like a total or notes, and are loaded all the same.", footer=0)
        staged = with_layout(workspace, found)
    found.item.notes += [line.sentence for line in staged.passed_over]
    return valid_rows(workspace, found, staged)


def storable(properties: Mapping[str, str], origin: str, draft: ModelDraft) -> dict[str, str]:
    """The properties whose names a model may use. The others are recorded as left out."""
    unfit = {name for name in properties if is_ours(name) or not name.strip()}
    for name in sorted(unfit):
        draft.leave_out(f"{properties[name]} of {origin}", f"no property may be called {name!r}")
    return {name: column for name, column in properties.items() if name not in unfit}


def field_keys(key: Mapping[str, Any], properties: Mapping[str, str]) -> dict[str, Any]:
    """A mapping's `key` and `properties`, as far as it has any."""
    others = {name: column for name, column in properties.items() if name not in key}
    given = {"key": alone(_fields(key)) if key else None, "properties": _fields(others)}
    return {name: value for name, value in given.items() if value}


def _fields(columns: Mapping[str, Any]) -> list[Any]:
    return [column if name == column else {name: column} for name, column in columns.items()]


def alone(items: Sequence[Any]) -> Any:
    """A list, or its only item."""
    return items[0] if len(items) == 1 else list(items)


def add_lookup(draft: ModelDraft, file: GraphFile, added: Mapping[str, str], joins: Sequence[str] = ()) -> str:
    """Add a `sql` source with a file's rows as `edge` and with more columns, and give its name."""
    selected = ",\n".join(["SELECT edge.*", *(f"  {value} AS {sql_identifier(name)}" for name, value in added.items())])
    content = {"sql": "\n".join([selected, f"FROM {sql_identifier(file.source)} AS edge", *joins])}
    content |= {key: file.item.content[key] for key in ("on_invalid",) if key in file.item.content}
    content |= {key: file.item.content.pop(key) for key in _TYPING if key in file.item.content}
    name = Namer(draft.sources).name(f"{file.source}_with_ends")
    note = f"The rows of {file.source} do not show {sql.listed(added)}, which this query finds."
    draft.sources[name] = DraftItem(content, [note], file.item.remarks)
    return name
