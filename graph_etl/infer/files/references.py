"""Finds a file's key, and its references: to other files, and to tables that are embedded in its own rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from graph_etl.infer.draft import Reference, Table
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import skip_invalid
from graph_etl.infer.names import KEY_WORDS, OWN_KIND, ROLES, has_role, is_id, stem, thing, words
from graph_etl.staging.ledger import plural

LEAST_SHARE = 0.5
LEAST_TEXT_VALUES = 3
LEAST_ODDS = 20  # Against a column agreeing with a key by chance.


@dataclass(eq=False)
class Subject:
    """A file, and the table of the things that it is named after. That table has no key if no column names them."""

    profile: Profile
    table: Table
    references: dict[str, Reference] = field(default_factory=dict)
    doubted: dict[str, str] = field(default_factory=dict)


def own_key(profile: Profile, others: Sequence[Profile]) -> str | None:
    """The column that names the file's things. One named after the file may repeat, as in a file of order lines."""
    name, columns = thing(profile.found.name), profile.identifying
    foreign = {thing(other.found.name) for other in others} - {name}
    ids = [column for column in columns if is_id(column, KEY_WORDS) and stem(column) not in foreign]
    named = sorted((column for column in ids if stem(column) in ((), name)), key=lambda column: not is_id(column))
    if strong := [column for column in named if is_id(column)]:
        return next((column for column in strong if profile.is_key(column)), strong[0])
    # In a file that links things, one of the links may be unique by chance.
    if (
        sum(is_id(column) or bool(ROLES & set(words(column))) for column in columns[:2]) == 2
        and len(profile.columns) <= 3
    ):
        return None
    first = [column for column in columns[:1] if column == profile.columns[0] and stem(column) not in foreign]
    return next(
        (column for column in (*named, *first, *ids) if not profile.is_measure(column) and profile.is_key(column)), None
    )


def find_references(subject: Subject, subjects: Sequence[Subject]) -> None:
    """Note each column whose name and values point at the key of a file."""
    profile, targets = subject.profile, [other for other in subjects if other.table.key]
    for column in profile.identifying:
        if (column,) == subject.table.key:
            continue
        named = sorted(_named(column, targets), key=lambda target: -len(target.table.name))
        if str(profile.kinds[column]) != "string" and not is_id(column, KEY_WORDS):
            # `units_on_order` is a quantity.
            named = [
                target
                for target in named
                if {*words(column)} - ROLES <= {*thing(target.table.name), *words(target.table.key[0])}
            ]
        if reference := _by_name(subject, column, named) if named else _by_values(subject, column, targets):
            subject.references[column] = reference


def _named(column: str, targets: Sequence[Subject]) -> Iterator[Subject]:
    for target in targets:
        name, key = thing(target.table.name), target.table.key[0]
        is_specific = stem(key) or words(key) == ("sku",)
        if (
            stem(column)[-len(name) :] == name
            or words(column)[-len(name) - len(words(key)) :] == (*name, *words(key))
            or (is_specific and words(key) != ("name",) and words(column)[-len(words(key)) :] == words(key))
        ):
            yield target


def _by_name(subject: Subject, column: str, targets: Sequence[Subject]) -> Reference | None:
    profile, values = subject.profile, subject.profile.distinct(column)
    for target in targets:
        found, refused = profile.found_in(column, target.profile, target.table.key[0])
        evidence = f"{found:,} of its {plural(values, 'value')} are in {_key_of(target)}"
        if found < values * LEAST_SHARE:
            subject.doubted[column] = f"{column} stays a property: only {evidence}."
            continue
        if refused:
            skip_invalid(profile.found, f"references whose {column} is not of the type of {_key_of(target)}.")
        note = f"{column} is named like a reference, and {evidence}."
        note += " The others are skipped, and listed in the rejects file." * (found < values)
        subject.doubted.pop(column, None)
        role = () if words(column) == words(target.table.key[0]) else stem(column)
        return Reference((column,), target.table, role, note, found < values)
    return None


