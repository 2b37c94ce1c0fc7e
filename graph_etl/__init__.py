"""Tables into Neo4j and back out, as Dagster assets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graph_etl.errors import GraphEtlError

if TYPE_CHECKING:
    from graph_etl.assets.build import build_definitions
    from graph_etl.assets.component import GraphEtlComponent
    from graph_etl.assets.resource import Neo4jResource
    from graph_etl.assets.specs import GraphEtlTranslator, ModelPart

__all__ = [
    "GraphEtlComponent",
    "GraphEtlError",
    "GraphEtlTranslator",
    "ModelPart",
    "Neo4jResource",
    "build_definitions",
]

# Imported on first use, so that commands which need no Dagster do not pay for it.
_MODULES = {
    "GraphEtlComponent": "component",
    "GraphEtlTranslator": "specs",
    "ModelPart": "specs",
    "Neo4jResource": "resource",
    "build_definitions": "build",
}


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]  # `dg` finds components through dir().


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"graph_etl.assets.{_MODULES[name]}"), name)
