"""Users' names where only plain ones work: files, and Dagster's keys."""

import hashlib
import re

LONGEST = 100
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def digest(text: str, length: int = 8) -> str:
    """A short, stable mark of some text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def safe_name(name: str) -> str:
    """The name if it is letters, digits and underscores; else what there is of those, and a mark of the rest.

    >>> safe_name("Order"), safe_name("../a b")
    ('Order', 'a_b_2c2c791a')
    """
    if re.fullmatch(rf"\w{{1,{LONGEST}}}", name, re.ASCII) and not _DEVICES.fullmatch(name):
        return name
    return "_".join([*re.findall(r"\w+", name[:LONGEST], re.ASCII), digest(name)])
