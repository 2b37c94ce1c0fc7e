"""Which rows of a table an output wrote and so may replace, and the table that stores this with its watermarks."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from graph_etl.graph.state_format import AppliedMapping, AssetState, LoadState
from graph_etl.model.model import Model
from graph_etl.outputs.rows import OutputRows
from graph_etl.outputs.sql.dialects import Dialect
from graph_etl.outputs.sql.schema import Destination
from graph_etl.safe_names import digest
from graph_etl.sources.headers import match_columns
from graph_etl.sources.sql.connection import MARKS_TABLE


@dataclass(frozen=True)
class Claim:
    """The record of an output's last run in one scope.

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
    def of(cls, model: Model, name: str, rows: OutputRows) -> Claim:
        """The claim of an output that has written nothing."""
        output = model.file.outputs[name]
        applied = AppliedMapping(
            source=output.source,
            key=output.key,
            properties={field.name: rows.input.fields.get(field.name, "") for field in rows.fields},
            where=output.model_dump(mode="json", exclude_defaults=True).get("where", {}),
            scope=output.scope,
        )
        return cls((model.state_name, name), applied)

    @classmethod
    def from_states(cls, states: list[LoadState]) -> list[Claim]:
        """The claims in a table's saved states. The other states hold watermarks."""
        return [
            cls(
                (asset.model, asset.part),
                asset.applied[0],
                state.count,
                asset.partitions,
                asset.table_columns,
                asset.filled_columns,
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
            table_columns=sorted(self.columns),
            filled_columns=sorted(self.filled),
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
        own = [claim for claim in saved if claim.owner == new.owner or claim.applied == new.applied]
        self._same_columns = [claim for claim in own if set(claim.columns) == set(self._columns)]
        self._same_rows = [claim for claim in own if self._has_only_rows_of(claim)]
        self._earlier = [claim for claim in self._same_columns if _is_within(new, claim)]
        self._is_on_record = bool(self._same_columns) or any(_may_share_rows(new, claim) for claim in saved)
        self.filled = {name for claim in own if _is_within(new, claim) for name in claim.filled}

    @property
    def has_scope(self) -> bool:
        """Whether all rows in the scope are the output's."""
        replaced_all = any(not claim.applied.key and not claim.partitions for claim in self._earlier)
        return not self.held or replaced_all or bool(self._same_rows)

    @property
    def partitions(self) -> set[str]:
        """The partitions that are the output's, in a scope that is not."""
        return {key for claim in self._earlier for key in claim.partitions}

    @property
    def count(self) -> int:
        """The number of rows in the scope that the output wrote."""
        same_scope = (claim.count for claim in self._earlier if claim.applied.scope == self.new.applied.scope)
        return self.held if self._same_rows else min(self.held, max(same_scope, default=0))

    @property
    def may_adopt(self) -> bool:
        """Whether no output has a record of these rows, and the table has exactly the output's columns."""
        given = self.new.applied.properties
        return not self._is_on_record and len(given) == len(self._columns) and self._has_columns(given)

    def _has_only_rows_of(self, claim: Claim) -> bool:
        overlaps = _is_within(self.new, claim) or _is_within(claim, self.new)
        return overlaps and claim.count == self.held and self._has_columns(claim.applied.properties)

    def _has_columns(self, names: Collection[str]) -> bool:
        return len(match_columns(self._columns, names)) == len(names)


def _may_share_rows(one: Claim, other: Claim) -> bool:
    """Two scopes are disjoint only if they give one column different values."""
    return all(other.applied.scope.get(column, value) == value for column, value in one.applied.scope.items())


def _is_within(inner: Claim, outer: Claim) -> bool:
    return outer.applied.scope.items() <= inner.applied.scope.items()


class StateTable:
    """`_graph_etl_marks`, which lies beside an output's table and changes in the same transaction.

    It has a row for each output's claim in each scope, and one for each upsert's watermarks and loaded partitions.
    """

    def __init__(self, dialect: Dialect, schema: str | None, table: str, output: str) -> None:
        self._dialect = dialect
        self._target, self._id = table, digest(repr((table, output)), 32)
        self._table = sa.Table(
            MARKS_TABLE,
            sa.MetaData(),
            sa.Column("id", sa.String(32), primary_key=True),
            sa.Column("target", sa.Text()),
            sa.Column("state", sa.Text().with_variant(mysql.LONGTEXT(), "mysql")),
            schema=schema,
            mysql_charset="utf8mb4",
        )

    def read(self, connection: sa.Connection) -> LoadState:
        """The watermarks and partitions that the output's last run saved."""
        return next(iter(self._states(connection, self._table.c.id == self._id)), LoadState())

    def claims(self, connection: sa.Connection) -> list[Claim]:
        """The claims of all outputs on the table."""
        return Claim.from_states(self._states(connection, self._table.c.target == self._target))

    def exists(self, connection: sa.Connection) -> bool:
        """Whether the state table exists, and the user may read it."""

        def has_table() -> bool:
            return sa.inspect(connection).has_table(MARKS_TABLE, self._table.schema)

        nothing = self._table.select().where(sa.false())
        return (
            self._dialect.permits(connection, lambda: has_table() and connection.execute(nothing).all()) and has_table()
        )

    def create_if_allowed(self, connection: sa.Connection) -> bool:
        """Create the state table, in a transaction of its own, and say whether the user may write it."""
        if not self.exists(connection):
            self._dialect.lock(connection, MARKS_TABLE)
            try:
                self._table.create(connection, checkfirst=True)
            except sa.exc.DBAPIError:
                connection.rollback()
                return False
            connection.commit()
        nothing = sa.select(*(sa.null() for _ in self._table.c)).where(sa.false())
        writes = (
            self._table.delete().where(sa.false()),
            self._table.insert().from_select(list(self._table.c), nothing),
        )
        return self.exists(connection) and self._dialect.permits(
            connection, lambda: list(map(connection.execute, writes))
        )

    def forget_all(self, connection: sa.Connection) -> None:
        """Delete all outputs' state for the table, when the table is created anew."""
        self._delete(connection, self._table.c.target == self._target)

    def save(self, connection: sa.Connection, state: LoadState) -> None:
        """Replace the output's watermarks and loaded partitions."""
        self._put(connection, self._id, state)

    def save_claim(self, connection: sa.Connection, claim: Claim) -> None:
        """Replace the output's claim in one scope. The rows of its earlier scopes stay its own."""
        name = repr((self._target, claim.owner, sorted(claim.applied.scope.items())))
        self._put(connection, digest(name, 32), claim.state())

    def _states(self, connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[LoadState]:
        saved = connection.scalars(sa.select(self._table.c.state).where(condition)) if self.exists(connection) else ()
        return [LoadState.parse(json.loads(claim), f"the table {self._target}") for claim in saved]

    def _put(self, connection: sa.Connection, row_id: str, state: LoadState) -> None:
        self._delete(connection, self._table.c.id == row_id)
        connection.execute(
            self._table.insert(), {"id": row_id, "target": self._target, "state": json.dumps(state.stored())}
        )

    def _delete(self, connection: sa.Connection, condition: sa.ColumnElement[bool]) -> None:
        """Delete rows by id. MySQL would otherwise lock the gaps too, and outputs to other tables would deadlock."""
        for row_id in connection.scalars(sa.select(self._table.c.id).where(condition)).all():
            connection.execute(self._table.delete().where(self._table.c.id == row_id))
