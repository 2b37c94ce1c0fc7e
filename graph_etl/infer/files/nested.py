"""Drafts the tables of nested files. A list of objects is taken for one more file, which refers to its holder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from graph_etl.infer.draft import SECRET, ModelDraft, Reference, Table
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.levels import flat_source, level_rows
from graph_etl.infer.files.profile import Profile
from graph_etl.infer.files.reading import is_secret
from graph_etl.infer.files.references import FileTable, find_references
from graph_etl.infer.files.shapes import Level
from graph_etl.infer.names import OWN_KIND, Namer, singular, words
from graph_etl.model.columns import Column
from graph_etl.staging import sql
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import INTEGER

_FEATURE = {"type", "geometry", "properties"}
_HOLDER = "{holder}"  # The column of a list's flat file that stands for the key of the list's holder.


@dataclass(eq=False)
class _Flat:
    """One level as a flat file. The guesses go by `names`, which are paths from the item, and not from the row."""

    staged: StagedSource
    level: Level
    names: dict[str, str]  # The column or path behind each name.
    item: str = ""  # What the names start with, if the items have an id of their own.
    holder: dict[str, str] = field(default_factory=dict)  # A name for each column of the key of the list's holder.
    holder_name: str = _HOLDER

    def key_fields(self, table: Table, *, is_embedded: bool) -> dict[str, str]:
        """The property for each column of a table's key."""
        fields: dict[str, str] = {}
        for name in table.key:
            own = {self.names.get(name, name): self.property(name, table, is_embedded=is_embedded)}
            fields |= self.holder if name == self.holder_name else own
        return fields

    def property(self, name: str, table: Table, *, is_embedded: bool) -> str:
        """A property leaves out the object that its node is made from: a Customer has `email`."""
        column = self.names.get(name, name)
        if column in self.staged.own_columns and not self.staged.settings.columns.get(column, Column()).latitude:
            return name
        starts = (table.key[0].rpartition(".")[0] if is_embedded else "", self.item)
        start = next((f"{start}." for start in starts if name.startswith(f"{start}.")), "")
        return name.removeprefix(start).replace(".", "_")


