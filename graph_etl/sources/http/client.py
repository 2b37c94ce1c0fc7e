"""Sends requests to a JSON API, with retries. Secrets go only to the API's own host."""

import json
import logging
import os
import time
from typing import Any, NamedTuple

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
    wait_random_exponential,
)

from graph_etl.errors import GraphEtlError
from graph_etl.model.http import Http
from graph_etl.settings import log
from graph_etl.sources.http.rate_limits import asked_pause, is_rate_limited
from graph_etl.sources.json_values import DECODER, JSON_ERRORS, describe_json_error, parse_fast
from graph_etl.sources.limits import MOST_DOCUMENT_BYTES
from graph_etl.sources.reader import SourceNotFound
from graph_etl.sources.urls import redact_message, redact_url

MOST_REDIRECTS = 10
MOST_WAIT_SECONDS = 3600  # GitHub resets its limit each hour.
# For a rate limit that names no pause. Airtable needs 30 seconds, and GitHub a minute.
RATE_LIMIT_SECONDS = 60
SLOW_PACE_SECONDS = 0.25  # Airtable allows five requests a second.
ANNOUNCED_SECONDS = 10
_RETRYABLE_STATUSES = (408, 500, 502, 503, 504)
_BAD_REQUEST_STATUSES = (400, 416, 422)
_PAST_THE_END = b"_invalid_page_number"  # WordPress's codes, such as rest_post_invalid_page_number.
_BACK_OFF = wait_random_exponential(multiplier=0.5, min=0.2, max=30)
_LONG_BACK_OFF = wait_exponential(RATE_LIMIT_SECONDS, max=MOST_WAIT_SECONDS)


class _UrlRedactor(logging.Filter):
    """Redacts the URLs in httpx's log, which would show any secret in them."""

    def filter(self, record: logging.LogRecord) -> bool:
        if isinstance(record.args, tuple):
            record.args = tuple(
                redact_url(str(argument)) if isinstance(argument, httpx.URL) else argument for argument in record.args
            )
        return True


class Reply(NamedTuple):
    """A page: where it was found, its JSON, its headers, and the next page that its Link header names."""

    url: httpx.URL
    document: Any
    headers: httpx.Headers
    link: str | None


class BadRequest(GraphEtlError):
    """An API refused a request's parameters. `is_past_end` if the error's code says that there is no such page."""

    def __init__(self, message: str, is_past_end: bool) -> None:
        super().__init__(message)
        self.is_past_end = is_past_end


class _Retryable(GraphEtlError):
    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class _RateLimited(_Retryable):
    pass


