"""Reads a whole file, infers the settings of its source, and stages its typed rows."""

from collections.abc import Collection
from dataclasses import replace

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import first_sentence
from graph_etl.infer.files.column_types import Guess, guess_types
from graph_etl.infer.files.embeddings import find_embeddings
from graph_etl.infer.files.first_row import settle_header
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.layout import fix_layout
from graph_etl.infer.files.levels import all_items, request_for
from graph_etl.infer.files.points import declare_points
from graph_etl.infer.files.shapes import find_paths
from graph_etl.infer.names import looks_secret
from graph_etl.sources.files.excel import NEVER_CALCULATED
from graph_etl.staging.messages import plural
from graph_etl.staging.staged_source import StagedSource, stage_source
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import short_repr

MOST_NAME_CHARACTERS = 16_383  # Neo4j's limit.


def read_file(
    workspace: Workspace, found: FoundSource, files: Collection[str], *, with_paths: bool = False
) -> StagedSource:
    """Add the settings that a source needs, and stage its valid rows as a load will. `files` names all sources."""
    item = found.item
    staged = with_layout(workspace, found)
    for name in (name for name in staged.kinds if "\0" in name or len(name) > MOST_NAME_CHARACTERS):
        cause = f"holds a NUL or is over {MOST_NAME_CHARACTERS:,} characters long, as no property's may. Rename it."
        raise GraphEtlError(f"{found.origin}: the column name {short_repr(name)} {cause}")
    if with_paths and (level := find_paths(workspace, staged)):
        found.level = level
        staged = _stage(workspace, found)
        for each in level.levels():
            declare_points(workspace, found, each, all_items(staged))
    with workspace.scope() as scope:
        guesses, nulls = guess_types(scope, all_items(staged), files)
    if settle_header(workspace, found, staged, guesses):
        return read_file(workspace, found, files, with_paths=with_paths)
    item.notes += [line.sentence for line in staged.passed_over]
    if missing := sorted({*nulls, *item.content.get("nulls", ())}):
        item.content["nulls"] = missing
        item.notes.append(f"Taken to mean missing: {', '.join(missing)}.")
    guesses = {name: guess for name, guess in guesses.items() if guess.evidence and not is_secret(name, guess.type)}
    for name, guess in guesses.items():
        _declare(found, name, guess)
    if nulls or found.level or any(guess.type != "string" for guess in guesses.values()):
        staged = _stage(workspace, found)
    if embeddings := list(find_embeddings(workspace, all_items(staged))):
        for name, dimensions, evidence in embeddings:
            item.content.setdefault("columns", {})[name] = {"type": "vector", "dimensions": dimensions}
            item.remarks[name] = evidence
        staged = _stage(workspace, found)
    while faults := _invalid_columns(workspace, found, staged):
        for name, why in faults.items():
            _declare(found, name, Guess("string", f"as text, since {why}"))
        staged = _stage(workspace, found)
    return valid_rows(workspace, found, staged)


def valid_rows(workspace: Workspace, found: FoundSource, staged: StagedSource) -> StagedSource:
    """A staged source without its invalid rows, which the source is set to skip."""
    if invalid := workspace.count(rows := staged.rows.where("reason IS NOT NULL")):
        origin, line, reason = workspace.rows(rows.limit(1, "row").select("origin", "line", "reason"))[0]
        skip_invalid(
            found, f"{plural(invalid, 'row')} that cannot be read, first {staged.place(origin, line)}: {reason}"
        )
    return replace(staged, rows=staged.rows.where("reason IS NULL"))


def is_secret(column: str, type_name: str) -> bool:
    """Whether a column of this type looks like a credential."""
    return type_name != "boolean" and looks_secret(column, is_number=type_name in ("integer", "float"))


def skip_invalid(found: FoundSource, what: str) -> None:
    """Set `on_invalid: skip` on a source, with a note that says `what` is skipped."""
    found.item.content["on_invalid"] = "skip"
    found.item.notes.append(f"Skipped, and listed in the rejects file: {what}")


def _stage(workspace: Workspace, found: FoundSource) -> StagedSource:
    return stage_source(workspace, request_for(found), (), lambda _: None)


def with_layout(workspace: Workspace, found: FoundSource) -> StagedSource:
    """Stage a source, after adding the settings that its reader asks for."""
    try:
        staged = _stage(workspace, found)
    except GraphEtlError as error:
        if not fix_layout(found, error):
            raise
        return with_layout(workspace, found)
    if number := workspace.count(short := staged.rows.where("fault_code = 'short_row'")):
        first = staged.place(*workspace.rows(short.limit(1, "row").select("origin", "line"))[0])
        note = f"Fields are missing from {plural(number, 'row')}, first {first}. They are taken to be the last ones."
        found.add_layout(note, short_rows="pad")
        return with_layout(workspace, found)
    if staged.settings.kind == "csv" and len(staged.kinds) == 1:
        staged = _as_one_column(workspace, found, staged)
    while "excel" in found.item.content and (errors := _error_cells(workspace, staged)):
        found.item.content.setdefault("nulls", []).extend(errors)
        staged = _stage(workspace, found)
    return staged


def _as_one_column(workspace: Workspace, found: FoundSource, staged: StagedSource) -> StagedSource:
    """Choose a separator that splits no row, since the header of a single column shows none."""
    for separator in ("tab", ";", "|", ","):
        if not workspace.count(staged.rows.where("fault_code = 'malformed_row'")):
            break
        found.drop_layout("separator")
        found.add_layout("The file has one column, so separators in its rows are taken for text.", separator=separator)
        staged = _stage(workspace, found)
    return staged


def _error_cells(workspace: Workspace, staged: StagedSource) -> set[str]:
    """The error values in a sheet that are not under `nulls` yet. Raises for a formula that was never calculated."""
    first = staged.rows.where("fault_code = 'uncalculated_formula'").limit(1, "row")
    for origin, line, column in workspace.rows(first.select("origin", "line", "fault_column")):
        fix = "Open the file in a spreadsheet, save it, and run init again."
        raise GraphEtlError(f"{staged.place(origin, line)}: {column} {NEVER_CALCULATED} {fix}")
    errors = workspace.rows(
        staged.rows.where("fault_code = 'error_cell'").first_of_each(["fault_value"], "row").select("fault_value")
    )
    return {error for (error,) in errors} - set(staged.settings.nulls)


def _declare(found: FoundSource, name: str, guess: Guess) -> None:
    found.item.content.setdefault("columns", {})[name] = guess.declared
    found.item.remarks[name] = guess.evidence


def _invalid_columns(workspace: Workspace, found: FoundSource, staged: StagedSource) -> dict[str, str]:
    """The undeclared columns with a value that Neo4j cannot hold, such as a long decimal, with the cause."""
    content = found.item.content
    if "csv" in content or "excel" in content:
        return {}
    causes = workspace.rows(
        f"SELECT fault_column, arg_min(fault_cause, row) FROM {staged.rows} WHERE fault_code = 'bad_value' "
        "GROUP BY fault_column ORDER BY min(row)"
    )
    return {column: first_sentence(cause) for column, cause in causes if column not in content.get("columns", ())}
