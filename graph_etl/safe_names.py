"""Escapes users' text for file names, Dagster's keys, SQL's names, spreadsheets and the terminal."""

import hashlib
import os
import re
from pathlib import Path

LONGEST = 100
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
# Text that a spreadsheet would run, for both Python's `re` and Arrow.
# Text that only has apostrophes before a formula gets one more too, so that taking one off is always right.
FORMULA = r"(?s)^'*[ \t\r\n]*(?:=|[+@-].*(?:[A-Za-z][\w.]*\s*\(|[|!]))"


def digest(text: str, length: int = 8) -> str:
    """A short, stable hash of some text."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def safe_name(name: str) -> str:
    """The name if it has only letters, digits and underscores; else those characters and a hash of the name.

    >>> safe_name("Order"), safe_name("../a b")
    ('Order', 'a_b_2c2c791a')
    """
    if re.fullmatch(rf"\w{{1,{LONGEST}}}", name, re.ASCII) and not _DEVICES.fullmatch(name):
        return name
    return "_".join([*re.findall(r"\w+", name[:LONGEST], re.ASCII), digest(name)])


def escape_path_segment(key: str, also: str = "(?!)") -> str:
    r"""Escape a partition's key so that it stays one segment of a path. What `also` matches is escaped too.

    >>> escape_path_segment("a b/c"), escape_path_segment(".."), escape_path_segment("a\\b?", "[?]")
    ('a b%2Fc', '%2E%2E', 'a%5Cb%3F')
    """
    return re.sub(
        rf"[/\\]|^\.+$|{also}", lambda found: "".join(f"%{ord(character):02X}" for character in found[0]), key
    )


def relative_path(path: Path, folder: Path) -> str:
    """A path as seen from a folder, with slashes. It stays whole if Windows has the two on different drives."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.as_posix()


def printable(text: str) -> str:
    r"""The text with its terminal control characters escaped.

    >>> print(printable("a\x1b[2J\rb"))
    a\x1b[2J\rb
    """
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> print(*map(escape_formula, ["=1+1", "@SUM(A1)", "+49 (30) 1234", "@handle"]))
    '=1+1 '@SUM(A1) +49 (30) 1234 @handle
    """
    return "'" + text if re.match(FORMULA, text) else text


def sql_identifier(*parts: str) -> str:
    """A name in standard SQL, as DuckDB and Delta's engine read it. Several parts make a qualified name."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
