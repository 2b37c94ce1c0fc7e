"""What the environment and `.env` decide."""

import logging
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from dotenv import load_dotenv

from graph_etl.errors import UsageError

if TYPE_CHECKING:
    from graph_etl.local.server import LocalNeo4j

log = logging.getLogger("graph_etl")


@dataclass(frozen=True)
class Neo4jSettings:
    """Where Neo4j is and how hard to drive it. What is `None` is chosen from the server and the data."""

    uri: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    database: str | None = None
    writers: int | None = None
    batch_size: int | None = None

    def __post_init__(self) -> None:
        if "@" in self.uri or not re.match(r"(?i)(neo4j|bolt)(\+s|\+ssc)?://[^/]", self.uri):
            raise UsageError(
                "NEO4J_URI must look like neo4j://host:7687 (the Bolt address, not the Browser's), "
                "with the user and password in NEO4J_USERNAME and NEO4J_PASSWORD."
            )


def read_dotenv() -> None:
    """Add the working folder's `.env` to the environment, which wins where both have a name."""
    load_dotenv(".env", interpolate=False, encoding="utf-8-sig")


def home() -> Path:
    """The folder for the local database, rejects and the Dagster instance."""
    folder = Path(os.environ.get("GRAPH_ETL_HOME") or ".graph-etl").resolve()
    if not folder.exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)  # It holds a password and users' rows.
        (folder / ".gitignore").write_text("*\n")
    return folder


def default_model() -> Path:
    """The model to use when a call names none."""
    return Path(os.environ.get("GRAPH_ETL_MODEL") or "graph.yaml")


def positive_number(variable: str) -> int | None:
    """The whole number in an environment variable, if it is set."""
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise UsageError(f"{variable} must be a whole number above 0, not {text!r}.")
    return int(text) if text else None


def local_neo4j() -> "LocalNeo4j":
    """The server that is used when no other is named."""
    try:
        from graph_etl.local.server import LocalNeo4j
    except ImportError as error:
        raise UsageError(
            "Set NEO4J_URI, NEO4J_USERNAME and NEO4J_PASSWORD to use your own Neo4j, or install graph-etl "
            f"with its [local] extra to have one started for you ({error.name} is missing)."
        ) from None
    return LocalNeo4j(home() / "neo4j")


def neo4j_settings(
    uri: str | None = None,
    username: str | None = None,
    password: str | None = None,
    database: str | None = None,
    writers: int | None = None,
    batch_size: int | None = None,
) -> Neo4jSettings:
    """The given values, else the environment's, else the local Neo4j, which is started if need be."""
    if not uri:  # The environment's credentials belong to the environment's server alone.
        uri = os.environ.get("NEO4J_URI")
        username = username or os.environ.get("NEO4J_USERNAME")
        password = password or os.environ.get("NEO4J_PASSWORD")
        database = database or os.environ.get("NEO4J_DATABASE")
    if not uri:
        if username or password or database or os.environ.get("NEO4J_URL"):
            raise UsageError(
                "NEO4J_URI is not set, but other NEO4J_ variables are. "
                "Set NEO4J_URI, or unset the others to use a local Neo4j."
            )
        server = local_neo4j().start()
        log.info(f"Using the local Neo4j at {server.uri} ({server.browser}). Stop it: graph-etl neo4j stop")
        uri, username, password = server.uri, server.username, server.password
    return Neo4jSettings(
        uri,
        username or None,
        password or None,
        database or None,
        writers or positive_number("GRAPH_ETL_WRITERS"),
        batch_size or positive_number("GRAPH_ETL_BATCH_SIZE"),
    )
