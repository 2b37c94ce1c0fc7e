"""Settings from the environment and `.env`."""

import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dotenv import load_dotenv

from graph_etl.errors import UsageError

if TYPE_CHECKING:
    from graph_etl.local.server import LocalNeo4j

log = logging.getLogger("graph_etl")

ACCOUNT = ("username", "password", "database", "client_id", "client_secret", "token_url", "scope")
_DRIVER_PREFIX = "NEO4J_DRIVER_"
_LOG_LEVELS = ("debug", "info", "warning", "error")


@dataclass(frozen=True)
class Neo4jSettings:
    """How to connect to Neo4j and write to it. A setting that is `None` is chosen from the server and the data."""

    uri: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    database: str | None = None
    writers: int | None = None
    batch_size: int | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    token_url: str | None = None
    scope: str | None = None
    driver: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        check_addresses(self.uri, self.token_url)
        if self.token_url or (self.client_id and not self.password):
            needed = ("client_id", "client_secret", "token_url")
            if missing := [f"NEO4J_{name.upper()}" for name in needed if not getattr(self, name)]:
                raise UsageError(f"To log in with OAuth2, also set {' and '.join(missing)}.")

    @property
    def is_routed(self) -> bool:
        """Whether the driver finds a cluster's servers itself."""
        return self.uri.lower().startswith("neo4j")


def check_addresses(uri: str | None, token_url: str | None) -> None:
    """Refuse an address that cannot work, or that would give a secret away."""
    # The port is checked here, since the system would take 65537 for 1.
    found = re.fullmatch(r"(?i)(?:neo4j|bolt)(?:\+s|\+ssc)?://(?:\[.+\]|[^/:?]+)(?::(\d{0,5}))?([/?].*)?", uri or "")
    if uri is not None and ("@" in uri or not found or int(found[1] or 0) >= 2**16):
        raise UsageError(
            "NEO4J_URI must look like neo4j://host:7687 (the Bolt address, not the Browser's), "
            "with the user and password in NEO4J_USERNAME and NEO4J_PASSWORD."
        )
    safe = r"(?i)(https://[^/@]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/.*)?"
    if token_url and not re.fullmatch(safe, token_url):
        raise UsageError("NEO4J_TOKEN_URL must look like https://host/path, with the secret in NEO4J_CLIENT_SECRET.")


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


def log_level() -> str | None:
    """The level in GRAPH_ETL_LOG_LEVEL, if it is set."""
    text = os.environ.get("GRAPH_ETL_LOG_LEVEL", "").strip()
    if text and text.lower() not in _LOG_LEVELS:
        raise UsageError(f"GRAPH_ETL_LOG_LEVEL must be one of {', '.join(_LOG_LEVELS)}, not {text!r}.")
    return text.upper() or None


def local_neo4j() -> LocalNeo4j:
    """The local Neo4j server, which is used when NEO4J_URI is not set."""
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
    *,
    writers: int | None = None,
    batch_size: int | None = None,
    driver: Mapping[str, Any] | None = None,
    **account: str | None,
) -> Neo4jSettings:
    """Settings from the arguments, else the environment, else the local Neo4j, which is started if need be."""
    given: dict[str, Any] = {name: value for name, value in account.items() if value}
    options = _driver_options(driver or {})
    if not uri:  # The environment's credentials and options belong to the environment's server alone.
        uri = os.environ.get("NEO4J_URI")
        given = {name: value for name in ACCOUNT if (value := os.environ.get(f"NEO4J_{name.upper()}"))} | given
        variables = {name: value for name, value in os.environ.items() if name.startswith(_DRIVER_PREFIX) and value}
        options = _driver_options(variables, _DRIVER_PREFIX) | options
    if not uri:
        if given or os.environ.get("NEO4J_URL"):
            raise UsageError(
                "NEO4J_URI is not set, but other NEO4J_ variables are. "
                "Set NEO4J_URI, or unset the others to use a local Neo4j."
            )
        server = local_neo4j().start()
        log.info(f"Using the local Neo4j at {server.uri} ({server.browser}). Stop it: graph-etl neo4j stop")
        uri, given = server.uri, {"username": server.username, "password": server.password}
    return Neo4jSettings(
        uri,
        writers=writers or positive_number("GRAPH_ETL_WRITERS"),
        batch_size=batch_size or positive_number("GRAPH_ETL_BATCH_SIZE"),
        driver=options,
        **given,
    )


def _driver_options(given: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    if not given:
        return {}
    from graph_etl.driver_options import checked_options  # Lazy, since pydantic is slow to import.

    return checked_options(given, prefix)
