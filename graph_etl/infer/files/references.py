"""Finds a file's key, and its references: to other files, and to tables that are embedded in its own rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from graph_etl.infer.draft import Reference, Table
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import skip_invalid
from graph_etl.infer.names import KEY_WORDS, OWN_KIND, ROLES, has_role, is_id, singular, stem, words
from graph_etl.staging.messages import plural

LEAST_SHARE = 0.5
LEAST_TEXT_VALUES = 3
LEAST_ODDS = 20  # Against a column agreeing with a key by chance.


@dataclass(eq=False)
class FileTable:
    """A file, and the table that the file is named after. That table has no key if no column identifies its rows."""

    profile: Profile
    table: Table
    references: dict[str, Reference] = field(default_factory=dict)
    doubted: dict[str, str] = field(default_factory=dict)
    holder: str | None = None  # For the items of a list, the column that refers to the list's holder.


def own_key(profile: Profile, others: Sequence[Profile]) -> str | None:
    """The key of the table that a file is named after. A key named after the file may repeat, as in order lines."""
    name, columns = singular(profile.found.name), profile.identifying
    foreign = {singular(other.found.name) for other in others} - {name}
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


def find_references(file: FileTable, files: Sequence[FileTable]) -> None:
    """Note each column whose name and values point at the key of a file."""
    profile, targets = file.profile, [other for other in files if other.table.key]
    for column in profile.identifying:
        if (column,) == file.table.key:
            continue
        named = sorted(_named(column, targets), key=lambda target: -len(target.table.name))
        if str(profile.kinds[column]) != "string" and not is_id(column, KEY_WORDS):
            # `units_on_order` is a quantity.
            named = [
                target
                for target in named
                if {*words(column)} - ROLES <= {*singular(target.table.name), *words(target.table.key[0])}
            ]
        if reference := _by_name(file, column, named) if named else _by_values(file, column, targets):
            file.references[column] = reference


def _named(column: str, targets: Sequence[FileTable]) -> Iterator[FileTable]:
    for target in targets:
        name, key = singular(target.table.name), target.table.key[0]
        is_specific = stem(key) or words(key) == ("sku",)
        if (
            stem(column)[-len(name) :] == name
            or words(column)[-len(name) - len(words(key)) :] == (*name, *words(key))
            or (is_specific and words(key) != ("name",) and words(column)[-len(words(key)) :] == words(key))
        ):
            yield target


def _by_name(file: FileTable, column: str, targets: Sequence[FileTable]) -> Reference | None:
    profile, values = file.profile, file.profile.distinct(column)
    for target in targets:
        found, invalid = profile.found_in(column, target.profile, target.table.key[0])
        evidence = f"{found:,} of its {plural(values, 'value')} are in {_key_of(target)}"
        if found < values * LEAST_SHARE:
            file.doubted[column] = f"{column} stays a property: only {evidence}."
            continue
        if invalid:
            skip_invalid(profile.found, f"references whose {column} is not of the type of {_key_of(target)}.")
        note = f"{column} is named like a reference, and {evidence}."
        file.doubted.pop(column, None)
        role = () if words(column) == words(target.table.key[0]) else stem(column)
        return Reference((column,), target.table, role, note, found < values, is_unlike=bool(invalid))
    return None


def _by_values(file: FileTable, column: str, targets: Sequence[FileTable]) -> Reference | None:
    profile, parts, kind = file.profile, set(words(column)), file.profile.kinds[column]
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
    if file in holding and OWN_KIND & parts:
        holding = [file]
    elif str(kind) == "integer" or values == profile.rows:  # Else it would be chance, or a copy of the key.
        holding = [target for target in holding if target is not file]
    if len(holding) > 1:
        file.doubted[column] = f"{column} stays a property: its values fit {' and '.join(map(_key_of, holding))}."
    if len(holding) != 1:
        return None
    note = f"All {plural(values, 'value')} of {column} are in {_key_of(holding[0])}."
    return Reference((column,), holding[0].table, stem(column), note)


def _key_of(file: FileTable) -> str:
    return f"{file.profile.source}.{file.table.key[0]}"


@dataclass
class EmbeddedTable:
    """A table that is embedded in a file's rows, such as the customer in each order, and its dependent columns."""

    table: Table
    decided: list[str]

    @property
    def key(self) -> str:
        """The embedded table's key column."""
        return self.table.key[0]


