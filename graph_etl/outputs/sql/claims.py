"""Which rows of a table an output wrote, and so may replace."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from graph_etl.graph.state_format import AppliedMapping, AssetState, LoadState
from graph_etl.model.model import Model
from graph_etl.outputs.rows import OutputRows
from graph_etl.outputs.sql.schema import Destination
from graph_etl.sources.headers import matches


@dataclass(frozen=True)
class Claim:
    """What an output's last run in one scope left behind.

    `count` is the number of rows that the output wrote there. `partitions` is empty unless others have rows in the
    rest of the scope. `columns` are all the table's, and `filled` those that an upsert of its own source has filled.
    """

    owner: tuple[str | None, str | None]
    applied: AppliedMapping
    count: int = 0
    partitions: Sequence[str] = ()
    columns: Sequence[str] = ()
    filled: Sequence[str] = ()

    @classmethod
    def of(cls, model: Model, name: str, rows: OutputRows) -> "Claim":
        """The claim of an output that has written nothing."""
        output = model.file.outputs[name]
        applied = AppliedMapping(
            source=output.source,
            key=output.key,
            properties={each.name: rows.input.fields.get(each.name, "") for each in rows.fields},
            where=output.model_dump(mode="json", exclude_defaults=True).get("where", {}),
            scope=output.scope,
        )
        return cls((model.state_name, name), applied)

    @classmethod
    def among(cls, states: list[LoadState]) -> list["Claim"]:
        """The claims in a table's saved states. The other states hold marks."""
        return [
            cls(
                (asset.model, asset.part),
                asset.applied[0],
                state.count,
                asset.partitions,
                asset.columns.get("table", []),
                asset.columns.get("filled", []),
            )
            for state in states
            for asset in state.assets
            if asset.applied
        ]

    @property
    def has_all_columns(self) -> bool:
        """Whether the output gives every column of the table."""
        return len(self.columns) == len(self.applied.properties)

    def state(self) -> LoadState:
        """The claim in the stored format."""
        asset = AssetState(
            model=self.owner[0],
            part=self.owner[1],
            applied=[self.applied],
            partitions=sorted(self.partitions),
            columns={"table": sorted(self.columns), "filled": sorted(self.filled)},
        )
        return LoadState(count=self.count, assets=[asset])


class Ownership:
    """The saved claims of one output, set against the table as it is. `held` counts the rows in the output's scope.

    No database gives a table a lasting identity. A claim is taken to be about this table if the table has the same
    columns as then, or still has the output's columns and just as many rows as the output wrote.
    """

    def __init__(self, new: Claim, saved: list[Claim], target: Destination, held: int) -> None:
        self.new, self.held, self._columns = new, held, list(target.held)
        # A renamed output is known by its unchanged mapping.
        own = [each for each in saved if each.owner == new.owner or each.applied == new.applied]
        self._same_columns = [each for each in own if set(each.columns) == set(self._columns)]
        self._same_rows = [each for each in own if self._has_only_rows_of(each)]
        self._earlier = [each for each in self._same_columns if _is_within(new, each)]
        self.filled = {name for each in own if _is_within(new, each) for name in each.filled}

    @property
    def has_scope(self) -> bool:
        """Whether all rows in the scope are the output's."""
        replaced_all = any(not each.applied.key and not each.partitions for each in self._earlier)
        return not self.held or replaced_all or bool(self._same_rows)

    @property
    def partitions(self) -> set[str]:
        """The partitions that are the output's, in a scope that is not."""
        return {key for each in self._earlier for key in each.partitions}

    @property
    def count(self) -> int:
        """The number of rows in the scope that the output wrote."""
        same_scope = (each.count for each in self._earlier if each.applied.scope == self.new.applied.scope)
        return self.held if self._same_rows else min(self.held, max(same_scope, default=0))

    @property
    def may_adopt(self) -> bool:
        """Whether nothing is recorded of the table, and it has exactly the output's columns."""
        given = self.new.applied.properties
        return not self._same_columns and len(given) == len(self._columns) and self._has_columns(given)

    def _has_only_rows_of(self, claim: Claim) -> bool:
        overlaps = _is_within(self.new, claim) or _is_within(claim, self.new)
        return overlaps and claim.count == self.held and self._has_columns(claim.applied.properties)

    def _has_columns(self, names: Collection[str]) -> bool:
        return len(matches(self._columns, names)) == len(names)


def _is_within(inner: Claim, outer: Claim) -> bool:
    return outer.applied.scope.items() <= inner.applied.scope.items()
