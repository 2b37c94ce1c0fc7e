"""What a picture shows: labels, and the types that join them."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph_etl.model.mappings import Mapping, RelationshipMapping
from graph_etl.model.model import Model

MAX_PROPERTIES = 8
LONGEST_NAME = 60


@dataclass(frozen=True)
class LabelShape:
    """One label; '' stands for nodes without any. With `takes_all`, a source's columns add to `properties`."""

    name: str
    key: list[str]
    properties: list[str]
    takes_all: bool = False
    count: int | None = None


@dataclass(frozen=True)
class LinkShape:
    """One relationship type between two labels."""

    start: str
    type: str
    end: str
    properties: list[str]
    takes_all: bool = False
    count: int | None = None


@dataclass(frozen=True)
class Shape:
    """The labels and links of a picture. Both ends of every link are among the labels."""

    labels: list[LabelShape]
    links: list[LinkShape]

    def node_id(self, label: str) -> str:
        """An identifier for a label that needs no escaping in Graphviz or Mermaid."""
        return f"n{[other.name for other in self.labels].index(label)}"


def model_shape(model: Model) -> Shape:
    """The shape of what a model loads. No source is opened."""
    nodes: dict[str, list[Mapping]] = {}
    links: dict[tuple[str, str, str], list[Mapping]] = {}
    for entry in model.entries:
        for mapping in entry.mappings:
            if isinstance(mapping, RelationshipMapping):
                links.setdefault((mapping.start.label, entry.shown_type(mapping), mapping.end.label), []).append(
                    mapping
                )
            else:
                nodes.setdefault(entry.name, []).append(mapping)
    labels = {
        name: LabelShape(name, list(mappings[0].key), *_properties(mappings, mappings[0].key))
        for name, mappings in nodes.items()
    }
    for name in (name for start, _, end in links for name in (start, end) if name not in labels):
        labels[name] = LabelShape(name, list(model.nodes_with(name)[0].mappings[0].key), [])
    return Shape(
        list(labels.values()), [LinkShape(*names, *_properties(mappings, {})) for names, mappings in links.items()]
    )


def _properties(mappings: Sequence[Mapping], key: dict[str, str]) -> tuple[list[str], bool]:
    names = dict.fromkeys(
        name for mapping in mappings for name in (*mapping.key, *(mapping.properties or ()), *mapping.scope)
    )
    return [name for name in names if name not in key], any(mapping.properties is None for mapping in mappings)


def display_name(name: str) -> str:
    """A name on one short line, without characters that would steer a terminal or break XML."""
    text = (
        "".join(character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in name)
        or "(no label)"
    )
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}…"


def property_lines(item: LabelShape | LinkShape, most: int = MAX_PROPERTIES) -> list[str]:
    """The names of the first properties, followed by a note on those left out."""
    hidden = len(item.properties) - most if len(item.properties) > most + 1 else 0
    names = [display_name(name) for name in item.properties[: len(item.properties) - hidden]]
    return names + ([f"… {hidden} more"] if hidden else []) + (["… all columns"] if item.takes_all else [])


def count_text(item: LabelShape | LinkShape) -> str:
    """The formatted count of nodes or relationships, or '' if it is unknown."""
    return "" if item.count is None else f"{item.count:,}"
