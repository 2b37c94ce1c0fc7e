"""URLs in messages, which show neither credentials nor a query string."""

import re
from urllib.parse import quote, unquote

# The second form is a password that holds a / ? or # which was not escaped.
_USER = re.compile(r"(?<=://)(?:[^/?#]*|[^/?#@:]*:(?!\d*[/?#]).*?)@")


def is_url(location: str) -> bool:
    """Whether a location is more than a path."""
    return bool(re.match(r"[A-Za-z][\w+.-]+://", location))


def is_web(location: str) -> bool:
    """Whether a location is an http or https URL."""
    return location.lower().startswith(("http://", "https://"))


def public(url: str) -> str:
    """What may be shown of a URL.

    >>> public("https://me:s/3@example.org/a.csv?token=x"), public("https://example.org:8443/@me/a.csv")
    ('https://example.org/a.csv', 'https://example.org:8443/@me/a.csv')
    """
    return re.split(r"[?#]", _USER.sub("", url))[0]


def scrubbed(text: str, url: str) -> str:
    """What a library said about a URL, on one line and without its secrets."""
    text = re.sub(r"[\w+]+://[^\s'\"]+", lambda found: public(found[0]), text.replace(url, public(url)))
    passwords = [user[:-1].partition(":")[2] for user in _USER.findall(url)]
    return without(text, [*passwords, url.partition("?")[2]])


def without(text: str, secrets: list[str]) -> str:
    """Text on one line, with each secret hidden whether it is percent-encoded or not."""
    forms = {form for secret in secrets if secret for form in (secret, unquote(secret), quote(secret, safe=""))}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return " ".join(text.split())


def one_segment(key: str) -> str:
    """A partition's key for a URL's path or query."""
    return quote(key, safe="") if key.strip(".") else key.replace(".", "%2E")
