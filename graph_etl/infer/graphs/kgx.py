"""Reads KGX, the exchange format of knowledge graphs that follow the Biolink Model."""

from collections.abc import Iterator, Sequence
from typing import Any

from graph_etl.infer.draft import ModelDraft
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.kinds import without_packing
from graph_etl.infer.files.reading import read_file
from graph_etl.infer.graphs.files import EdgeFile, FileEnd, GraphFile, NodeFile, storable
from graph_etl.infer.names import Namer, source_name
from graph_etl.sources.reader import EmptyFile
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace

ROOT_CATEGORY = "biolink:NamedThing"
_TRIPLE = ("subject", "predicate", "object")
_LIST = {"type": "list", "separator": "|", "format": "neo4j"}
# These are lists even where no row has two items.
_LISTS = {"category", "provided_by", "publications", "qualifiers", "same_as", "synonym", "xref", "xrefs"}
_LISTS |= {"aggregator_knowledge_source", "supporting_data_source"}
_SINGLE = {"id", "name", "description", *_TRIPLE}


def is_kgx(start: str) -> bool:
    """Whether a file's first text has Biolink's names, and a column or key that holds them."""
    return "biolink:" in start and ("category" in start or all(name in start for name in _TRIPLE))


def read_kgx(workspace: Workspace, sources: Sequence[FoundSource], draft: ModelDraft) -> Iterator[GraphFile]:
    """The node and edge files among some sources."""
    namer = Namer()
    for found in sources:
        if without_packing(found.item.content.get("csv", "")).lower().endswith(".tsv"):
            found.add_layout("KGX's TSV has no quotes, escapes or footer.", quote="", escape="none", footer=0)
        try:
            staged = read_file(workspace, found, ())
        except EmptyFile:
            draft.leave_out(found.origin, "it is empty")
            continue
        columns = list(staged.kinds)
        is_edges = set(_TRIPLE) <= set(columns)
        if not is_edges and "id" not in columns:
            draft.leave_out(found.origin, "it has neither a node's id nor an edge's subject, predicate and object")
            continue
        for name in _list_columns(workspace, staged):
            found.item.content.setdefault("columns", {})[name] = _LIST
            found.item.remarks.pop(name, None)
        stored = {name: name for name in columns if not (is_edges and name in _TRIPLE)}
        shared: dict[str, Any] = {
            "source": namer.name(source_name(found.name)),
            "item": found.item,
            "staged": staged,
            "key": {"id": "id"} if "id" in columns else {},
            "properties": storable(stored, found.origin, draft),
        }
        if is_edges:
            ends = FileEnd(("subject",)), FileEnd(("object",))
            fallback = "biolink:related_to"
            yield EdgeFile(
                **shared,
                ends=ends,
                type_column="predicate",
                fallback=fallback,
                makes_ends=True,
                bare_label=ROOT_CATEGORY,
            )
        else:
            category = "category" if "category" in columns else None
            yield NodeFile(**shared, labels=[ROOT_CATEGORY], label_column=category, label_list=_LIST)


def _list_columns(workspace: Workspace, staged: StagedSource) -> list[str]:
    """The text columns of a table that hold lists. JSON has lists of its own."""
    texts = [name for name, kind in staged.kinds.items() if str(kind) == "string" and name not in _SINGLE]
    return [
        name
        for name in (texts if staged.settings.kind == "csv" else ())
        if name in _LISTS or workspace.rows(staged.rows.where(f"contains({staged.column(name)}, '|')").limit(1))
    ]
