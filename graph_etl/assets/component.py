"""A model as a Dagster Component, for projects that `dg` manages."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import dagster as dg
from dagster.components.utils.translation import TranslationFn, TranslationFnResolver
from pydantic import BaseModel, Field

from graph_etl.assets.build import build_definitions
from graph_etl.assets.resource import Neo4jResource
from graph_etl.assets.specs import GraphEtlTranslator, ModelPart
from graph_etl.infer.saving import MODEL_NAME, copy_example
from graph_etl.model.parse import load_model


class ScaffoldOptions(BaseModel):
    """The options of `dg scaffold defs`."""

    model: str | None = Field(None, description="A model that exists. The default is a copy of the shop example.")


class GraphEtlScaffolder(dg.Scaffolder[ScaffoldOptions]):
    """Scaffolds a component that is ready to load."""

    @classmethod
    def get_scaffold_params(cls) -> type[ScaffoldOptions]:
        return ScaffoldOptions

    def scaffold(self, request: dg.ScaffoldRequest[ScaffoldOptions]) -> None:
        if given := request.params.model:
            load_model(given)
        else:
            copy_example("shop", request.target_path / MODEL_NAME)
        model = Path(os.path.relpath(given, request.target_path)).as_posix() if given else MODEL_NAME
        dg.scaffold_component(request, {"path": model})


class Neo4jOptions(dg.Model, dg.Resolvable):
    """The fields of a `Neo4jResource`, with the secrets kept out of the file."""

    uri: str | None = None
    username: str | None = None
    password_env: str | None = Field(None, description="The environment variable that holds the password.")
    database: str | None = None
    writers: int | None = None
    batch_size: int | None = None
    client_id: str | None = None
    client_secret_env: str | None = Field(None, description="The environment variable that holds the OAuth2 secret.")
    token_url: str | None = None
    scope: str | None = None
    driver: dict[str, Any] | None = Field(None, description="The driver's options, such as connection_timeout.")

    def resource(self) -> Neo4jResource:
        """The resource with these options. Secrets are read only when a run needs them."""
        given = self.model_dump(exclude_none=True)
        secrets = {name.removesuffix("_env"): dg.EnvVar(given.pop(name)) for name in [*given] if name.endswith("_env")}
        return Neo4jResource(**given, **secrets)


@dg.scaffold_with(GraphEtlScaffolder)
@dataclass
class GraphEtlComponent(dg.Component, dg.Resolvable, GraphEtlTranslator):
    """Loads a graph-etl model's tables into Neo4j and back out, with one asset for each label, type and output."""

    path: Annotated[str, dg.Resolver.default(description="The model file, relative to this folder.")] = MODEL_NAME
    data: Annotated[str | None, dg.Resolver.default(description="A folder or URL for the model's relative paths.")] = (
        None
    )
    neo4j: Annotated[
        Neo4jOptions | None, dg.Resolver.default(description="The default is what the NEO4J_ variables name.")
    ] = None
    translation: Annotated[TranslationFn[ModelPart] | None, TranslationFnResolver(lambda part: {"part": part})] = None

    @classmethod
    def get_spec(cls) -> dg.ComponentTypeSpec:
        return dg.ComponentTypeSpec(tags=["neo4j"])

    def get_asset_spec(self, part: ModelPart) -> dg.AssetSpec:
        """The spec for one part of the model. Override this where `translation` is not enough."""
        return self.translation(part.spec, part) if self.translation else part.spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        folder = context.path.parent if context.path.is_file() else context.path
        neo4j = self.neo4j.resource() if self.neo4j else None
        data = self.data if not self.data or "://" in self.data else folder / self.data
        return build_definitions(folder / self.path, neo4j, self, data)
