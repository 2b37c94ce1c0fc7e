"""Which column names the things of a file, and which columns refer to those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from graph_etl.infer.draft import Reference, Table
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import skip_invalid
from graph_etl.infer.names import KEY_WORDS, OWN_KIND, ROLES, has_role, is_id, stem, thing, words
from graph_etl.staging.messages import plural

LEAST_SHARE = 0.5
LEAST_TEXT_VALUES = 3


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
    foreign = {thing(each.found.name) for each in others} - {name}
    ids = [each for each in columns if is_id(each, KEY_WORDS) and stem(each) not in foreign]
    named = sorted((each for each in ids if stem(each) in ((), name)), key=lambda each: not is_id(each))
    if strong := [each for each in named if is_id(each)]:
        return next((each for each in strong if profile.is_key(each)), strong[0])
    # In a file that links things, one of the links may be unique by chance.
    if sum(is_id(each) or bool(ROLES & set(words(each))) for each in columns[:2]) == 2 and len(profile.columns) <= 3:
        return None
    first = [each for each in columns[:1] if each == profile.columns[0] and stem(each) not in foreign]
    return next(
        (each for each in (*named, *first, *ids) if not profile.is_measure(each) and profile.is_key(each)), None
    )


def find_references(subject: Subject, subjects: Sequence[Subject]) -> None:
    """Note each column whose name and values point at the key of a file."""
    profile, targets = subject.profile, [each for each in subjects if each.table.key]
    for column in profile.identifying:
        if (column,) == subject.table.key:
            continue
        named = sorted(_named(column, targets), key=lambda each: -len(each.table.name))
        if str(profile.kinds[column]) != "string" and not is_id(column, KEY_WORDS):
            # `units_on_order` is a quantity.
            named = [
                each
                for each in named
                if {*words(column)} - ROLES <= {*thing(each.table.name), *words(each.table.key[0])}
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
    alike = [each for each in targets if each.profile.kinds[each.table.key[0]] == kind]
    if not alike or (values := profile.distinct(column)) < (1 if has_role(column) else LEAST_TEXT_VALUES):
        return None
    holding = [
        each
        for each in alike
        if values <= each.profile.distinct(*each.table.key)
        and profile.found_in(column, each.profile, each.table.key[0])[0] == values
    ]
    if subject in holding and OWN_KIND & parts:
        holding = [subject]
    elif str(kind) == "integer" or values == profile.rows:  # Else it would be chance, or a copy of the key.
        holding = [each for each in holding if each is not subject]
    if len(holding) > 1:
        subject.doubted[column] = f"{column} stays a property: its values fit {' and '.join(map(_key_of, holding))}."
    if len(holding) != 1:
        return None
    note = f"All {plural(values, 'value')} of {column} are in {_key_of(holding[0])}."
    return Reference((column,), holding[0].table, stem(column), note)


def _key_of(subject: Subject) -> str:
    return f"{subject.profile.source}.{subject.table.key[0]}"
