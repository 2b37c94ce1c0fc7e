"""The key, properties and extra labels that some mappings give to the same entities."""

from dataclasses import dataclass, field

from graph_etl.graph.entities import Field
from graph_etl.graph.values import BOOLEAN, FLOAT, INTEGER, STRING, Kind
from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.outcome import Property


@dataclass
class Layout:
    """Keys are staged as `k0`, `k1`..., and the other fields as `v0`, `v1`..."""

    feeds: list[Feed]
    key: list[Field] = field(default_factory=list)
    values: list[Field] = field(default_factory=list)
    owners: dict[str, list[Feed]] = field(default_factory=dict)

    @classmethod
    def of(cls, feeds: list[Feed], key_kinds: list[Kind] | None = None) -> "Layout":
        """Each field has the kind that its first mapping gives it, unless `key_kinds` are settled already."""
        layout = cls(feeds)
        for number, name in enumerate(layout.own[0].mapping.key):
            kinds = _kinds([(feed, feed.mapping.key[name]) for feed in layout.own])
            layout.key.append(Field(f"k{number}", name, key_kinds[number] if key_kinds else kinds[0]))
        for name in dict.fromkeys(name for feed in feeds for name in (*feed.fields, *feed.stamps)):
            kinds = _kinds([(feed, feed.fields[name]) for feed in feeds if name in feed.fields])
            kind = FLOAT if set(kinds) == {INTEGER, FLOAT} else kinds[0]
            layout.add(name, kind, [feed for feed in feeds if name in feed.fields or name in feed.stamps])
        return layout

    @property
    def own(self) -> list[Feed]:
        """The feeds of the asset's own mappings."""
        return [feed for feed in self.feeds if feed.lent is None]

    def add(self, name: str, kind: Kind, owners: list[Feed], *, is_label: bool = False) -> None:
        """One more field, which only these feeds touch."""
        self.values.append(Field(f"v{len(self.values)}", name, BOOLEAN if is_label else kind, is_label))
        self.owners[self.values[-1].column] = owners

    def named(self, name: str | None) -> Field | None:
        """The field of a property."""
        return next((each for each in self.key + self.values if each.name == name and not each.is_label), None)

    def is_partial(self, value: Field) -> bool:
        """Whether an entity may come only from mappings that leave this field alone."""
        return len(self.owners[value.column]) < len(self.feeds)

    def touches(self, value: Field) -> str:
        """SQL for whether a row's mapping touches a field."""
        return sql.among("mapping", (feed.number for feed in self.owners[value.column]))

    def properties(self) -> list[Property]:
        """What users are shown."""
        return [
            Property(each.name, each.kind, each in self.key, tuple(self._columns(each.name)))
            for each in self.key + self.values
            if not each.is_label
        ]

    def _columns(self, name: str) -> list[tuple[str, str]]:
        found = ((feed, (feed.mapping.key | feed.fields).get(name)) for feed in self.own)
        return [(feed.source.request.name, column) for feed, column in found if column]


def _kinds(columns: list[tuple[Feed, str]]) -> list[Kind]:
    """A column without values may have no type of its own, so it only counts if all are empty."""
    filled = [(feed, column) for feed, column in columns if column in feed.source.filled]
    return [feed.kind(column) for feed, column in filled or columns] or [STRING]