class NestedFiles:
    """Flattens nested files before the guesses, and writes the tables that were guessed with paths afterwards."""

    def __init__(self, workspace: Workspace, draft: ModelDraft) -> None:
        self._workspace, self._draft = workspace, draft
        self._flats: dict[int, _Flat] = {}  # By the identity of each FoundSource.

    def flattened(self, found: FoundSource, staged: StagedSource) -> StagedSource:
        """A source with its paths in place of its objects. A GeoJSON feature's `properties` count as its own."""
        if not found.level:
            return staged
        columns, names = found.level.columns, dict[str, str]()
        is_feature = staged.kinds.keys() >= _FEATURE and self._are_features(staged)
        shorts = {
            column: column.removeprefix("properties.") if is_feature else column
            for column in columns
            if not (is_feature and column == "type")
        }
        namer = Namer(shorts.values())
        for column, short in shorts.items():
            # Under its path, a `properties.id` beside the feature's `id` would be taken for a node of its own.
            names[namer.name(short) if short != column and short in shorts else short] = column
        self._flats[id(found)] = _Flat(staged, found.level, names)
        return flat_source(staged, staged.rows, names)

    def lists(
        self,
        file: FileTable,
        tables: list[Table],
        files: Sequence[FileTable],
        tables_of: Callable[[FileTable], list[Table]],
    ) -> Iterator[tuple[FileTable, list[Table]]]:
        """Yield the tables for each list of objects in a file, at any depth, and take the list off its holder.

        `files` are those that the items may refer to.
        """
        flat = self._flats.get(id(file.profile.found))
        for name, path in flat.names.items() if flat else ():
            holder = next((table for table in tables if name in table.properties), None)
            if not flat or not holder or not (level := flat.level.lists.get(path)):
                continue
            key = flat.key_fields(holder, is_embedded=_is_embedded(holder, file))
            items = None if holder.is_join else self._items(file, holder, key, replace(flat, level=level), files)
            found = tables_of(items) if items else []
            if items and "row_number" not in items.profile.found.item.content:
                holder.properties.remove(name)
                yield items, found
                yield from self.lists(items, found, files, tables_of)
                file.profile.found.item.content.update(items.profile.found.item.content)
            else:
                why = "a relationship holds it" if holder.is_join else "no fields tell its items apart"
                holder.notes.append(f"{path} stays JSON text, since {why}.")
                _undeclare(file.profile.found, level)

    def write_paths(self, file: FileTable, tables: list[Table]) -> None:
        """Give a file's tables the columns and paths behind their names, and names for their properties."""
        if not (flat := self._flats.get(id(file.profile.found))):
            return
        for table in tables:
            is_embedded = _is_embedded(table, file)
            key = flat.key_fields(table, is_embedded=is_embedded)
            others = {
                flat.names[name]: flat.property(name, table, is_embedded=is_embedded) for name in table.properties
            }
            wanted = key | others
            namer = Namer(name for column, name in wanted.items() if name == column)
            table.names = {column: name if name == column else namer.name(name) for column, name in wanted.items()}
            table.key, table.properties, table.explode = tuple(key), list(others), flat.level.explode
            table.key_names = table.key_names or tuple(table.names[column] for column in key)
            table.type_column = table.type_column and flat.names[table.type_column]
            for reference in table.references:
                (name,) = reference.columns
                reference.columns = tuple(flat.holder) if name == flat.holder_name else (flat.names[name],)

    def _are_features(self, staged: StagedSource) -> bool:
        return not self._workspace.count(
            staged.rows.where(f"{staged.column('type')}::VARCHAR IS DISTINCT FROM 'Feature'")
        )

    def _items(
        self, file: FileTable, holder: Table, key: dict[str, str], flat: _Flat, files: Sequence[FileTable]
    ) -> FileTable | None:
        """The items of a list as a file, whose first column refers to their holder."""
        staged, path, found = flat.staged, flat.level.explode[-1], file.profile.found
        owner, item = ("_".join(singular(name)) for name in (holder.name, path.rpartition(".")[2]))
        start = item if f"{path}.id".casefold() in map(str.casefold, flat.level.columns) else ""
        names = {f"{start}{column.removeprefix(path)}".removeprefix("."): column for column in flat.level.columns}
        holder_name = Namer(names).name(f"the {owner}")
        rows = level_rows(staged, flat.level)
        parts = sql.listed(staged.column(column) if column in staged.kinds else "row" for column in key)
        with_holder = replace(staged, kinds=staged.kinds | {_HOLDER: INTEGER}, filled=staged.filled | {_HOLDER})
        rows = rows.with_columns(**{with_holder.column(_HOLDER): f"(hash({parts}) >> 1)::BIGINT"})
        source = flat_source(with_holder, rows, {holder_name: _HOLDER} | names)
        hidden = [name for name in names if is_secret(name, str(source.kinds[name]))]
        if len(hidden) == len(names) or not self._workspace.count(rows):
            return None
        for name in hidden:
            self._draft.leave_out(f"{names[name]} of {found.origin}", SECRET)
        content = {setting: value for setting, value in found.item.content.items() if setting != "row_number"}
        own = replace(found, name=f"{owner}_{item}", item=replace(found.item, content=content))
        columns = [name for name in source.kinds if name not in hidden]
        profile = Profile(self._workspace, own, file.profile.source, source, columns)
        items = FileTable(profile, Table(own.name, profile.source, (holder_name,)), holder=holder_name)
        find_references(items, files)  # This passes over the key.
        items.table.key = ()
        items.references = {name: to for name, to in items.references.items() if not _is_chance(name, to, profile)}
        note = f"Each item of {path} belongs to the {owner} that holds it."
        items.references[holder_name] = Reference((holder_name,), holder, ("part", "of"), note)
        fields = {column: name if name.startswith(f"{owner}_") else f"{owner}_{name}" for column, name in key.items()}
        self._flats[id(own)] = _Flat(staged, flat.level, names, start, fields, holder_name)
        return items


def _is_chance(column: str, reference: Reference, items: Profile) -> bool:
    """As in a flat file, small integers are found among the file's own ids by chance, unless a name says otherwise."""
    is_named = {*OWN_KIND, "friend", "child", *singular(reference.target.name)}.intersection(words(column))
    return reference.target.source == items.source and items.kinds[column] == INTEGER and not is_named


def _is_embedded(table: Table, file: FileTable) -> bool:
    return table is not file.table and not table.name.endswith("_line")


def _undeclare(found: FoundSource, level: Level) -> None:
    """Take back the types of the paths into a list that is not exploded."""
    declared = found.item.content.get("columns", {})
    for name in [name for name in declared if name.startswith(f"{level.explode[-1]}.")]:
        del declared[name]
    if not declared:
        found.item.content.pop("columns", None)
