"""Finds the things that are folded into a file's rows, such as the customer in each of their orders."""

import math
from dataclasses import dataclass

from graph_etl.infer.draft import Reference, Table
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.references import Subject
from graph_etl.infer.names import KEY_WORDS, is_id, stem, thing, words
from graph_etl.staging.messages import plural

LEAST_ODDS = 20  # Against a column agreeing with a key by chance.


@dataclass
class Folded:
    """A table within a file, and the columns that its key decides."""

    table: Table
    decided: list[str]

    @property
    def key(self) -> str:
        """The column that identifies one."""
        return self.table.key[0]


def unfold(subject: Subject, is_repeated: bool) -> tuple[list[Table], list[str], list[Reference]]:
    """The tables within a file, and the columns and references that are left to its rows.

    `is_repeated` says that the things which the file is named after are among those tables.
    """
    profile, references = subject.profile, dict(subject.references)
    own = () if is_repeated else subject.table.key
    columns = [name for name in profile.columns if name not in own]
    folded = [Folded(subject.table, _decided(profile, subject.table.key[0], columns, True))] if is_repeated else []
    for key in profile.identifying:
        if key not in (*subject.table.key, *references, *subject.doubted) and (
            each := _fold(profile, key, columns, folded)
        ):
            folded.append(each)
    folded.sort(key=lambda each: profile.distinct(each.key))
    for each in folded:
        values = plural(profile.distinct(each.key), "value")
        note = f"{each.key} has {values} in the {plural(profile.rows, 'row')} of {profile.source}."
        references[each.key] = Reference((each.key,), each.table, (), note)
    left_columns, left_references = list[str](), list[Reference]()
    for name in columns:
        owner, reference = _owner(name, folded), references.get(name)
        if reference:
            (owner.table.references if owner else left_references).append(reference)
        if not reference or reference.is_dangling:  # Else the value would be lost.
            (owner.table.properties if owner else left_columns).append(name)
    for each in folded:
        agree = f" Rows that share it agree on {', '.join(each.table.properties)}." * bool(each.table.properties)
        each.table.notes.append(references[each.key].note + agree)
        for reference in each.table.references:
            reference.note += f" Rows that share {each.key} agree on it."
    return [each.table for each in folded], left_columns, left_references


def _fold(profile: Profile, key: str, columns: list[str], earlier: list[Folded]) -> Folded | None:
    """An `_id` that repeats names a thing. A code or an email does if other columns are named after that thing."""
    name = words(key)[:-1] if words(key)[-1:] == ("email",) else stem(key)
    if not name or not is_id(key, ("email", *KEY_WORDS)):
        return None
    if any(thing(each.table.name) == thing("_".join(name)) for each in earlier):
        return None
    has_namesakes = any(_is_named_after(each, name) for each in columns if each != key)
    repeats = profile.distinct(key) < profile.filled[key]
    if not (is_id(key) or has_namesakes) or not (repeats or has_namesakes or key in profile.columns[:2]):
        return None
    decided = _decided(profile, key, columns, False, name)
    if is_id(key) or any(_is_named_after(each, name) for each in decided):
        return Folded(Table("_".join(name), profile.source, (key,)), decided)
    return None


def _decided(profile: Profile, key: str, columns: list[str], is_own: bool, name: tuple[str, ...] = ()) -> list[str]:
    """The columns that `key` decides. Unless the file is named after it, only those where that is hardly chance."""
    values, name = profile.distinct(key), name or stem(key)
    candidates = [each for each in columns if each != key and profile.distinct(each) <= values]
    namesakes = [each for each in candidates if name and _is_named_after(each, name)]
    repeats = profile.filled[key] - values
    likely = [
        each
        for each in candidates
        if is_own or each in namesakes or repeats * math.log(profile.distinct(each) or 1) >= math.log(LEAST_ODDS)
    ]
    return profile.decided_by(key, likely, namesakes)


def _owner(column: str, folded: list[Folded]) -> Folded | None:
    """The table that a column is named after, or else the smallest. A key goes only to a larger one, lest they loop."""
    position = next((number for number, each in enumerate(folded) if each.key == column), -1)
    deciding = [each for each in folded[position + 1 :] if column in each.decided]
    named = (each for each in deciding if _is_named_after(column, thing(each.table.name)))
    return next(named, deciding[0] if deciding else None)


def _is_named_after(column: str, name: tuple[str, ...]) -> bool:
    return words(column)[: len(name)] == name
