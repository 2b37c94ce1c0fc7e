"""Reads a file whole, settles the settings of its source, and stages its typed rows."""

import re
from collections.abc import Collection
from dataclasses import replace

from graph_etl.errors import GraphEtlError
from graph_etl.infer.files.column_types import Guess, fits, guess_types
from graph_etl.infer.files.sources import Found, mend_layout
from graph_etl.infer.names import looks_secret
from graph_etl.infer.probing import blamed, probe
from graph_etl.sources.kinds import open_reader
from graph_etl.staging.messages import plural
from graph_etl.staging.staged_source import StagedSource, stage_source
from graph_etl.staging.workspace import Workspace


def read_file(workspace: Workspace, found: Found, files: Collection[str]) -> StagedSource:
    """The rows as a load will see them, given the settings that this adds to the source. `files` names all sources."""
    item = found.item
    staged = _with_layout(workspace, found)
    reader = open_reader(staged.request)
    if "csv" in item.content:
        next(reader.read())  # The separator tells it which decimal mark is likely.
    with workspace.scope() as scope:
        guesses, nulls = guess_types(scope, staged, reader, files)
    if _lacks_header(found, guesses):
        item.notes.append("The first line looks like a row, so the columns are named here.")
        item.content["header"] = [f"column_{number}" for number in range(1, len(reader.header() or ()) + 1)]
        return read_file(workspace, found, files)
    if missing := sorted({*nulls, *item.content.get("nulls", ())}):
        item.content["nulls"] = missing
        item.notes.append(f"Taken to mean missing: {', '.join(missing)}.")
    guesses = {name: guess for name, guess in guesses.items() if guess.evidence and not is_secret(name, guess.type)}
    for name, guess in guesses.items():
        _declare(found, name, guess)
    if nulls or any(guess.type != "string" for guess in guesses.values()):
        staged = _stage(workspace, found)
    while faults := _refused_values(workspace, found, staged):
        for name, why in faults.items():
            _declare(found, name, Guess("string", f"as text, since {why}"))
        staged = _stage(workspace, found)
    if invalid := workspace.count(rows := staged.rows.where("reason IS NOT NULL")):
        origin, line, reason = workspace.rows(f"SELECT origin, line, reason FROM {rows} ORDER BY row LIMIT 1")[0]
        skip_invalid(
            found, f"{plural(invalid, 'row')} that cannot be read, first {staged.place(origin, line)}: {reason}"
        )
    return replace(staged, rows=staged.rows.where("reason IS NULL"))


def is_secret(column: str, type_name: str) -> bool:
    """Whether a column of this type looks like a credential."""
    return type_name != "boolean" and looks_secret(column, is_number=type_name in ("integer", "float"))


def skip_invalid(found: Found, what: str) -> None:
    """Let a load go on without these rows."""
    found.item.content["on_invalid"] = "skip"
    found.item.notes.append(f"Skipped, and listed in the rejects file: {what}")


def _stage(workspace: Workspace, found: Found) -> StagedSource:
    return stage_source(workspace, probe(found.name, found.item.content), (), lambda _: None)


def _with_layout(workspace: Workspace, found: Found) -> StagedSource:
    try:
        staged = _stage(workspace, found)
    except GraphEtlError as error:
        if not mend_layout(found, error):
            raise
        return _with_layout(workspace, found)
    while "excel" in found.item.content and (errors := _error_cells(workspace, staged)):
        found.item.content.setdefault("nulls", []).extend(errors)
        staged = _stage(workspace, found)
    return staged


def _error_cells(workspace: Workspace, staged: StagedSource) -> set[str]:
    """The errors that make a sheet's rows invalid. A formula that was never calculated has a value that we lack."""
    errors = set()
    first = "arg_min(origin, row), arg_min(line, row)"
    query = f"SELECT reason, {first} FROM {staged.rows} WHERE reason IS NOT NULL GROUP BY reason ORDER BY min(row)"
    for reason, origin, line in workspace.rows(query):
        if match := re.match(r"(?s).* is a formula that was never calculated\.", reason):
            fix = "Open the file in a spreadsheet, save it, and run init again."
            raise GraphEtlError(f"{staged.place(origin, line)}: {match[0]} {fix}")
        if match := re.match(r"(?s).* is the error (\S+)\. Correct it", reason):
            errors.add(match[1])
    return errors - set(staged.request.source.nulls)


def _lacks_header(found: Found, guesses: dict[str, Guess]) -> bool:
    """Years make fair headers, but not for the first column."""
    typed = {name: guess.type for name, guess in guesses.items() if guess.type != "string"}
    may_lack = "csv" in found.item.content and "header" not in found.item.content
    return may_lack and next(iter(guesses), None) in typed and all(fits(*each) for each in typed.items())


def _declare(found: Found, name: str, guess: Guess) -> None:
    found.item.content.setdefault("columns", {})[name] = guess.type
    found.item.remarks[name] = guess.evidence


def _refused_values(workspace: Workspace, found: Found, staged: StagedSource) -> dict[str, str]:
    """Values whose own type the graph lacks, such as a long decimal. A workbook's faults are its error cells."""
    content = found.item.content
    if "csv" in content or "excel" in content:
        return {}
    reasons = workspace.rows(f"SELECT DISTINCT reason FROM {staged.rows} WHERE reason IS NOT NULL LIMIT 1000")
    return blamed((reason for (reason,) in reasons), set(staged.kinds) - set(content.get("columns", ())))
