"""Checks the names by which a model's parts refer to each other, and fills in what short forms leave out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from graph_etl.errors import nearest
from graph_etl.model.faults import Fault, Place
from graph_etl.model.index_rules import with_shared_indexes
from graph_etl.model.mappings import End, Mapping, NodeMapping, RelationshipMapping
from graph_etl.model.model import Entry, ModelFile
from graph_etl.model.outputs import Output
from graph_etl.model.parts import Part
from graph_etl.model.queries import source_called
from graph_etl.model.sources import Source

_PARTS: dict[str, type[Part]] = {
    "sources": Source,
    "nodes": NodeMapping,
    "relationships": RelationshipMapping,
    "outputs": Output,
}


class Linker:
    """Resolves a model file into sources and entries. `written` is the raw content, with its faulty entries."""

    def __init__(self, file: ModelFile, written: dict[str, Any]) -> None:
        self.file = file
        self.written = written
        self.sources = dict(file.sources)
        self.entries: list[Entry] = []
        self.faults: list[Fault] = []
        self.remnants: list[tuple[Place, Mapping]] = []
        self._faulty = list(_remnants(file, written))
        for label, nodes in file.nodes.items():
            self._add("node", label, self._placed(("nodes", label), nodes))
        for name, relationships in file.relationships.items():
            self._add_types(name, self._placed(("relationships", name), relationships))
        self.outputs = [self._output(name, output) for name, output in file.outputs.items()]
        for name, source in file.sources.items():
            self._check_source(("sources", name), source)
        for place, part in self._faulty:
            self._check_remnant(place, part)
        if not any(written.get(section) for section in ("nodes", "relationships", "outputs")):
            self.faults.append(Fault((), "the model loads nothing. Give `nodes`."))

    def _names(self, section: str) -> list[str]:
        entries = self.written.get(section)
        return list(entries) if isinstance(entries, dict) else []

    def _check_declared(self, place: Place, section: str, name: str) -> bool:
        if name not in (names := self._names(section)):
            shown = "a URL" if "://" in name else repr(name)  # It may hold a password.
            self.faults.append(Fault(place, f"{shown} is not under `{section}`. {nearest(name, names)}"))
        return name in names

    def _check_source(self, place: Place, source: Source) -> None:
        if source.database_name:
            self._check_declared((*place, "table" if source.table else "query"), "databases", source.database_name)
        for table in (table for table in source.tables if not source_called(table, self._names("sources"))):
            self._link_source((*place, "sql"), ".".join(table))
        known = [*self._names("nodes"), *self._names("relationships"), *self._faulty_labels()]
        known += [name for entry in self.entries for name in entry.known_as]
        known += [f"{at[1]}/{part.name}" for at, part in self._faulty if isinstance(part, Mapping) and part.name]
        for unknown in (name for name in source.upstream_entries if source.cypher and name not in known):
            cause = f"{unknown!r} is no label, type or named mapping. {nearest(unknown, known)}"
            self.faults.append(Fault((*place, "depends_on"), cause))

    def _check_remnant(self, place: Place, part: Part) -> None:
        if isinstance(part, Source):
            self._check_source(place, part)
        elif isinstance(part, Output):
            self.remnants.append((place, self._output(str(place[1]), part).mappings[0]))
        elif isinstance(part, Mapping):
            self.remnants.append((place, self._linked(place, part)))

    def _faulty_labels(self) -> list[str]:
        """The extra labels of faulty entries. A reference to one of them is not reported as a second fault."""
        nodes = (part for _, part in self._faulty if isinstance(part, NodeMapping))
        return [label.name for node in nodes for label in node.labels if label.name]

    def _linked(self, place: Place, mapping: Mapping) -> Mapping:
        self._link_source((*place, "source"), mapping.source)
        return self._with_ends(place, mapping) if isinstance(mapping, RelationshipMapping) else mapping

    def _link_source(self, place: Place, name: str | None) -> None:
        if name is None or name in self.sources or name in self._names("sources"):
            return
        database, dot, _ = name.partition(".")
        if not dot or (not self._names("databases") and self._names("sources")):
            self._check_declared(place, "sources", name)
        elif self._check_declared(place, "databases", database):
            self.sources[name] = Source(table=name)

    def _output(self, name: str, output: Output) -> Entry:
        place = ("outputs", name)
        self._link_source((*place, "source"), output.source)
        if output.database_name:
            self._check_declared((*place, "to_table"), "databases", output.database_name)
        return Entry("output", name, (output.mapping,), (place,))

    def _placed(self, top: tuple[str, str], mappings: Sequence[Mapping]) -> list[tuple[Place, Mapping]]:
        is_list = isinstance(self.written[top[0]][top[1]], list)
        places: list[Place] = [(*top, number) if is_list else top for number in range(len(mappings))]
        return [(place, self._linked(place, mapping)) for place, mapping in zip(places, mappings, strict=True)]

    def _add_types(self, name: str, placed: list[tuple[Place, Mapping]]) -> None:
        """Add a type or an open set. Each type that `values` lists is added in its place."""
        is_open = [bool(mapping.type_column and not mapping.type_column.values) for _, mapping in placed]
        if any(is_open) and not all(is_open):
            cause = "another mapping here takes any type from its column. Give this one an entry of its own."
            self.faults.append(Fault(placed[is_open.index(False)][0], cause))
            return
        by_type: dict[str, list[tuple[Place, Mapping]]] = {} if placed else {name: []}
        for place, mapping in placed:
            listed = mapping.type_column.values if mapping.type_column else {}
            for one in listed or [name]:
                by_type.setdefault(one, []).append((place, mapping.of_type(one) if listed else mapping))
        for one, members in by_type.items():
            if any(entry.path[:2] == ("relationship", one) for entry in self.entries):
                cause = f"another entry loads {one} too. Put both mappings in a list under one name."
                self.faults.append(Fault(members[0][0] if members else ("relationships", name), cause))
            else:
                self._add("relationship", one, members, None if one == name else name)

    def _add(
        self,
        kind: Literal["node", "relationship"],
        name: str,
        written: list[tuple[Place, Mapping]],
        listed_in: str | None = None,
    ) -> None:
        top, mappings = (f"{kind}s", listed_in or name), [mapping for _, mapping in written]
        parts: dict[str | None, list[tuple[Place, Mapping]]] = {None: []}
        for place, mapping in written:
            parts.setdefault(mapping.name, []).append((place, mapping))
        if not parts[None]:
            self.faults.append(Fault(top, "give at least one mapping without a `name`."))
            return
        self._check_together([pair for part in parts.values() for pair in part])
        for part, placed in parts.items():
            placed = [pair for pair in placed if pair[1].source] or placed
            places, linked = zip(*placed, strict=True)
            members = tuple(with_shared_indexes(mapping, mappings, self.sources) for mapping in linked)
            self.entries.append(Entry(kind, name, members, places, part, listed_in))

    def _check_together(self, placed: list[tuple[Place, Mapping]]) -> None:
        """Check that mappings of the same entities agree on key and cardinality, and that their indexes exist."""
        first: dict[object, Mapping] = {}
        known = [name for _, member in placed for name in (*member.key, *member.scope, *(member.properties or ()))]
        for place, mapping in placed:
            other = first.setdefault(mapping.labels if isinstance(mapping, RelationshipMapping) else None, mapping)
            if set(other.key) != set(mapping.key):
                cause = f"an earlier mapping has the key {list(other.key)}. Use the same properties here."
                self.faults.append(Fault((*place, "key"), cause))
            if getattr(other, "cardinality", None) != getattr(mapping, "cardinality", None):
                cause = "an earlier mapping between these labels has another `cardinality`. Give both the same."
                self.faults.append(Fault((*place, "cardinality"), cause))
            if all(member.properties is not None for _, member in placed):
                for index in mapping.all_indexes if mapping.source else ():
                    for name in (name for name in index.properties if name not in known):
                        cause = f"there is no property {name!r}. {nearest(name, known)}"
                        self.faults.append(Fault((*place, index.key), cause))

    def _with_ends(self, place: Place, mapping: RelationshipMapping) -> RelationshipMapping:
        start = self._end((*place, "from"), mapping.start, mapping.source)
        end = self._end((*place, "to"), mapping.end, mapping.source)
        is_bare = not all(side.key or side.columns for side in (mapping.start, mapping.end))
        if is_bare and start.key and set(start.key.values()) == set(end.key.values()):
            cause = f"both ends would use {list(end.key.values())}. Name the columns: {{{end.label}: column}}."
            self.faults.append(Fault((*place, "to"), cause))
        return mapping.model_copy(update={"start": start, "end": end})

    def _mappings_with(self, label: str) -> list[NodeMapping]:
        if label in self.file.nodes:
            return [node for node in self.file.nodes[label] if not node.name]
        everyone = (node for mappings in self.file.nodes.values() for node in mappings)
        return [node for node in everyone if any(extra.name == label for extra in node.labels)]

    def _end(self, place: Place, end: End, source: str) -> End:
        mappings = self._mappings_with(end.label)
        if not mappings and end.label not in ("", *self._faulty_labels()):
            self._check_declared(place, "nodes", end.label)
        try:
            if mappings and source:
                return End(label=end.label, key=_end_key(end, mappings, self.file.nodes.get(end.label, ()), source))
        except ValueError as cause:
            self.faults.append(Fault(place, str(cause)))
        return End.model_construct(label=end.label)


def _end_key(end: End, mappings: list[NodeMapping], declared: Sequence[NodeMapping], source: str) -> dict[str, str]:
    """The column for each property that finds an end: the label's key, or a `unique` of its `declared` mappings."""
    key, label = mappings[0].key, end.label
    example = f"{{{label}: {{{', '.join(f'{name}: column' for name in key)}}}}}"
    if any(set(node.key) != set(key) for node in mappings):
        raise ValueError(f"the entries that carry {label} have different keys, so it cannot be an end.")
    for unique in (unique for node in declared for unique in node.unique if set(unique.properties) == set(end.key)):
        return {name: end.key[name] for name in unique.properties}
    if end.key or end.columns:
        if set(end.key) != set(key) and len(end.columns) != len(key):
            other = f" To find it by {list(end.key)}, put that under its `unique`." * bool(end.key)
            raise ValueError(f"the key of {label} is {list(key)}. Write {example}.{other}")
        return {name: end.key[name] for name in key} if end.key else dict(zip(key, end.columns, strict=True))
    if any(node.key != key for node in mappings):
        raise ValueError(f"the mappings of {label} take its key from different columns. Write {example}.")
    if any(c.casefold() == "id" for c in key.values()) and all(node.source != source for node in mappings):
        raise ValueError(f"the column 'id' of {source} may not be the id of a {label}. Write {example}.")
    return key


def _remnants(file: ModelFile, written: dict[str, Any]) -> Iterator[tuple[Place, Part]]:
    """The entries that failed validation, with only their valid keys, so that their names can still be checked.

    A missing `source` is None, and a missing end has the label ''.
    """
    for section, part in _PARTS.items():
        entries = written.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            placed = [((n,), item) for n, item in enumerate(entry)] if isinstance(entry, list) else [((), entry)]
            for number, given in placed:
                if name not in getattr(file, section) and isinstance(given, dict):
                    yield (section, name, *number), _valid_keys(part, given)


def _valid_keys(part: type[Part], given: dict[str, Any]) -> Part:
    no_end = End.model_construct(label="")
    valid: dict[str, Any] = {"source": None, "start": no_end, "end": no_end}
    for name, field in part.model_fields.items():
        if (value := given.get(field.alias or name)) is not None:
            with suppress(ValidationError):
                valid[name] = TypeAdapter(field.rebuild_annotation()).validate_python(value)
    return part.model_construct(**{name: value for name, value in valid.items() if name in part.model_fields})