def _by_values(subject: Subject, column: str, targets: Sequence[Subject]) -> Reference | None:
    profile, parts, kind = subject.profile, set(words(column)), subject.profile.kinds[column]
    if not (str(kind) == "string" or (str(kind) == "integer" and has_role(column))):
        return None
    alike = [target for target in targets if target.profile.kinds[target.table.key[0]] == kind]
    if not alike or (values := profile.distinct(column)) < (1 if has_role(column) else LEAST_TEXT_VALUES):
        return None
    holding = [
        target
        for target in alike
        if values <= target.profile.distinct(*target.table.key)
        and profile.found_in(column, target.profile, target.table.key[0])[0] == values
    ]
    if subject in holding and OWN_KIND & parts:
        holding = [subject]
    elif str(kind) == "integer" or values == profile.rows:  # Else it would be chance, or a copy of the key.
        holding = [target for target in holding if target is not subject]
    if len(holding) > 1:
        subject.doubted[column] = f"{column} stays a property: its values fit {' and '.join(map(_key_of, holding))}."
    if len(holding) != 1:
        return None
    note = f"All {plural(values, 'value')} of {column} are in {_key_of(holding[0])}."
    return Reference((column,), holding[0].table, stem(column), note)


def _key_of(subject: Subject) -> str:
    return f"{subject.profile.source}.{subject.table.key[0]}"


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
            part := _fold(profile, key, columns, folded)
        ):
            folded.append(part)
    folded.sort(key=lambda item: profile.distinct(item.key))
    for part in folded:
        values = plural(profile.distinct(part.key), "value")
        note = f"{part.key} has {values} in the {plural(profile.rows, 'row')} of {profile.source}."
        references[part.key] = Reference((part.key,), part.table, (), note)
    left_columns, left_references = list[str](), list[Reference]()
    for name in columns:
        owner, reference = _owner(name, folded), references.get(name)
        if reference:
            (owner.table.references if owner else left_references).append(reference)
        if not reference or reference.is_dangling:  # Else the value would be lost.
            (owner.table.properties if owner else left_columns).append(name)
    for part in folded:
        agree = f" Rows that share it agree on {', '.join(part.table.properties)}." * bool(part.table.properties)
        part.table.notes.append(references[part.key].note + agree)
        for reference in part.table.references:
            reference.note += f" Rows that share {part.key} agree on it."
    return [item.table for item in folded], left_columns, left_references


def _fold(profile: Profile, key: str, columns: list[str], earlier: list[Folded]) -> Folded | None:
    """An `_id` that repeats names a thing. A code or an email does if other columns are named after that thing."""
    name = words(key)[:-1] if words(key)[-1:] == ("email",) else stem(key)
    if not name or not is_id(key, ("email", *KEY_WORDS)):
        return None
    if any(thing(other.table.name) == thing("_".join(name)) for other in earlier):
        return None
    has_namesakes = any(_is_named_after(column, name) for column in columns if column != key)
    repeats = profile.distinct(key) < profile.filled[key]
    if not (is_id(key) or has_namesakes) or not (repeats or has_namesakes or key in profile.columns[:2]):
        return None
    decided = _decided(profile, key, columns, False, name)
    if is_id(key) or any(_is_named_after(column, name) for column in decided):
        return Folded(Table("_".join(name), profile.source, (key,)), decided)
    return None


def _decided(profile: Profile, key: str, columns: list[str], is_own: bool, name: tuple[str, ...] = ()) -> list[str]:
    """The columns that `key` decides. Unless the file is named after it, only those where that is hardly chance."""
    values, name = profile.distinct(key), name or stem(key)
    candidates = [column for column in columns if column != key and profile.distinct(column) <= values]
    namesakes = [column for column in candidates if name and _is_named_after(column, name)]
    repeats = profile.filled[key] - values
    likely = [
        column
        for column in candidates
        if is_own or column in namesakes or repeats * math.log(profile.distinct(column) or 1) >= math.log(LEAST_ODDS)
    ]
    return profile.decided_by(key, likely, namesakes)


def _owner(column: str, folded: list[Folded]) -> Folded | None:
    """The table that a column is named after, or else the smallest. A key goes only to a larger one, lest they loop."""
    position = next((number for number, item in enumerate(folded) if item.key == column), -1)
    deciding = [item for item in folded[position + 1 :] if column in item.decided]
    named = (item for item in deciding if _is_named_after(column, thing(item.table.name)))
    return next(named, deciding[0] if deciding else None)


def _is_named_after(column: str, name: tuple[str, ...]) -> bool:
    return words(column)[: len(name)] == name
