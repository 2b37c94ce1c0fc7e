"""Recognizes URLs, and redacts their credentials and query strings for messages."""

import re
from urllib.parse import quote, unquote

# The second form is a password that holds a / ? or # which was not escaped.
_USER = re.compile(r"(?<=://)(?:[^/?#]*|[^/?#@:]*:(?!\d*[/?#]).*?)@")


def is_url(location: str) -> bool:
    """Whether a location is a URL, and not a path."""
    return bool(re.match(r"[A-Za-z][\w+.-]+://", location))


def is_web(location: str) -> bool:
    """Whether a location is an http or https URL."""
    return location.lower().startswith(("http://", "https://"))


def redact_url(url: str) -> str:
    """A URL without its login, query string and fragment.

    >>> redact_url("https://me:s/3@example.org/a.csv?token=x"), redact_url("https://example.org:8443/@me/a.csv")
    ('https://example.org/a.csv', 'https://example.org:8443/@me/a.csv')
    """
    return re.split(r"[?#]", _USER.sub("", url))[0]


def redact_location(location: str) -> str:
    """A path as it is, or a URL without its secrets."""
    return redact_url(location) if is_url(location) else location


def redact_message(text: str, url: str) -> str:
    """A library's message about a URL, on one line and without the URL's secrets."""
    text = re.sub(r"[\w+]+://[^\s'\"]+", lambda found: redact_url(found[0]), text.replace(url, redact_url(url)))
    passwords = [user[:-1].partition(":")[2] for user in _USER.findall(url)]
    return redact_secrets(text, [*passwords, url.partition("?")[2]])


def redact_secrets(text: str, secrets: list[str]) -> str:
    """Text on one line, with each secret hidden whether it is percent-encoded or not."""
    forms = {form for secret in secrets if secret for form in (secret, unquote(secret), quote(secret, safe=""))}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return " ".join(text.split())


def escape_segment(key: str) -> str:
    """Escape a partition's key so that it stays one segment of a URL's path or query."""
    return quote(key, safe="") if key.strip(".") else key.replace(".", "%2E")
