"""The driver's errors in words that name the cause and the fix."""

import re
import socket
import ssl
from collections.abc import Iterator

from neo4j import exceptions as driver_errors

from graph_etl.graph.oauth import TokenError
from graph_etl.settings import Neo4jSettings

OLDEST_SERVER = (5, 26)


def too_old(settings: Neo4jSettings, what: str) -> str:
    """The message for a server whose product or version, `what`, is not supported."""
    return f"{settings.uri} runs {what}. graph-etl needs Neo4j {'.'.join(map(str, OLDEST_SERVER))} or later."


def read_only(settings: Neo4jSettings) -> str:
    """The message for a write to a read-only database."""
    return f"Neo4j at {settings.uri} is read-only. Make it writable, or name another with NEO4J_URI and NEO4J_DATABASE."


def explain(error: Exception, settings: Neo4jSettings) -> str:
    """The message for a driver error. A routing driver hides the real error among the causes of a generic one."""
    if isinstance(error, TokenError):
        return str(error)
    where, causes = f"Neo4j at {settings.uri}", list(_causes(error))
    for cause in causes:
        if isinstance(cause, driver_errors.Neo4jError):
            return _server_error(cause, where, settings)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {where} is not trusted: {cause.verify_message.rstrip('.')}. "
                "Name its authority in SSL_CERT_FILE, or use neo4j+ssc:// for a self-signed one."
            )
    if "towards 'WRITE' server" in str(error):
        return f"{where} has no server that takes writes: the database is read-only, or its cluster has no leader."
    return f"{where} cannot be reached: {_network_error(causes, settings)}"


def _server_error(error: driver_errors.Neo4jError, where: str, settings: Neo4jSettings) -> str:
    code, message = error.code or "", str(error.message).strip()
    if isinstance(error, driver_errors.AuthError) or code.endswith("AuthenticationRateLimit"):
        if settings.token_url:
            return f"{where} refused the token. Check NEO4J_SCOPE, and that its single sign-on trusts this provider."
        if not settings.password:
            return f"{where} wants a password, and NEO4J_PASSWORD is not set."
        return f"{where} refused the user or password. Check NEO4J_USERNAME and NEO4J_PASSWORD."
    if code.endswith("DatabaseNotFound"):
        return f"{where} has no database {settings.database!r}. Check NEO4J_DATABASE."
    if code.endswith("AccessMode"):
        return "This query may only read. To write with Cypher of your own, use Neo4jResource.execute()."
    if code.endswith("NotALeader"):
        return f"{where} is not its cluster's leader. A NEO4J_URI that starts with neo4j, not bolt, finds the leader."
    if "ReadOnly" in code:
        return read_only(settings)
    if "operations are not supported on composite databases" in message:
        return (
            f"{where} was asked for a composite database, which holds no data of its own. "
            "In NEO4J_DATABASE, name the database behind one of its aliases."
        )
    if "exceeded the logical size limit" in message:  # Aura Free's limit on nodes and relationships.
        return f"{where} is full: {message} What was written so far is sound. Make room, and run this again to finish."
    if "Forbidden" in code:
        return f"{where} does not allow this: {message} Use a database and a user with the rights for it."
    return f"{where} answered: {message} ({code})"


def _network_error(causes: list[BaseException], settings: Neo4jSettings) -> str:
    message, check = " ".join(map(str, causes)), "Check NEO4J_URI and that the server runs."
    if "looks like HTTP" in message:
        return "that port speaks HTTP. Give the Bolt port, usually 7687, in NEO4J_URI."
    if re.search("timed out|timeout|deadline", message, re.IGNORECASE):
        return f"it did not answer in time. {check} For a slow one, raise NEO4J_DRIVER_CONNECTION_TIMEOUT."
    if "establish encrypted connection" in message:
        return "the TLS handshake failed. If it does not use TLS, start NEO4J_URI with plain neo4j://."
    is_encrypted = "+" in settings.uri.partition(":")[0] or settings.driver.get("encrypted")
    if "handshake" in message and not is_encrypted:
        return "it hung up at once. If it requires TLS, start NEO4J_URI with neo4j+s://."
    if "DNS resolve" in message or any(isinstance(cause, socket.gaierror) for cause in causes):
        is_aura = ".databases.neo4j.io" in settings.uri
        return f"its host name is not known. Check NEO4J_URI{', and that the instance is not paused' * is_aura}."
    reasons = (cause.strerror for cause in causes if isinstance(cause, OSError) and cause.strerror)
    return f"{next(reasons, str(causes[-1]).strip()).splitlines()[0].rstrip('.:')}. {check}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if error is not None:
        yield error
        for cause in error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]:
            yield from _causes(cause)
