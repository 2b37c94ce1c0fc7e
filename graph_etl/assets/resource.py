"""The connection to Neo4j, for our assets and for users' own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from graph_etl.errors import UsageError
from graph_etl.safe_names import digest
from graph_etl.settings import Neo4jSettings, neo4j_settings, read_dotenv

if TYPE_CHECKING:
    import neo4j
    import pandas as pd

FieldList = str | Mapping[str, str] | Sequence[str | Mapping[str, str]]
# Dagster stores a resource's fields as plain text. So a literal password stays here, and a stand-in goes there.
_PASSWORDS: dict[str, str] = {}


class Neo4jResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """A Neo4j database. Without `uri`, the NEO4J_ variables name it; without those, a local one is started."""

    uri: str | None = Field(default=None, description="Such as neo4j+s://host.")
    username: str | None = None
    password: str | None = Field(default=None, json_schema_extra={"dagster__is_secret": True})
    database: str | None = Field(default=None, description="The default is the user's home database.")
    writers: int | None = Field(default=None, description="Transactions at once. The default is one per core.")
    batch_size: int | None = Field(default=None, description="Rows per transaction. The default suits the rows.")

    def __init__(self, **fields: Any) -> None:
        password = fields.get("password")
        if type(password) is str and password not in _PASSWORDS:
            fields["password"] = _stand_in(password, f"{fields.get('uri')} {fields.get('username')}")
        if type(uri := fields.get("uri")) is str:
            Neo4jSettings(uri)  # Refuses a password in the URI before Dagster can store it.
        super().__init__(**fields)

    def settings(self) -> Neo4jSettings:
        """The fields with their environment variables and defaults filled in."""
        read_dotenv()
        uri, username, password, database = map(_resolved, (self.uri, self.username, self.password, self.database))
        password = _PASSWORDS.get(password or "", password)
        return neo4j_settings(uri, username, password, database, self.writers, self.batch_size)

    @contextmanager
    def get_driver(self) -> Iterator["neo4j.Driver"]:
        """The official driver, which is closed afterwards."""
        from graph_etl.graph.connection import open_driver

        with open_driver(self.settings()) as driver:
            yield driver

    def query(self, cypher: str, parameters: Mapping[str, Any] | None = None) -> "pd.DataFrame":
        """The result of a query that only reads. Integers stay integers beside nulls."""
        from graph_etl.load.frames import query_frame

        return query_frame(self.settings(), cypher, parameters or {})

    def write_nodes(self, frame: "pd.DataFrame", label: str, key: FieldList, **mapping: Any) -> dict[str, int]:
        """Load rows as nodes, and give the counts. `mapping` takes a model's keys; all columns are loaded."""
        from graph_etl.load.frames import write_nodes

        return write_nodes(self.settings, frame, label, {"key": key, **mapping})

    def write_relationships(
        self,
        frame: "pd.DataFrame",
        relationship_type: str,
        start: Mapping[str, FieldList],
        end: Mapping[str, FieldList],
        **mapping: Any,
    ) -> dict[str, int]:
        """Load rows as relationships. An end is `{label: {key property: column}}`, or `{label: column}`."""
        from graph_etl.load.frames import write_relationships

        return write_relationships(self.settings, frame, relationship_type, {"from": start, "to": end, **mapping})


def _resolved(value: str | None) -> str | None:
    if not isinstance(value, dg.EnvVar):
        return value
    if (found := value.get_value()) is None:
        raise UsageError(f"Neo4jResource needs {value.env_var_name}. Set it, or put it in .env.")
    return found


def _stand_in(password: str, account: str) -> str:
    """The same text in every process that loads the same definitions."""
    names = (f"(hidden {digest(account)}-{number})" for number in range(len(_PASSWORDS) + 1))
    return next(name for name in names if _PASSWORDS.setdefault(name, password) == password)
