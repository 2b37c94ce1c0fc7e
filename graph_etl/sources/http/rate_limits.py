"""Reads from a refusal whether an API's rate limit is spent, and how long the API asks to be left alone."""

import datetime as dt
import re
from email.utils import parsedate_to_datetime

import httpx

_SPENT = re.compile(rb"(?i)rate[ _-]?limit|request_limit_exceeded")
_PREFIXES = ("x-ratelimit-", "x-rate-limit-", "ratelimit-")
_EARLIEST_EPOCH = 10**9  # A smaller reset is a number of seconds to wait.


def is_rate_limited(response: httpx.Response, body: bytes) -> bool:
    """Whether a refusal is for too many requests. GitHub and Salesforce say that with 403, as for a lack of rights."""
    if response.status_code == httpx.codes.FORBIDDEN:
        return asked_pause(response.headers) is not None or bool(_SPENT.search(body))
    return response.status_code == httpx.codes.TOO_MANY_REQUESTS


def asked_pause(headers: httpx.Headers) -> float | None:
    """The seconds that `Retry-After` gives, or else those until a spent rate limit is reset."""
    # By the server's clock, since ours may be ahead.
    now = _moment(headers.get("date", "")) or dt.datetime.now(dt.UTC).timestamp()
    if (seconds := _number(retry_after := headers.get("retry-after", ""))) is not None:
        return seconds
    if moment := _moment(retry_after):
        return max(0, moment - now)
    for prefix in _PREFIXES:
        if headers.get(f"{prefix}remaining") == "0" and (reset := _number(headers.get(f"{prefix}reset", ""))):
            reset = reset / 1000 if reset > _EARLIEST_EPOCH * 1000 else reset
            return max(1, reset - now) if reset > _EARLIEST_EPOCH else reset
    return None


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]+(\.[0-9]*)?", text) else None


def _moment(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except ValueError, OverflowError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
