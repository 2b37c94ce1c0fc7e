"""Decides what the rows of one file become: nodes, relationships, or only the things folded into them."""

from collections.abc import Sequence

from graph_etl.infer.draft import Table
from graph_etl.infer.files.folding import unfold
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import skip_invalid
from graph_etl.infer.files.references import Subject
from graph_etl.infer.names import CODE_WORDS, is_id, thing
from graph_etl.load.ledger import plural

NEARLY_UNIQUE = 0.9
MOST_KEY_COLUMNS = 6


def tables_of(subject: Subject) -> list[Table]:
    """The tables that a file holds."""
    profile, table = subject.profile, subject.table
    profile.found.item.notes += subject.doubted.values()
    is_repeated = bool(table.key) and _has_lines(profile, table.key[0])
    folded, columns, references = unfold(subject, is_repeated)
    if is_repeated:
        if not columns and len(references) == 1:
            return folded
        table = Table("_".join((*thing(table.name), "line")), table.source)
    table.properties, table.references = columns, references
    if not table.key:
        _choose_key(profile, table)
    if not table.key and not table.is_join:
        return folded
    table.properties = [name for name in columns if name not in table.key]
    ends = [each.columns[0] for each in references] if table.is_join else []
    _note_key(profile, table, [*ends, *table.key])
    return [*folded, table]


def _has_lines(profile: Profile, key: str) -> bool:
    """Whether a thing takes several rows by design, and not by a few mistakes."""
    if profile.is_key(key) or profile.distinct(key) == profile.filled[key]:
        return False
    if profile.distinct(key) < profile.different_rows * NEARLY_UNIQUE:
        return True
    others = (name for name in profile.identifying if name != key and is_id(name, ("id", "line", *CODE_WORDS)))
    return any(profile.is_key(key, name) for name in others)


def _choose_key(profile: Profile, table: Table) -> None:
    """Two references make a relationship. Other rows are nodes, told apart by as few columns as will do."""
    linked = [each.columns[0] for each in table.references]
    filled = [name for name in profile.identifying if profile.filled[name] == profile.rows]
    rest = [name for name in table.properties if name in filled and name not in linked]
    last_resort = [name for name in table.properties if _is_measure(profile, name)]
    if len(linked) == 2 and set(linked) <= set(filled):
        table.is_join, table.key = True, tuple(_completed(profile, linked, rest, last_resort)[2:])
        return
    start = [name for name in linked if name in filled]
    key = _completed(profile, start, rest, last_resort)
    table.key = tuple(key or sorted(profile.identifying, key=lambda name: -profile.distinct(name))[:1])


def _is_measure(profile: Profile, name: str) -> bool:
    return str(profile.kinds[name]) in ("float", "boolean") and profile.filled[name] == profile.rows


def _completed(profile: Profile, start: list[str], *choices: Sequence[str]) -> list[str]:
    """These columns with the first other that makes them a key, or else with those that come nearest."""
    key = list(start)
    for columns in choices:
        while (left := [name for name in columns if name not in key]) and len(key) < MOST_KEY_COLUMNS:
            if key and profile.is_key(*key):
                return key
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
    if filled < profile.rows:
        skip_invalid(profile.found, f"{plural(profile.rows - filled, 'row')} without {shown}.")
    if profile.distinct(*key) < filled:
        table.has_conflicts = True
        table.notes.append("CHECK THIS: of rows that share it, only the last is kept. To keep all, give them an id.")
