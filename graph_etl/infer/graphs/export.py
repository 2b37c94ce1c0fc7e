"""Drafts the model that adopts a graph from its export: one that a load into that graph leaves unchanged."""

from typing import Any

from graph_etl.archive import cells
from graph_etl.archive.folder import Folder
from graph_etl.archive.manifest import Manifest, ManifestFile, Pattern
from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.infer.draft import DraftItem, ModelDraft, some_of
from graph_etl.infer.graphs.export_files import Unloadable, known_names, read_exported
from graph_etl.infer.graphs.files import GraphFile, NodeFile, add_lookup, alone, field_keys
from graph_etl.infer.graphs.keys import describe, is_fit_key, telling_key
from graph_etl.infer.graphs.labels import NodeGroup, add_nodes, node_groups
from graph_etl.infer.names import KEY_WORDS, Namer, is_id, source_name
from graph_etl.safe_names import sql_identifier
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import may_repeat
from graph_etl.staging.mapped import MOST_INDEXED_BYTES
from graph_etl.staging.workspace import Workspace

_NAMING = ("name", "title", "email", "username", "slug", "uri", "url")
_INDEXED_KINDS = {"text": ("string",), "point": ("point",), "fulltext": ("string", "list<string>")}
_LABELS = {"type": "list", "format": "export"}


