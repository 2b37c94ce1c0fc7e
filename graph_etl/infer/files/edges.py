"""Recognizes a plain edge file, such as one with the columns source, target and type, and finds its ends."""

from collections.abc import Sequence

from graph_etl.infer.draft import Reference, Table, some_of
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.references import LEAST_SHARE, FileTable
from graph_etl.infer.names import EDGE_WORDS, NODE_WORDS, stem, words

MOST_TYPES = 200
_SURE_ENDS = [("source", "target"), ("src", "dst"), ("src", "dest"), ("head", "tail"), ("node1", "node2"), ("1", "2")]
# These also name the bounds of a range, or an email's subject.
_LIKELY_ENDS = [("from", "to"), ("subject", "object"), ("start", "end"), ("source", "destination")]
_TYPE_COLUMNS = [("predicate",), ("relation",), ("relationship",), ("rel",), ("interaction",), ("type",), ("label",)]


def link_edges(file: FileTable, files: Sequence[FileTable]) -> list[Table]:
    """If a file's rows are relationships, make its table a join. Gives the tables of ends that have no file."""
    profile, table = file.profile, file.table
    is_referred = any(reference.target is table for other in files for reference in other.references.values())
    if is_referred or not (ends := _end_columns(file, files)):
        return []
    bare = [name for name in ends if not _refer(file, name, ends, files)]
    tables = {name: Table("node", profile.source, (name,), key_names=("id",)) for name in bare}
    for name, nodes in tables.items():
        nodes.notes.append(f"No file lists the values of {name}, so they become nodes.")
        file.references[name] = Reference((name,), nodes, (), f"{name} is named like the end of a relationship.")
    table.is_join, table.key, table.type_column = True, (), _type_column(profile, _taken_types(file, files))
    table.types = profile.values(table.type_column) if table.type_column else ()
    table.references = [file.references[name] for name in ends]
    table.properties = [name for name in profile.columns if name not in (*ends, table.type_column)]
    if EDGE_WORDS & set(words(table.name)) and not table.type_column:
        table.name = (
            "_".join(word for word in words(table.name) if word not in {*EDGE_WORDS, "graph"}) or "connected_to"
        )
    return list(tables.values())


def _end_columns(file: FileTable, files: Sequence[FileTable]) -> tuple[str, str] | None:
    profile = file.profile
    named = {
        tuple(word for word in stem(name) if word not in NODE_WORDS): name
        for name in profile.identifying
        if str(profile.kinds[name]) in ("string", "integer")
    }
    says_so = bool(EDGE_WORDS & set(words(file.table.name)))
    for first, second in (*_SURE_ENDS, *_LIKELY_ENDS):
        if not ((start := named.get((first,))) and (end := named.get((second,)))):
            continue
        is_alone = set(file.table.key) <= {start, end} and file.references.keys() <= {start, end}
        is_shown = (first, second) in _SURE_ENDS or ("predicate",) in named or file.references.keys() == {start, end}
        is_shown = is_shown or any(NODE_WORDS & set(words(other.table.name)) for other in files)
        is_shown = is_shown or (str(profile.kinds[start]) == "string" and profile.found_in(start, profile, end)[0] > 0)
        if says_so or (is_alone and is_shown and {start, end} <= set(profile.columns[:3])):
            return start, end
    return None


def _refer(file: FileTable, column: str, ends: Sequence[str], files: Sequence[FileTable]) -> bool:
    """Let an end refer to the file of the other end, or to one named like nodes, if that has enough of its values."""
    targets = [file.references[name].target for name in ends if name in file.references]
    profile, values = file.profile, file.profile.distinct(column)
    for other in (other for other in files if other is not file and other.table.key):
        if column not in file.references and (other.table in targets or NODE_WORDS & set(words(other.table.name))):
            found, invalid = profile.found_in(column, other.profile, other.table.key[0])
            if found >= values * LEAST_SHARE and not invalid:
                note = f"{found:,} of the {values:,} values of {column} are in {other.profile.source}."
                file.references[column] = Reference((column,), other.table, (), note, found < values)
    return column in file.references


def _taken_types(file: FileTable, files: Sequence[FileTable]) -> set[str]:
    """The types that other files give, or may give by their names. No two entries may load one type."""
    others = [other.table for other in files if other is not file]
    return {name for table in others for name in table.types or ["_".join(words(table.name)).upper()]}


def _type_column(profile: Profile, taken: set[str]) -> str | None:
    """The column that names each row's type. In Gephi's files, Type only says whether an edge is directed."""
    named = {words(name): name for name in profile.identifying if str(profile.kinds[name]) == "string"}
    prefixed = [(word, suffix) for word in sorted(EDGE_WORDS) for suffix in ("type", "label")]
    for name in filter(None, map(named.get, [*prefixed, *_TYPE_COLUMNS])):
        is_fit = profile.filled[name] == profile.rows and profile.distinct(name) <= MOST_TYPES
        if is_fit and (shared := sorted(taken.intersection(profile.values(name)))):
            note = f"{name} stays a property, since another file has the type {some_of(shared)} too."
            profile.found.item.notes.append(f"{note} To load both by type, join the files.")
            return None
        if is_fit and not {value.lower() for value in profile.values(name)} <= {"directed", "undirected", "mixed"}:
            return name
    return None
