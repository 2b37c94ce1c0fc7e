"""Decides whether the first row of a CSV file or a sheet is its header, and says so where that is a guess."""

import re
from collections.abc import Mapping

from graph_etl.infer.files.column_types import Guess, fits
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.missing import MISSING_WORDS
from graph_etl.infer.names import KEY_WORDS, is_id
from graph_etl.sources.headers import column_names
from graph_etl.sources.reader import open_reader
from graph_etl.staging import sql
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import model_type, short_repr

_PERIOD = re.compile(r"(1[89]|20)\d\d|\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{4}")
_IF_A_ROW = "If it is a row, name the columns with `header`."


def settle_header(workspace: Workspace, found: FoundSource, staged: StagedSource, guesses: Mapping[str, Guess]) -> bool:
    """Name the columns in the model if the first row looks like the others. Tells whether that was done."""
    content, notes = found.item.content, found.item.notes
    if staged.settings.kind not in ("csv", "excel") or ("header" in content and not found.written_header):
        return False
    names = open_reader(staged.request).header() or []
    written, numbered = found.written_header or names, column_names([""] * len(names))
    types = {name: Guess(model_type(kind)) for name, kind in staged.kinds.items()} | dict(guesses)
    # For each cell of the first row that stands above numbers, dates or the like: whether it is one too.
    alike = {
        text: fits(text, types[name], staged)
        for name, text, unnamed in zip(names, written, numbered, strict=True)
        if name in types and types[name].type != "string" and text not in (unnamed, *MISSING_WORDS)
    }
    # pandas leaves its index unnamed, and a wide table has a year or a day above each column but the first.
    may_be_header = written[0] == numbered[0] or (written[0] not in alike and all(map(_PERIOD.fullmatch, alike)))
    if alike and all(alike.values()) and not may_be_header:
        found.drop_layout("skip")
        content["header"], found.written_header = numbered, []
        notes.append("The first line looks like a row, so the columns are named here. If it is not, take out `header`.")
        return True
    if value := next((text for text, is_alike in alike.items() if is_alike), None):
        notes.append(
            f"The first line is taken for the header, though {short_repr(value)} could be a value. {_IF_A_ROW}"
        )
    elif not alike and written[0] != numbered[0] and (doubt := _doubt_among_text(workspace, staged, written)):
        notes.append(f"The first line is taken for the header, though {doubt}. {_IF_A_ROW}")
    return False


def _doubt_among_text(workspace: Workspace, staged: StagedSource, header: list[str]) -> str | None:
    """Why the first row of a table that is all text may be no header, or None if a name such as `id` settles it."""
    texts = sql.listed(staged.column(name) for name, kind in staged.kinds.items() if str(kind) == "string")
    if any(is_id(name, KEY_WORDS) for name in header) or not texts:
        return None
    values = f"(SELECT unnest([{texts}]) AS v FROM {staged.rows})"
    among = sql.listed(map(sql.constant, header))
    for (value,) in workspace.rows(f"SELECT v FROM {values} WHERE v IN ({among}) ORDER BY v LIMIT 1"):
        return f"{short_repr(value)} is also a value below"
    return "it is text like the rows"
