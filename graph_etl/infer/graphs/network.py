"""Drafts the model for node and edge files, whatever their format."""

from collections.abc import Sequence

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import ModelDraft
from graph_etl.infer.graphs.ends import Linker
from graph_etl.infer.graphs.files import EdgeFile, GraphFile, NodeFile
from graph_etl.infer.graphs.labels import add_nodes, check_one_entry, choose_entries, ids_of, node_groups
from graph_etl.infer.graphs.relationships import add_relationships
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace

_NO_IDS = Relation("(SELECT '' AS id, '' AS space, '' AS entry WHERE false)", ("id", "space", "entry"))


def add_network(workspace: Workspace, draft: ModelDraft, files: Sequence[GraphFile]) -> None:
    """Fill in a draft's sources, nodes and relationships."""
    for file in files:
        if workspace.count(file.staged.rows):
            draft.sources[file.source] = file.item
        else:
            draft.leave_out(
                file.staged.origins[0], " ".join(["it has no rows to go by.", *file.item.notes]).rstrip(".")
            )
    files = [file for file in files if file.source in draft.sources]
    groups = [group for file in files if isinstance(file, NodeFile) for group in node_groups(workspace, file)]
    choose_entries(workspace, groups)
    ids = workspace.table("ids", ids_of(groups) if groups else _NO_IDS)
    check_one_entry(workspace, ids)
    counted = workspace.table("nodes", ids.where("id IS NOT NULL").group_by(*ids.columns, n="count(*)"))
    keyed = [file for file in files if isinstance(file, NodeFile) and file.key]
    may_conflict = keyed if workspace.rows(counted.where("n > 1").limit(1)) else []
    add_nodes(draft, groups, [file for file in may_conflict if _has_conflicts(workspace, file)])
    for file in keyed:
        if empty := workspace.count(file.staged.rows.where(f"({file.text(*file.key.values())}) IS NULL")):
            file.item.content["on_invalid"] = "skip"
            file.item.notes.append(f"Skipped, and listed in the rejects file: {empty:,} without an id.")
    linker = Linker(workspace, draft, groups, counted)
    add_relationships(workspace, draft, [linker.link(file) for file in files if isinstance(file, EdgeFile)])
    if not draft.nodes:
        raise GraphEtlError(" ".join(["There is nothing to make a model from.", *draft.left_out]))


def _has_conflicts(workspace: Workspace, file: NodeFile) -> bool:
    """Whether rows of one id disagree. Where the last row wins, blanks are filled from the others, and so agree."""
    values = {f"v{number}": file.staged.column(name) for number, name in enumerate(file.staged.kinds)}
    hashes = {name: f"hash({value})" for name, value in values.items()}
    if file.on_conflict == "last":
        hashes = {name: f"CASE WHEN {value} IS NOT NULL THEN {hashes[name]} END" for name, value in values.items()}
    rows = file.staged.rows.select(id=file.text(*file.key.values()), **hashes).where("id IS NOT NULL")
    differs = sql.some(f"min({name}) <> max({name})" for name in hashes)
    return bool(workspace.rows(rows.group_by("id", differs=differs).where("differs").limit(1)))
