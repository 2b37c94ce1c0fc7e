"""The reasons to leave a folder's previous export as it is."""

from graph_etl.errors import GraphEtlError
from graph_etl.export.draft import Draft
from graph_etl.graph import catalog, mirror, read, restoring
from graph_etl.graph.catalog import UNLABELLED
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes

GRANT = "Export as a user with SHOW CONSTRAINT and SHOW INDEX, which the built-in role `reader` has"
SHOWN_LABELS = 5


def check_same_graph(graph: Graph, draft: Draft) -> None:
    """Fail if the database is empty, is another one, or is only half restored."""
    files = draft.previous.files
    exported = {name for file in files for name in ([file.name] if file.kind == "node" else file.ends)}
    exported = exported - set(mirror.LABELS) or exported  # An export's own run may put these into an empty database.
    if not exported:
        return
    if restoring.read_marker(graph):
        cause = "holds an unfinished restore"
    elif not _holds_any(graph, exported):
        names = [name or "unlabelled nodes" for name in sorted(exported)]
        cause = f"holds none of its labels ({', '.join(names[:SHOWN_LABELS])}{', ...' * (len(names) > SHOWN_LABELS)})"
    else:
        return
    raise GraphEtlError(
        f"The export in {draft.folder.shown} stays as it is, since the database {graph.database!r} at "
        f"{graph.settings.uri} {cause}. Check NEO4J_URI and NEO4J_DATABASE, or export to another folder. "
        "To replace it anyway, give --replace, or `replace: true` under the model's `export`."
    )


def _holds_any(graph: Graph, labels: set[str]) -> bool:
    """The nodes are counted, since the catalog also lists a label that has only a constraint or an index."""
    if labels == {UNLABELLED}:
        return bool(catalog.nodes_of(graph, UNLABELLED).items)
    return any(read.count(graph, Nodes(name)) for name in labels - {UNLABELLED})


def check_schema_is_kept(draft: Draft, unread: list[catalog.SchemaPart]) -> None:
    """Fail if the previous export has constraints or indexes, and this user may not list them."""
    if lost := [name for name in unread if getattr(draft.previous, name)]:
        raise GraphEtlError(
            f"The export in {draft.folder.shown} has {' and '.join(lost)}, which this user may not list, so it stays "
            f"as it is. {GRANT}, or to another folder."
        )