class Api:
    """A client for the API whose first page is at `home`."""

    def __init__(self, client: httpx.Client, settings: Http, home: httpx.URL) -> None:
        self._client, self._settings, self._home = client, settings, home
        self._secrets = secret_headers(settings)
        self._is_slowed = False

    def get(self, url: httpx.URL) -> Reply:
        """Fetch a page, with retries. Status 404 raises SourceNotFound."""
        if self._is_slowed:
            time.sleep(SLOW_PACE_SECONDS)
        attempts = self._settings.retries + 1
        retrying = Retrying(
            retry=retry_if_exception_type(_Retryable),
            wait=_wait,
            before_sleep=_announce,
            stop=stop_after_attempt(attempts),
            reraise=True,
        )
        logging.getLogger("httpx").addFilter(redactor := _UrlRedactor())
        try:
            return retrying(self._follow, url)
        except _Retryable as error:
            raise GraphEtlError(f"{error} Attempts: {attempts}. See the source's `retries` and `timeout`.") from None
        finally:
            logging.getLogger("httpx").removeFilter(redactor)

    def _follow(self, url: httpx.URL) -> Reply:
        """Fetch a page through its redirects. httpx's own would send every header but Authorization to another host."""
        for _ in range(MOST_REDIRECTS):
            headers = httpx.Headers({"Accept": "application/json"})
            headers.update(self._settings.headers | (self._secrets if self._is_home(url) else {}))
            try:
                with self._client.stream("GET", url, headers=headers, timeout=self._settings.timeout) as response:
                    if not response.has_redirect_location:
                        self._check_status(response)
                        link = response.links.get("next", {}).get("url")
                        return Reply(url, _document(response), response.headers, link)
                    url = url.join(response.headers["location"])
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                message = (
                    "it timed out"
                    if isinstance(error, httpx.TimeoutException)
                    else redact_message(str(error), str(url))
                )
                is_transient = isinstance(
                    error, httpx.TimeoutException | httpx.NetworkError | httpx.RemoteProtocolError
                )
                failure = _Retryable if is_transient and "CERTIFICATE" not in message else GraphEtlError
                raise failure(f"{redact_url(str(url))} cannot be read: {message.rstrip('.')}.") from None
        raise GraphEtlError(f"{redact_url(str(url))} redirects over {MOST_REDIRECTS} times.")

    def _is_home(self, url: httpx.URL) -> bool:
        home = self._home
        is_as_safe = url.scheme == home.scheme or (url.scheme == "https" and url.port is None)
        return (url.host, url.port) == (home.host, home.port) and is_as_safe

    def _check_status(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        status, body = response.status_code, next(response.iter_bytes(4096), b"")
        message = f"{redact_url(str(response.url))} answered {status} {httpx.codes.get_reason_phrase(status)}."
        wait, is_limited = asked_pause(response.headers), is_rate_limited(response, body)
        if is_limited or status in _RETRYABLE_STATUSES:
            message += " Its rate limit is spent." * is_limited
            if (wait or 0) > MOST_WAIT_SECONDS:
                raise GraphEtlError(f"{message} It asks for a pause of {wait:,.0f} seconds. Run again later.")
            # At the same pace, such a limit would be spent again within a few pages.
            self._is_slowed |= is_limited and wait is None
            raise (_RateLimited if is_limited else _Retryable)(message, wait)
        if status in (401, 403):
            is_home = self._is_home(response.url)
            raise GraphEtlError(
                f"{message} " + ("Check `headers_env`." if is_home else "Only the first host gets secrets.")
            )
        if status in _BAD_REQUEST_STATUSES:
            raise BadRequest(message, _PAST_THE_END in body)
        raise SourceNotFound(message) if status == 404 else GraphEtlError(message)


def secret_headers(settings: Http) -> dict[str, str]:
    """The values of `headers_env`. They are checked here, since httpx's error would show them."""
    headers = {name: os.environ.get(variable, "").strip() for name, variable in settings.headers_env.items()}
    for name, value in (settings.headers | headers).items():
        if name in headers and not value:
            variable = settings.headers_env[name]
            hint = variable if variable.isidentifier() else "the name of an environment variable"
            raise GraphEtlError(f"The header {name} needs {hint}. Set it, or put it in .env.")
        if not ((name + value).isascii() and value.isprintable()):
            raise GraphEtlError(f"The header {name} may hold only printable ASCII.")
    return headers


def _document(response: httpx.Response) -> Any:
    origin, body = redact_url(str(response.url)), bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MOST_DOCUMENT_BYTES:
            raise GraphEtlError(f"{origin} answered with over {MOST_DOCUMENT_BYTES >> 20} MiB. Ask for smaller pages.")
    if response.status_code == httpx.codes.NO_CONTENT:
        return None
    try:
        text = body.decode(json.detect_encoding(body))
        return (parse_fast([text]) or [DECODER.decode(text)])[0]
    except JSON_ERRORS as error:
        raise GraphEtlError(f"The answer of {origin} {describe_json_error(error)}") from None


def _wait(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, _Retryable)
    back_off = _LONG_BACK_OFF if isinstance(error, _RateLimited) else _BACK_OFF
    return back_off(state) if error.wait is None else error.wait


def _announce(state: RetryCallState) -> None:
    """Log a long pause, which would otherwise look like a run that hangs."""
    if state.upcoming_sleep >= ANNOUNCED_SECONDS and state.outcome:
        log.warning("%s Asking again in %.0f seconds.", state.outcome.exception(), state.upcoming_sleep)
