"""Decides what the rows of one file become: nodes, relationships, or only the things folded into them."""

from graph_etl.infer.draft import Table
from graph_etl.infer.files.folding import unfold
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import skip_invalid
from graph_etl.infer.files.references import Subject
from graph_etl.infer.names import CODE_WORDS, is_id, is_ordinal, thing
from graph_etl.sources import headers
from graph_etl.staging.messages import plural

NEARLY_UNIQUE = 0.9
MOST_KEY_COLUMNS = 6


def tables_of(subject: Subject) -> list[Table]:
    """The tables that a file holds."""
    profile, table = subject.profile, subject.table
    profile.found.item.notes += subject.doubted.values()
    is_repeated = bool(table.key) and (_has_lines(profile, table.key[0]) or _has_mistakes(profile, table))
    folded, columns, references = unfold(subject, is_repeated)
    if is_repeated:
        if not columns and len(references) == 1:
            return folded
        table = Table("_".join((*thing(table.name), "line")), table.source)
    table.properties, table.references = columns, references
    has_own_key = bool(table.key)
    if not has_own_key:
        _choose_key(profile, table)
    key = [*(each.columns[0] for each in references if table.is_join), *table.key]
    if has_own_key or (key and profile.is_key(*key)):
        _note_key(profile, table, key)
    else:
        _number_rows(profile, table)
    table.properties = [name for name in columns if name not in table.key]
    return [*folded, table]


def _has_lines(profile: Profile, key: str) -> bool:
    """Whether a thing takes several rows by design, and not by a few mistakes."""
    if profile.is_key(key) or profile.distinct(key) == profile.filled[key]:
        return False
    if profile.distinct(key) < profile.different_rows * NEARLY_UNIQUE:
        return True
    others = (name for name in profile.identifying if name != key and is_id(name, ("id", "line", *CODE_WORDS)))
    return any(profile.is_key(key, name) for name in others)


def _has_mistakes(profile: Profile, table: Table) -> bool:
    """Whether a few rows disagree with others of their key. They too become lines, since none may be lost."""
    if number := profile.contradictions(table.key[0]):
        table.notes.append(
            f"{table.key[0]} repeats with other values in {plural(number, 'row')}, so the columns that differ have an "
            "entry of their own. If those are mistakes, correct the file and run init again."
        )
    return bool(number)


def _choose_key(profile: Profile, table: Table) -> None:
    """Two references make a relationship. Other rows are nodes, told apart by as few columns as will do."""
    linked = [each.columns[0] for each in table.references]
    filled = [name for name in profile.identifying if profile.filled[name] == profile.rows]
    rest = [name for name in table.properties if name in filled and name not in linked and not profile.is_measure(name)]
    if linked:  # Beside references, an integer is an amount unless its name says otherwise.
        rest = [name for name in rest if str(profile.kinds[name]) != "integer" or is_ordinal(name)]
    if len(linked) == 2 and set(linked) <= set(filled):
        table.is_join, table.key = True, tuple(_completed(profile, linked, rest)[2:])
        return
    table.key = tuple(_completed(profile, [name for name in linked if name in filled], rest))


def _completed(profile: Profile, start: list[str], columns: list[str]) -> list[str]:
    """These columns with the first other that makes them a key, or else with those that come nearest."""
    key = list(start)
    while (left := [name for name in columns if name not in key]) and len(key) < MOST_KEY_COLUMNS:
        if key and profile.is_key(*key):
            break
        enough = next((name for name in left if profile.is_key(*key, name)), None)
        best = enough or max(left, key=lambda name: profile.distinct(*key, name))
        if key and profile.distinct(*key, best) == profile.distinct(*key):
            break
        key.append(best)
    return key


def _note_key(profile: Profile, table: Table, key: list[str]) -> None:
    shown, rows = f"({', '.join(key)})" if len(key) > 1 else key[0], plural(profile.rows, "row")
    if profile.is_key(*key):
        repeats = profile.rows - profile.distinct(*key)
        but = f", but for {plural(repeats, 'exact repeat')}, which a load counts as duplicates" * bool(repeats)
        table.notes.append(f"{shown} is filled and unique in all {rows} of {profile.source}{but}.")
        return
    filled = min(profile.filled[name] for name in key)
    table.notes.append(f"{shown} is the nearest to a key: {profile.distinct(*key):,} values in {rows}.")
    skip_invalid(profile.found, f"{plural(profile.rows - filled, 'row')} without {shown}.")


def _number_rows(profile: Profile, table: Table) -> None:
    name = "row_number"
    while name in map(headers.folded, profile.kinds):
        name += "_"
    profile.found.item.content["row_number"], table.key = name, (name,)
    table.notes.append(
        f"No columns tell the {plural(profile.rows, 'row')} of {profile.source} apart, amounts aside, so they are "
        "numbered. The numbers shift when rows are added or removed: give the file an id if you can."
    )