class Adoption:
    """Drafts the entries of an export. `location` is the folder as the model will name it."""

    def __init__(self, workspace: Workspace, folder: Folder, manifest: Manifest, location: str) -> None:
        self._workspace, self._folder, self._manifest, self._location = workspace, folder, manifest, location
        self._files = {file.name: file for file in manifest.files if file.kind == "node"}
        self._nodes: dict[str, NodeFile] = {}
        self._namer = Namer()
        self._draft = ModelDraft(
            "Written by graph-etl init from an export. A load into the exported graph changes no node and no "
            "relationship, and leaves alone what is left out. To keep the graph up to date, give it your own sources."
        )

    def draft(self) -> ModelDraft:
        """The model for all that a load can give as the graph has it."""
        order, groups = cells.by_precedence({name: file.key for name, file in self._files.items()}), list[NodeGroup]()
        for label in order:
            try:
                groups += self._groups(self._files[label], order)
            except Unloadable as why:
                self._draft.leave_out(label or "Nodes without a label", str(why))
        add_nodes(self._draft, groups)
        for file in (file for file in self._manifest.files if file.kind == "relationship"):
            try:
                self._add_type(file)
            except Unloadable as why:
                self._draft.leave_out(file.name, str(why))
        if not self._draft.nodes:
            raise GraphEtlError(" ".join(["There is nothing to make a model from.", *self._draft.left_out]))
        self._add_indexes()
        if any(file.state for file in self._manifest.files):  # Under another model's name, it would count as an edit.
            self._draft.name = "adopted"
        return self._draft

    def _read(self, file: ManifestFile) -> GraphFile:
        item = DraftItem({file.path.rpartition(".")[2]: f"{self._location}/{file.path}"})
        read = read_exported(self._workspace, self._folder, file, item, self._draft)
        read.source = self._namer.name(source_name(file.name))
        return read

    def _groups(self, file: ManifestFile, order: list[str]) -> list[NodeGroup]:
        """A label's nodes. Each is loaded from the file by which relationships name it."""
        if not file.name:
            raise Unloadable("a model loads nodes by their label")
        read = self._read(file)
        nodes = NodeFile(**vars(read), labels=[file.name], label_column=_column(file, "labels"), label_list=_LABELS)
        groups = node_groups(self._workspace, nodes)
        for group in groups:
            group.entry = file.name if next(label for label in order if label in group.labels) == file.name else ""
        if not any(group.entry for group in groups):
            return []
        nodes.key = {name: nodes.properties[name] for name in self._key(file, nodes)}
        self._nodes[file.name], self._draft.sources[nodes.source] = nodes, nodes.item
        return groups

    def _key(self, file: ManifestFile, nodes: NodeFile) -> list[str]:
        """The key of the label's constraint, or else a unique property that is indexed or named like a key."""
        rows, columns = nodes.staged.rows, nodes.properties
        if file.key:
            longest = MOST_INDEXED_BYTES // len(file.key)
            if not all(is_fit_key(self._workspace, nodes, rows, columns[name], longest) for name in file.key):
                raise Unloadable("a load would change its key, which it trims and stores in UTC")
            return file.key
        indexed = {
            index.properties[0]: index.name
            for index in self._manifest.indexes
            if (index.type, index.entity, index.on, len(index.properties)) == ("range", "node", [file.name], 1)
        }
        ids = sorted((name for name in columns if is_id(name, KEY_WORDS)), key=lambda name: name.lower() != "id")
        for name in (
            *ids,
            *(name for name in columns if name in indexed),
            *(name for name in columns if name.lower() in _NAMING),
        ):
            if is_fit_key(self._workspace, nodes, rows, columns[name]) and not may_repeat(
                self._workspace, rows, [nodes.staged.column(columns[name])]
            ):
                step = f" First run DROP INDEX `{indexed[name]}`." if name in indexed else ""
                self._draft.advice.append(
                    f"{file.name} has no key. A load gives its {name} a uniqueness constraint.{step}"
                )
                nodes.item.notes.append(self._draft.advice[-1])
                return [name]
        raise Unloadable(
            "it has no key. Give it a uniqueness constraint on properties that all its nodes have, and export again"
        )

    def _add_type(self, file: ManifestFile) -> None:
        edges, items = self._read(file), list[DraftItem]()
        added, joins = dict[str, str](), dict[tuple[str, str], str]()
        for pattern in file.patterns:
            what = f"{file.name} from {pattern.start or 'no label'} to {pattern.end or 'no label'}"
            if not self._nodes.keys() >= {pattern.start, pattern.end}:
                self._draft.leave_out(what, "the nodes at one end are left out")
            elif (item := self._mapping(file, edges, pattern)) is None:
                self._draft.leave_out(what, "some join the same two nodes, and no properties tell those apart")
            else:
                for side, label in (("from", pattern.start), ("to", pattern.end)):
                    item.content[side] = {label: alone(self._end(file, edges, (side, label), added, joins))}
                items.append(item)
        if not items:
            return
        self._draft.sources[edges.source] = edges.item
        source = add_lookup(self._draft, edges, added, list(joins.values())) if added else edges.source
        for item in items:
            item.content["source"] = source
        self._draft.relationships[file.name] = items

    def _mapping(self, file: ManifestFile, edges: GraphFile, pattern: Pattern) -> DraftItem | None:
        """A pattern's mapping, less its source and its ends. None if no key tells its relationships apart."""
        labels = ((_column(file, "from_label"), pattern.start), (_column(file, "to_label"), pattern.end))
        where = {column: label for column, label in labels if column}
        tests = (f"{edges.staged.column(column)} = {sql.constant(label)}" for column, label in where.items())
        ends = [edges.staged.column(str(_column(file, side))) for side in ("from", "to")]
        key = telling_key(self._workspace, {edges: edges.staged.rows.where(sql.every(tests))}, ends)
        if key is None:
            return None
        content: dict[str, Any] = dict.fromkeys(("source", "from", "to"))
        content |= field_keys({name: edges.properties[name] for name in key}, edges.properties)
        return DraftItem(content | ({"where": where} if where else {}), [describe(key)] * bool(key))

    def _end(
        self,
        file: ManifestFile,
        edges: GraphFile,
        end: tuple[str, str],
        added: dict[str, str],
        joins: dict[tuple[str, str], str],
    ) -> list[str]:
        """The columns of an end's key. Those that the file lacks go to `added`, and what they need to `joins`."""
        (side, label), nodes = end, self._nodes[end[1]]
        column, exported = str(_column(file, side)), self._files[label]
        if len(exported.key) == 1:
            return [column]
        reference, alias = f"edge.{sql_identifier(column)}", sql_identifier(f"{side}_{nodes.source}")
        values = [f"json_extract_string({reference}, {number})" for number in range(len(exported.key))]
        if not exported.key:
            values = [f"{alias}.{sql_identifier(name)}" for name in nodes.key.values()]
            node_id = f"{alias}.{sql_identifier(str(_column(exported, 'id')))}"
            joins[end] = (
                f"LEFT JOIN {sql_identifier(nodes.source)} AS {alias} ON {node_id}::VARCHAR = {reference}::VARCHAR"
            )
        if exported.key and (labels := _column(file, f"{side}_label")):
            values = [
                f"CASE edge.{sql_identifier(labels)} WHEN {sql.constant(label)} THEN {value} END" for value in values
            ]
        names = [edges.new_column(f"{side}_{nodes.source}_{number}") for number in range(1, len(values) + 1)]
        added.update(zip(names, values, strict=True))
        return names

    def _add_indexes(self) -> None:
        """Take over the nodes' indexes and uniqueness constraints. The graph keeps the others without the model."""
        others = []
        for rule in (*self._manifest.constraints, *self._manifest.indexes):
            nodes = self._nodes.get(rule.on[0]) if rule.entity == "node" and len(rule.on) == 1 else None
            if nodes and rule.properties == list(nodes.key) and (rule.is_unique or rule.type == "range"):
                continue
            if not nodes or not all(_suits(self._workspace, rule, nodes, name) for name in rule.properties):
                others.append(rule.name)
                continue
            is_plain, properties = rule.is_unique or rule.type == "range", alone(rule.properties)
            listed = self._draft.nodes[rule.on[0]][0].content.setdefault("unique" if rule.is_unique else "indexes", [])
            listed.append(properties if is_plain else {rule.type: properties, "name": rule.name})
        if others:
            self._draft.leave_out(some_of(others), "the model cannot ask for these constraints and indexes as they are")


def _suits(workspace: Workspace, rule: Definition, nodes: NodeFile, name: str) -> bool:
    """Whether a mapping can ask for an index or constraint on a property. A load would trim a unique one."""
    if not (column := nodes.properties.get(name)):
        return False
    kind = nodes.staged.kinds[column]
    if rule.is_unique:
        filled = nodes.staged.rows.where(f"{nodes.staged.column(column)} IS NOT NULL")
        return name not in nodes.key and is_fit_key(workspace, nodes, filled, column)
    return not kind.is_list if rule.type == "range" else str(kind) in _INDEXED_KINDS.get(rule.type, ())


def _column(file: ManifestFile, role: str) -> str | None:
    return next((known_names(file)[column.name] for column in file.columns if column.role == role), None)
