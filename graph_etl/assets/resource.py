"""The connection to Neo4j, for our assets and for users' own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from graph_etl.errors import UsageError
from graph_etl.safe_names import digest
from graph_etl.settings import ACCOUNT, Neo4jSettings, check_addresses, neo4j_settings, read_dotenv

if TYPE_CHECKING:
    import neo4j
    import pandas as pd

FieldList = str | Mapping[str, str] | Sequence[str | Mapping[str, str]]
# Dagster stores a resource's fields as plain text. So a literal secret stays here, and Dagster gets a placeholder.
_SECRETS: dict[str, str] = {}
_SECRET_FIELDS = ("password", "client_secret")


class Neo4jResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """A Neo4j database. Without `uri`, the NEO4J_ variables name it; without those, a local one is started."""

    uri: str | None = Field(default=None, description="Such as neo4j+s://host.")
    username: str | None = None
    password: str | None = Field(default=None, json_schema_extra={"dagster__is_secret": True})
    database: str | None = Field(default=None, description="The default is the user's home database.")
    writers: int | None = Field(default=None, description="Transactions at once. The default is one per core.")
    batch_size: int | None = Field(default=None, description="Rows per transaction. The default suits the rows.")
    client_id: str | None = Field(default=None, description="To log in with OAuth2 instead of a password.")
    client_secret: str | None = Field(default=None, json_schema_extra={"dagster__is_secret": True})
    token_url: str | None = Field(default=None, description="The OAuth2 provider's token endpoint.")
    scope: str | None = None
    driver: dict[str, Any] | None = Field(default=None, description="Options such as connection_timeout.")

    def __init__(self, **fields: Any) -> None:
        literal = {name: value for name, value in fields.items() if type(value) is str}
        check_addresses(literal.get("uri"), literal.get("token_url"))  # Before Dagster can store a secret in one.
        for name in _SECRET_FIELDS:
            if name in literal and literal[name] not in _SECRETS:
                fields[name] = _placeholder(literal[name], f"{fields.get('uri')} {fields.get('username')}")
        super().__init__(**fields)

    def settings(self) -> Neo4jSettings:
        """The fields with their environment variables and defaults filled in."""
        read_dotenv()
        account = {name: _resolved(getattr(self, name)) for name in ACCOUNT}
        account |= {name: _SECRETS.get(account[name] or "", account[name]) for name in _SECRET_FIELDS}
        driver = {name: _resolved(value) for name, value in (self.driver or {}).items()}
        return neo4j_settings(
            _resolved(self.uri), writers=self.writers, batch_size=self.batch_size, driver=driver, **account
        )

    @contextmanager
    def get_driver(self) -> Iterator[neo4j.Driver]:
        """Open the official Neo4j driver, and close it when the block ends."""
        from graph_etl.graph.connection import open_driver

        with open_driver(self.settings()) as driver:
            yield driver

    def query(self, cypher: str, parameters: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """The result of a query that only reads. Integers stay integers beside nulls."""
        from graph_etl.pipeline.frames import query_frame

        return query_frame(self.settings(), cypher, parameters or {})

    def execute(self, cypher: str | Sequence[str], parameters: Mapping[str, Any] | None = None) -> dict[str, int]:
        """Run statements that may write, each once and in its own transaction, and give Neo4j's counters."""
        from graph_etl.graph.connection import Graph

        with Graph(self.settings()) as graph:
            return graph.execute([cypher] if isinstance(cypher, str) else cypher, parameters or {})

    def write_nodes(self, frame: pd.DataFrame, label: str, key: FieldList, **mapping: Any) -> dict[str, int]:
        """Load rows as nodes, and give the counts. `mapping` takes a model's keys; all columns are loaded."""
        from graph_etl.pipeline.frames import write_nodes

        return write_nodes(self.settings, frame, label, {"key": key, **mapping})

    def write_relationships(
        self,
        frame: pd.DataFrame,
        relationship_type: str,
        start: Mapping[str, FieldList],
        end: Mapping[str, FieldList],
        **mapping: Any,
    ) -> dict[str, int]:
        """Load rows as relationships. An end is `{label: {key property: column}}`, or `{label: column}`."""
        from graph_etl.pipeline.frames import write_relationships

        return write_relationships(self.settings, frame, relationship_type, {"from": start, "to": end, **mapping})


def _resolved(value: str | None) -> str | None:
    if not isinstance(value, dg.EnvVar):
        return value
    if (found := value.get_value()) is None:
        raise UsageError(f"Neo4jResource needs {value.env_var_name}. Set it, or put it in .env.")
    return found


def _placeholder(secret: str, account: str) -> str:
    """Register a secret and return its placeholder, which is the same in every process with these definitions."""
    names = (f"(hidden {digest(account)}-{number})" for number in range(len(_SECRETS) + 1))
    return next(name for name in names if _SECRETS.setdefault(name, secret) == secret)
