"""What the earlier assets of a plan would change, so that its later assets see those changes as made."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from graph_etl.graph.entities import Entities, Field, Nodes, Relationships
from graph_etl.graph.state_format import LoadState
from graph_etl.load.difference import Difference
from graph_etl.staging import sql
from graph_etl.staging.fields import column_names
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace


@dataclass(frozen=True)
class PlannedAsset:
    """One `Difference` as tables that outlive its asset. The `id`s of new entities are negative."""

    entities: Entities
    key: list[Field]
    values: list[Field]
    created: Relation
    updated: Relation | None = None
    deleted: Relation | None = None

    def membership_sql(self, entities: Entities) -> str | None:
        """SQL for whether a created entity is among some nodes or relationships, or None if none can be."""
        label = entities.label if isinstance(entities, Nodes) else None
        extra_label = (value.column for value in self.values if value.is_label and value.name == label)
        return "true" if entities == self.entities else next(extra_label, None)

    def same_values(self, values: Sequence[Field]) -> dict[str, str]:
        """For the column of each of some fields that this asset gives too, the column that holds it here."""
        given = {value._replace(column=""): value.column for value in self.key + self.values}
        return {value.column: given[same] for value in values if (same := value._replace(column="")) in given}


@dataclass(frozen=True)
class PlannedChanges:
    """The changes of one run's plan. In a load this stays empty. `workspace` is the run's."""

    workspace: Workspace
    assets: list[PlannedAsset] = field(default_factory=list)
    growth: Counter[Entities] = field(default_factory=Counter)  # How many entities each label and type would gain.
    states: dict[str, LoadState] = field(default_factory=dict)

    def add(self, difference: Difference, *, is_read_later: bool = True) -> None:
        """Take a difference as written. If no later asset reads its entities, only their number is kept."""
        entities, fields, sizes = difference.wanted.entities, difference.fields, difference.sizes
        whole = entities if isinstance(entities, Nodes) else entities.between()
        self.growth[whole] += sizes["created"] - sizes["deleted"]
        if is_read_later:
            # Far from the ids of any other planned entities, and of any real ones.
            ids = f"-({len(self.assets)}::BIGINT << 40) - row_number() OVER ()"
            new = difference.created.select(*difference.wanted.identity, *column_names(fields.values), id=ids)
            updated = self.workspace.table("planned", difference.updated) if sizes["updated"] else None
            deleted = self.workspace.table("planned", difference.deleted.select("id")) if sizes["deleted"] else None
            created = self.workspace.table("planned", new)
            self.assets.append(PlannedAsset(entities, fields.key, fields.values, created, updated, deleted))

    def creating(self, entities: Entities) -> list[PlannedAsset]:
        """The assets that would make some of these nodes or relationships."""
        return [asset for asset in self.assets if asset.membership_sql(entities)]

    def updates(self, fields: Sequence[Field]) -> bool:
        """Whether any asset may change one of these properties of an existing node."""
        names = {field.name for field in fields}
        changing = (asset for asset in self.assets if asset.updated and isinstance(asset.entities, Nodes))
        return any(value.name in names for asset in changing for value in asset.values)

    def apply(self, table: Relation, entities: Entities, key: list[Field], values: list[Field]) -> None:
        """Make the planned changes in a table of entities that were read from the graph."""
        run = self.workspace.rows
        for asset in (asset for asset in self.assets if type(asset.entities) is type(entities)):
            same = asset.same_values(key + values)
            if is_member := asset.membership_sql(entities):
                given = {field.name: field.column for field in asset.key}
                columns = {field.column: given[field.name] for field in key if field.name in given} | same
                columns |= {f"other_{field.column}": "false" for field in key + values}
                ids = ["id"] if isinstance(entities, Nodes) else ["id", "a", "b"]
                run(f"INSERT INTO {table} BY NAME FROM {asset.created.where(is_member).select(*ids, **columns)}")
            for ours, theirs in same.items():
                if asset.updated and f"set_{theirs}" in asset.updated.columns:
                    run(
                        f"UPDATE {table} t SET {ours} = u.{theirs}, other_{ours} = false FROM {asset.updated} u "
                        f"WHERE t.id = u.id AND u.set_{theirs}"
                    )
            if asset.deleted:
                run(f"DELETE FROM {table} WHERE id IN (FROM {asset.deleted})")
        if isinstance(entities, Relationships):
            self.detach(table)

    def detach(self, relationships: Relation) -> None:
        """Delete from a table of relationships those at a node that the plan deletes."""
        for asset in self.assets:
            if asset.deleted and isinstance(asset.entities, Nodes):
                is_attached = sql.some(f"{end} IN (FROM {asset.deleted})" for end in "ab")
                self.workspace.rows(f"DELETE FROM {relationships} WHERE {is_attached}")
