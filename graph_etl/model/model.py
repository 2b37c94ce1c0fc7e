"""A whole model, as the rest of the package sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from graph_etl.model.faults import Fault, Locator, ModelError, Place
from graph_etl.model.mappings import Mapping, NodeMapping, RelationshipMapping
from graph_etl.model.outputs import Output
from graph_etl.model.parts import GraphName, Name, Part, listed, shorthand
from graph_etl.model.queries import TableName, source_called
from graph_etl.model.slices import Partition, ResolvedPartition
from graph_etl.model.sources import Database, Source
from graph_etl.model.type_column import OneType


class Export(Part):
    """Where the export assets write."""

    enabled: bool = True
    to: Name | None = None
    """A folder or URL. The default is OUTPUT_DIR, or else `export` beside the model."""
    format: Literal["csv", "parquet"] = "csv"
    escape_formulas: bool = True
    """Put ' before text that a spreadsheet would run."""
    replace: bool = False
    """Replace an export even if the graph holds none of its labels."""


class ModelFile(Part):
    """A graph-etl model."""

    name: Name | None = None
    """Prefixes asset keys and jobs, so that two models share a code location."""
    schedule: Name | None = None
    """A cron expression, in UTC, that runs the `load` job."""
    databases: dict[Name, Database] = {}
    """SQL databases by name."""
    sources: dict[Name, Source] = {}
    """Sources by name: where rows come from, and how they are typed."""
    nodes: dict[GraphName, Annotated[tuple[NodeMapping, ...], shorthand(listed, NodeMapping | list[NodeMapping])]] = {}
    """For each label, a mapping or a list of them."""
    relationships: dict[
        GraphName,
        Annotated[
            tuple[RelationshipMapping, ...],
            shorthand(listed, RelationshipMapping | list[RelationshipMapping]),
        ],
    ] = {}
    """For each relationship type, or set of types, a mapping or a list of them."""
    outputs: dict[Name, Output] = {}
    """Tables and files to write, one asset each."""
    export: Annotated[
        Export, shorthand(lambda given: given if isinstance(given, dict) else {"enabled": given}, bool | Export)
    ] = Field(default_factory=Export)
    """Where the export assets write; false for none."""


@dataclass(frozen=True, eq=False)
class Entry:
    """The mappings that one asset loads."""

    kind: Literal["node", "relationship", "output"]
    name: str
    mappings: tuple[Mapping, ...]
    places: tuple[Place, ...]
    part: str | None = None
    listed_in: str | None = None  # For a type that `values` lists: the name that it stands under in the model.

    @property
    def path(self) -> tuple[str, ...]:
        """The asset's key: kind, label or type, and the name of a named mapping."""
        return (self.kind, self.name, *([self.part] if self.part else []))

    @property
    def state_name(self) -> str:
        """The name of the lock and of the load state, which all assets of a label or type share."""
        return f"{self.kind}/{self.name}"

    @property
    def is_open_set(self) -> bool:
        """Whether the entry loads whatever types a column holds. Its `name` is then no type."""
        column = self.mappings[0].type_column
        return bool(column and not column.values and not isinstance(column, OneType))

    def shown_type(self, mapping: Mapping) -> str:
        """A mapping's type in a picture. That of an open set is `$(column)`, as in Cypher."""
        return f"$({mapping.type_column.column})" if self.is_open_set and mapping.type_column else self.name

    def of_type(self, name: str) -> Entry:
        """One type of an open set, as an entry of its own."""
        mappings = tuple(mapping.of_type(name) for mapping in self.mappings)
        return replace(self, name=name, mappings=mappings, listed_in=self.name)

    @property
    def is_external(self) -> bool:
        """Whether the entry is a label that has no source, because someone else loads it."""
        return not self.sources

    @property
    def sources(self) -> list[str]:
        """The names of the sources that the entry reads."""
        return list(dict.fromkeys(mapping.source for mapping in self.mappings if mapping.source))

    @property
    def end_labels(self) -> list[str]:
        """The labels at the ends of the entry's relationships."""
        ends = (mapping.labels for mapping in self.mappings if isinstance(mapping, RelationshipMapping))
        return list(dict.fromkeys(label for pair in ends for label in pair))

    @property
    def labels(self) -> list[str]:
        """The entry's label, and the fixed extra labels of its mappings."""
        extra = (
            label.name for mapping in self.mappings if isinstance(mapping, NodeMapping) for label in mapping.labels
        )
        return list(dict.fromkeys([self.name, *filter(None, extra)])) if self.kind == "node" else []

    @property
    def known_as(self) -> list[str]:
        """The names by which a source's `depends_on` can refer to the entry."""
        return ["/".join(self.path[1:]), *self.labels[1:], *filter(None, [self.listed_in])]

    def __str__(self) -> str:
        return "/".join(self.path)


