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
        return len(match_columns(self._columns, names)) == len(names)


def _is_within(inner: Claim, outer: Claim) -> bool:
    return outer.applied.scope.items() <= inner.applied.scope.items()


class Marks:
    """A row for the claim of each output in each scope, and one for the marks of each upsert that has any."""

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
        """What the output's last run saved."""
        return next(iter(self._states(connection, self._table.c.id == self._id)), LoadState())

    def claims(self, connection: sa.Connection) -> list[Claim]:
        """What any output has recorded of the table."""
        return Claim.among(self._states(connection, self._table.c.target == self._target))

    def exist(self, connection: sa.Connection) -> bool:
        """Whether the marks table is there, and the user may read it."""

        def has_table() -> bool:
            return sa.inspect(connection).has_table(MARKS_TABLE, self._table.schema)

        nothing = self._table.select().where(sa.false())
        return (
            self._dialect.permits(connection, lambda: has_table() and connection.execute(nothing).all()) and has_table()
        )

    def make_room(self, connection: sa.Connection) -> bool:
        """Make the marks table, in a transaction of its own, and say whether the user may write it."""
        if not self.exist(connection):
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
        return self.exist(connection) and self._dialect.permits(
            connection, lambda: list(map(connection.execute, writes))
        )

    def forget_all(self, connection: sa.Connection) -> None:
        """For a table that is made anew: no output's rows are in it."""
        self._delete(connection, self._table.c.target == self._target)

    def save(self, connection: sa.Connection, state: LoadState) -> None:
        """Replace the output's marks."""
        self._put(connection, self._id, state)

    def save_claim(self, connection: sa.Connection, claim: Claim) -> None:
        """Replace the output's claim in one scope. The rows of its earlier scopes stay its own."""
        name = repr((self._target, claim.owner, sorted(claim.applied.scope.items())))
        self._put(connection, digest(name, 32), claim.state())

    def _states(self, connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[LoadState]:
        saved = connection.scalars(sa.select(self._table.c.state).where(condition)) if self.exist(connection) else ()
        return [LoadState.parse(json.loads(each), f"the table {self._target}") for each in saved]

    def _put(self, connection: sa.Connection, row_id: str, state: LoadState) -> None:
        self._delete(connection, self._table.c.id == row_id)
        connection.execute(
            self._table.insert(), {"id": row_id, "target": self._target, "state": json.dumps(state.stored())}
        )

    def _delete(self, connection: sa.Connection, condition: sa.ColumnElement[bool]) -> None:
        """One by one, since MySQL would lock the gaps too, and outputs to other tables would deadlock."""
        for each in connection.scalars(sa.select(self._table.c.id).where(condition)).all():
            connection.execute(self._table.delete().where(self._table.c.id == each))
