"""Adds to a source the settings that its reader asks for: encoding, quotes, header and footer."""

import glob
import re
from collections import deque
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import first_sentence
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.names import Namer
from graph_etl.sources.files.footers import TotalRow
from graph_etl.sources.files.paths import find_files
from graph_etl.sources.limits import BATCH_BYTES
from graph_etl.sources.reader import DuplicateColumn, UnclearLayout, WrongEncoding, open_reader, probe
from graph_etl.sources.urls import is_url

# Several quoted names, or one name above a row's name and its value.
_SPACED_NAMES = re.compile(rb'"[^"]*"(?:(?: "[^"]*")+\r?\n|\r?\n"1" )')


def fix_layout(found: FoundSource, error: GraphEtlError) -> bool:
    """Add the setting that fixes a reader's error, if the file shows what it must be. Tells whether one was added."""
    content = found.item.content
    if "csv" in content and "separator" not in content and _has_spaced_names(found):
        found.add_layout("Spaces stand between the fields, as R's write.table saves them.", separator=" ")
        return True
    if isinstance(error, TotalRow):
        try:
            _check_same_footer(found)
        except GraphEtlError as other:  # A later file may need another setting first.
            if fix_layout(found, other):
                return True
            raise other from None
        otherwise = "If it is data, set footer to 0." if error.footer else "If it is not data, set footer to 1."
        found.add_layout(f"{error.cause} {otherwise}", footer=error.footer)
        return True
    if isinstance(error, UnclearLayout) and not error.settings.keys() <= content.keys():
        found.add_layout(f"{error} The choice here is a guess.", **error.settings)
        return True
    if isinstance(error, WrongEncoding) and content.get("encoding") != "latin-1":
        encoding = "latin-1" if "encoding" in content else "cp1252"
        found.drop_layout("encoding")
        found.add_layout(f"The encoding is a guess: {first_sentence(str(error))}.", encoding=encoding)
        return True
    if isinstance(error, DuplicateColumn) and len(set(names := _header(found))) < len(names):
        batches, namer = open_reader(probe(found.name, content)).read(), Namer(names)
        skip = next(rows.lines[0].as_py() for rows in batches if len(rows.lines)) - 1
        header = [namer.name(name) if name in names[:position] else name for position, name in enumerate(names)]
        found.written_header = names
        note = "Two columns have one name and different values, so the header is replaced."
        found.add_layout(note, skip=skip, header=header)
        return True
    return False


def _has_spaced_names(found: FoundSource) -> bool:
    with find_files(probe(found.name, found.item.content))[0].open() as stream:
        return bool(_SPACED_NAMES.match(stream.read(BATCH_BYTES)))


def _header(found: FoundSource) -> list[str]:
    """The column names of a CSV file or a sheet, which are the kinds whose header can be replaced."""
    request = probe(found.name, found.item.content)
    return (request.source.kind in ("csv", "excel") and open_reader(request).header()) or []


def _check_same_footer(found: FoundSource) -> None:
    """Raise unless all files of a series have the same footer, since `footer` would cut rows from the others."""
    (kind, pattern), *settings = found.item.content.items()
    paths = [] if is_url(pattern) or Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
    by_footer: dict[int, str] = {}
    for path in paths:
        try:
            deque(open_reader(probe(found.name, {kind: path, **dict(settings)})).read(), 0)
            by_footer.setdefault(0, path)
        except TotalRow as total:
            by_footer.setdefault(total.footer, path)
    if len(by_footer) > 1:
        raise GraphEtlError(
            f"{by_footer[max(by_footer)]} ends with a total, and {by_footer[min(by_footer)]} does not end the same "
            "way. Files of a series are read alike: remove the totals, or give each file the same rows below its table."
        )