@dataclass(frozen=True)
class Model:
    """A checked model. `folder` is where its relative paths start."""

    file: ModelFile
    sources: dict[str, Source]
    entries: tuple[Entry, ...]
    locator: Locator
    folder: Path
    code_folder: Path = field(default_factory=Path.cwd)
    outputs: tuple[Entry, ...] = ()
    remnants: tuple[tuple[Place, Mapping], ...] = ()  # Faulty entries' valid keys, to check their columns.
    data_url: str | None = field(default=None, repr=False)  # Where relative paths start instead of `folder`.

    @property
    def is_file(self) -> bool:
        """Whether the model comes from a file, and not from one call of the Python API."""
        return bool(self.locator.lines)

    @property
    def state_name(self) -> str:
        """The name under which load state keeps this model apart from others."""
        return self.file.name or Path(self.locator.file).name

    @property
    def databases(self) -> dict[str, Database]:
        """The SQL databases by name."""
        return self.file.databases

    @property
    def loaded_entries(self) -> list[Entry]:
        """The entries that have a source, and the outputs."""
        return [entry for entry in (*self.entries, *self.outputs) if not entry.is_external]

    @property
    def fixed_types(self) -> set[str]:
        """The relationship types that the model names."""
        return {entry.name for entry in self.entries if entry.kind == "relationship" and not entry.is_open_set}

    @property
    def partitions(self) -> Partition | None:
        """The model's one scheme of partitions."""
        return next((source.partition.scheme for source in self.sources.values() if source.partition), None)

    def with_partitions_resolved(self) -> Model:
        """The model with the partitions that exist now, which then no longer follow the clock."""
        keys, sources = tuple(self.partitions.keys() if self.partitions else ()), dict(self.sources)
        for name, source in self.sources.items():
            if source.partition:
                resolved = ResolvedPartition.model_construct(None, **vars(source.partition) | {"resolved_keys": keys})
                sources[name] = source.model_copy(update={"partition": resolved})
        return replace(self, sources=sources)

    def is_partitioned(self, entry: Entry) -> bool:
        """Whether an entry reads a partitioned source."""
        return any(self.sources[name].partition for name in entry.sources)

    def tables_of(self, source: str) -> dict[TableName, str]:
        """The source behind each table that a `sql` source names."""
        tables = self.sources[source].tables if source in self.sources else ()
        return {table: name for table in tables if (name := source_called(table, self.sources))}

    def with_upstream(self, sources: Iterable[str]) -> list[str]:
        """Some sources, followed by all that their `sql` reads, directly or through others."""
        found = list(dict.fromkeys(sources))
        for name in found:
            found += [other for other in dict.fromkeys(self.tables_of(name).values()) if other not in found]
        return found

    def is_queried(self, source: str) -> bool:
        """Whether a `sql` source reads a source."""
        return any(source in self.tables_of(name).values() for name in self.sources)

    def source_of(self, mapping: Mapping) -> Source:
        """The source that a mapping reads."""
        return self.sources[str(mapping.source)]

    def mappings_of(self, source: str) -> Iterator[tuple[Place, Mapping]]:
        """The mappings that read a source, with their places."""
        for entry in self.loaded_entries:
            yield from (pair for pair in zip(entry.places, entry.mappings, strict=True) if pair[1].source == source)
        yield from (pair for pair in self.remnants if pair[1].source == source)

    def nodes_with(self, label: str) -> list[Entry]:
        """The entries whose nodes carry a label."""
        return [entry for entry in self.entries if label in entry.labels]

    def error(self, place: Place, cause: str) -> ModelError:
        """An error at a place in the model, for a fault that is found after parsing."""
        return ModelError(self.locator, [Fault(place, cause)])
