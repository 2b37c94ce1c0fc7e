"""Makes an index or a uniqueness constraint that a model asks for, and tells how an existing one differs from it."""

import neo4j

from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.names import quote
from graph_etl.graph.restoring import creation
from graph_etl.graph.schema import INDEX_SECONDS


def ensure(graph: Graph, wanted: Definition) -> dict[str, int]:
    """Make an index or constraint if it is missing, and wait until it is online. Returns Neo4j's counters."""
    added = {}
    if not (found := _find(graph, wanted)):
        options = " OPTIONS $options" if wanted.config else ""
        counters = graph.run(creation(wanted) + options, {"options": {"indexConfig": wanted.config}}).summary.counters
        added = {name: getattr(counters, name) for name in ("indexes_added", "constraints_added")}
        found = _find(graph, wanted)
    what = f"The {wanted.type} index on {wanted.on[0]}({', '.join(wanted.properties)})"
    if not found:
        raise GraphEtlError(f"{what} cannot be made, since another is called {wanted.name!r}. Choose another `name`.")
    if (wanted.is_unique or not found["is_unique"]) and (
        changes := differences(wanted, found["name"], found["config"])
    ):
        raise GraphEtlError(f"{what} would change its {changes}. Run DROP INDEX {quote(found['name'])} and load again.")
    try:
        if found["state"] != "ONLINE":
            graph.rows("CALL db.awaitIndex($name, $seconds)", name=found["name"], seconds=INDEX_SECONDS)
    except ServerError as error:
        mend = f"If the index has failed, mend the cause, run DROP INDEX {quote(found['name'])} and load again."
        raise ServerError(f"{what} did not come online: {error} {mend}", error.code) from None
    return added


def exists(graph: Graph, wanted: Definition) -> bool:
    """Whether the properties have an index of this type. A constraint and a range index count as the same."""
    return bool(_show(graph, wanted))


def differences(wanted: Definition, name: str, config: dict[str, object]) -> str:
    """In words, what an index with this name and configuration has to change. Settings that it lacks fit any."""
    pairs: dict[str, tuple[object, object]] = {"name": (name, wanted.name or name)}
    pairs |= {key.rpartition(".")[2]: (config.get(key, value), value) for key, value in wanted.config.items()}
    changed = {setting: pair for setting, pair in pairs.items() if pair[0] != pair[1]}
    return " and ".join(f"{setting.replace('_', ' ')} from {old} to {new}" for setting, (old, new) in changed.items())


def _find(graph: Graph, wanted: Definition) -> neo4j.Record | None:
    return next((index for index in _show(graph, wanted) if index["is_unique"] or not wanted.is_unique), None)


def _show(graph: Graph, wanted: Definition) -> list[neo4j.Record]:
    return graph.rows(
        "SHOW INDEXES YIELD name, type, entityType, labelsOrTypes, properties, owningConstraint, state, options "
        "WHERE [type, entityType, labelsOrTypes, properties] = $wanted "
        "RETURN name, owningConstraint IS NOT NULL AS is_unique, state, coalesce(options.indexConfig, {}) AS config",
        wanted=[
            "RANGE" if wanted.is_unique else wanted.type.upper(),
            wanted.entity.upper(),
            wanted.on,
            wanted.properties,
        ],
    )
