"""Access tokens by OAuth2's client credentials grant (RFC 6749, section 4.4)."""

from typing import Any

import neo4j
from neo4j.auth_management import AuthManager, AuthManagers, ExpiringAuth
from neo4j.exceptions import DriverError

from graph_etl.settings import Neo4jSettings

TOKEN_SECONDS = 10
USED_SHARE = 0.8  # The share of its lifetime for which a token is used, so that none expires in transit.
# Only these error codes are shown, since the provider's free text may repeat the secret.
_REFUSALS = ("invalid_request", "invalid_client", "invalid_grant", "invalid_scope", "unauthorized_client")


class TokenError(DriverError):
    """Fetching a token failed. This is a `DriverError`, since it is raised inside the driver."""

    def __init__(self, cause: str, *, is_transient: bool = False) -> None:
        super().__init__(f"NEO4J_TOKEN_URL {cause}")
        self._is_transient = is_transient

    def is_retryable(self) -> bool:
        return self._is_transient


def token_manager(settings: Neo4jSettings) -> AuthManager:
    """A manager that caches a token, and fetches a new one before it expires or once Neo4j refuses it."""
    manager = AuthManagers.bearer(lambda: _fetch(settings))
    manager.get_auth()  # Else the wait for the token would count against the first connection's time.
    return manager


def _fetch(settings: Neo4jSettings) -> ExpiringAuth:
    answer = _request_token(settings)
    try:
        token, seconds = answer["access_token"], float(answer.get("expires_in") or "inf")
    except KeyError, TypeError, ValueError:
        token = None
    if not (token and isinstance(token, str)):
        raise TokenError("answered with no usable token. Check that it is the provider's token endpoint.")
    return ExpiringAuth(neo4j.bearer_auth(token)).expires_in(seconds * USED_SHARE)


def _request_token(settings: Neo4jSettings) -> dict[str, Any]:
    import httpx  # Slow to import, and needed only for OAuth2.

    url = str(settings.token_url)
    form = {"grant_type": "client_credentials", "client_id": settings.client_id}
    form |= {"client_secret": settings.client_secret} | ({"scope": settings.scope} if settings.scope else {})
    try:
        # Without TLS the provider is on this machine, and no proxy may see the secret. No redirect is followed either.
        response = httpx.post(url, data=form, timeout=TOKEN_SECONDS, trust_env=url.lower().startswith("https"))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        message = str(error).rstrip(".") or type(error).__name__
        raise TokenError(
            f"cannot be reached: {message}. Check it, and that the provider runs.", is_transient=True
        ) from None
    try:
        answer = dict(response.json())
    except TypeError, ValueError:
        answer = {}
    if response.is_success:
        return answer
    refusal = f" ({answer['error']})" if answer.get("error") in _REFUSALS else ""
    is_busy = response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS
    fix = "Try again later." if is_busy else "Check it, NEO4J_CLIENT_ID, NEO4J_CLIENT_SECRET and NEO4J_SCOPE."
    raise TokenError(f"answered {response.status_code}{refusal}. {fix}", is_transient=is_busy)