def split_embedded(file: FileTable, is_repeated: bool) -> tuple[list[Table], list[str], list[Reference]]:
    """The tables embedded in a file, and the columns and references that are left to its rows.

    `is_repeated` says that the table which the file is named after is itself embedded, since its key repeats.
    """
    profile, references = file.profile, dict(file.references)
    own = () if is_repeated else file.table.key
    columns = [name for name in profile.columns if name not in own]
    embedded = [EmbeddedTable(file.table, _decided(profile, file.table.key[0], columns, True))] if is_repeated else []
    for key in profile.identifying:
        if key not in (*file.table.key, *references, *file.doubted) and (
            part := _embedded_table(profile, key, columns, embedded)
        ):
            embedded.append(part)
    embedded.sort(key=lambda item: profile.distinct(item.key))
    for part in embedded:
        values = plural(profile.distinct(part.key), "value")
        note = f"{part.key} has {values} in the {plural(profile.rows, 'row')} of {profile.source}."
        references[part.key] = Reference((part.key,), part.table, (), note)
    left_columns, left_references = list[str](), list[Reference]()
    for name in columns:
        owner, reference = _owner(name, embedded), references.get(name)
        if reference:
            (owner.table.references if owner else left_references).append(reference)
        if not reference or reference.is_dangling:  # Else the value would be lost.
            (owner.table.properties if owner else left_columns).append(name)
    for part in embedded:
        agree = f" Rows that share it agree on {', '.join(part.table.properties)}." * bool(part.table.properties)
        part.table.notes.append(references[part.key].note + agree)
        for reference in part.table.references:
            reference.note += f" Rows that share {part.key} agree on it."
    return [item.table for item in embedded], left_columns, left_references


def _embedded_table(
    profile: Profile, key: str, columns: list[str], earlier: list[EmbeddedTable]
) -> EmbeddedTable | None:
    """The embedded table that a column is the key of, if any.

    An `_id` that repeats is such a key. A code or an email is one if other columns are named after its table.
    """
    name = words(key)[:-1] if words(key)[-1:] == ("email",) else stem(key)
    if not name or not is_id(key, ("email", *KEY_WORDS)):
        return None
    if any(singular(other.table.name) == singular("_".join(name)) for other in earlier):
        return None
    has_namesakes = any(_is_named_after(column, name) for column in columns if column != key)
    repeats = profile.distinct(key) < profile.filled[key]
    if not (is_id(key) or has_namesakes) or not (repeats or has_namesakes or key in profile.columns[:2]):
        return None
    decided = _decided(profile, key, columns, False, name)
    if is_id(key) or any(_is_named_after(column, name) for column in decided):
        return EmbeddedTable(Table("_".join(name), profile.source, (key,)), decided)
    return None


def _decided(profile: Profile, key: str, columns: list[str], is_own: bool, name: tuple[str, ...] = ()) -> list[str]:
    """The columns that depend on `key`. Unless it is the file's own key, only those where that is hardly chance."""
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


def _owner(column: str, embedded: list[EmbeddedTable]) -> EmbeddedTable | None:
    """The table that a column is named after, else the smallest. To avoid cycles, a key goes only to a larger one."""
    position = next((number for number, item in enumerate(embedded) if item.key == column), -1)
    deciding = [item for item in embedded[position + 1 :] if column in item.decided]
    named = (item for item in deciding if _is_named_after(column, singular(item.table.name)))
    return next(named, deciding[0] if deciding else None)


def _is_named_after(column: str, name: tuple[str, ...]) -> bool:
    return words(column)[: len(name)] == name
