"""Refusals that keep an output from writing over a source's rows, another output's, or a stranger's."""

from collections.abc import Callable
from functools import cached_property

from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.model.output_rules import clash, read_fault
from graph_etl.outputs.rows import OutputRows
from graph_etl.outputs.sql.claims import Ownership
from graph_etl.outputs.sql.reads import StoredTable, read_by, written_by
from graph_etl.outputs.sql.upsert import Upsert
from graph_etl.staging import sql
from graph_etl.staging.messages import plural

# All the rows of another output, by its name.
RowsOf = Callable[[str], OutputRows]


class Guard:
    """Checks one run of an output. The database says which tables are the same, since a table has many spellings."""

    def __init__(self, model: Model, name: str, backend: str, written: set[StoredTable]) -> None:
        self._model, self._name, self._backend, self._written = model, name, backend, written
        self._output = model.file.outputs[name]

    def refuse_clashes(self) -> None:
        """Fail if the output would replace rows that its own source reads, or that another output writes."""
        if self._reads_itself and not self._output.upserts:
            raise self._error(read_fault(self._output.source))
        for other in self._sharing:
            if cause := clash(other, self._model.file.outputs[other], self._output):
                raise self._error(cause)

    @cached_property
    def _reads_itself(self) -> bool:
        return any(map(self._is_read_by, self._model.with_upstream([self._output.source])))

    @cached_property
    def _sharing(self) -> list[str]:
        """The other outputs that write the same table."""
        return [
            name
            for name, other in self._model.file.outputs.items()
            if name != self._name
            and other.table_name.casefold() == self._output.table_name.casefold()
            and self._written & written_by(self._model, name, self._backend)
        ]

    def claim_scope(self, ownership: Ownership, count_unclaimed: Callable[[], int]) -> bool:
        """Whether the whole scope becomes a replacing output's, or else only the partitions that it writes.

        `count_unclaimed` counts the rows that the run would delete outside the output's own partitions.
        """
        if self._output.replace or ownership.has_scope:
            return True
        if ownership.may_adopt:
            if not (reader := next(filter(self._is_read_by, self._model.sources), None)):
                return True
            why = f"the source {reader} reads"
        else:
            why = "it has no record of writing"
        if number := count_unclaimed():
            raise GraphEtlError(
                f"The output {self._name} would delete {plural(number, 'row')} that {why}, in the table "
                f"{self._output.table_name}. This asset wrote nothing. Write to another table, keep the rows with a "
                "`key` or a `scope`, or set `replace: true` on the output if they may go."
            )
        return False

    def filled_columns(self, upsert: Upsert, ownership: Ownership) -> set[str]:
        """The columns in which an upsert of its own source may change values: those that it found empty."""
        if not self._reads_itself:
            return set()
        filled = ownership.filled | {
            field.name for field in upsert.fields if self._output.replace or upsert.is_empty(field)
        }
        if lost := [field.name for field in upsert.fields if field.name not in filled and upsert.overwrites(field)]:
            raise GraphEtlError(
                f"The output {self._name} would change values of {sql.listed(lost)} in the table "
                f"{self._output.table_name}, which its source reads. This asset wrote nothing. Write to a new column "
                "or another table, or set `replace: true` on the output if the old values may go."
            )
        return filled

    def refuse_disagreement(self, upsert: Upsert, rows_of: RowsOf) -> list[str]:
        """Fail if another upsert gives a cell a different value, as each would undo the other. Gives warnings."""
        warnings, given = [], {field.name.casefold() for field in upsert.fields}
        for name in self._sharing:
            other = self._model.file.outputs[name]
            is_apart = any(other.scope.get(column, value) != value for column, value in self._output.scope.items())
            if is_apart or (other.columns is not None and not given & {column.casefold() for column in other.columns}):
                continue
            try:
                rows = rows_of(name)
            except GraphEtlError:  # That is the other output's failure, or an asset that only its own run is given.
                warnings.append(f"{name} writes the same table, and its source could not be read to compare values.")
                continue
            if cell := upsert.disagreement(rows):
                raise GraphEtlError(
                    f"The outputs {self._name} and {name} give different values to {cell} in the table "
                    f"{self._output.table_name}. This asset wrote nothing. Leave the column out of one's `columns`, "
                    "or keep their rows apart with `where` or `scope`."
                )
        return warnings

    def _is_read_by(self, source: str) -> bool:
        return bool(self._written and self._written & read_by(self._model, source, self._backend))

    def _error(self, cause: str) -> GraphEtlError:
        return self._model.error(("outputs", self._name, "to_table"), cause)
