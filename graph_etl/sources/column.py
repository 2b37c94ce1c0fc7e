"""One column of a source, in two passes: see all of it, then type it."""

from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.graph.values import Kind
from graph_etl.model.columns import Column
from graph_etl.sources.convert import Converted, Converter, kind_of
from graph_etl.sources.natural import common_type
from graph_etl.sources.numbers import Numerals
from graph_etl.sources.reader import Reader
from graph_etl.sources.rules import apply_rules
from graph_etl.sources.spelling import Evidence, Locate
from graph_etl.sources.temporals import HAS_OFFSET, Calendar, shapes


class SourceColumn:
    """Gives one type and one spelling to all batches of a column."""

    def __init__(self, name: str, reader: Reader, declared: Column, *, is_used: bool = True) -> None:
        """A column that is not used is only carried along as text, for the rejects. It makes no row invalid."""
        self.name = name
        self._declared = declared if is_used else Column(type="string")
        self._is_used = is_used
        self._reader = reader
        self._natural: set[str] = set()
        self._settled_type, settled_spelling = reader.request.spellings.get(name, ("", ""))
        self._evidence = Evidence(settled_spelling)
        self._first_by_zoned: dict[bool, str] = {}

    @property
    def kind(self) -> Kind:
        """What the values are stored as. Whether times are zoned shows as they are converted."""
        zoned = True in self._first_by_zoned or (not self._first_by_zoned and bool(self._declared.timezone))
        return kind_of(self._converter.type, zoned=zoned)

    def survey(self, array: pa.Array, natural: str, locate: Locate) -> None:
        """First pass: note the types that arrive, and how text is spelled."""
        self._natural.add(natural)
        declared = self._declared
        if natural != "string" or declared.format or declared.item_type not in ("integer", "float", "date", "datetime"):
            return
        if declared.type == "list":
            lists = Converter("list:string", separator=declared.separator).split(array, natural)[0].values
            rows, locate_row = lists.value_parent_indices(), locate
            array, locate = lists.flatten(), lambda item: locate_row(rows[item].as_py())
        if declared.item_type in ("date", "datetime"):
            self._evidence.weigh_dates(array, locate)
        elif not self._reader.source.decimal:
            self._evidence.weigh_numbers(array, locate, are_whole=declared.item_type == "integer")

    def convert(self, array: pa.Array, natural: str, locate: Locate) -> Converted:
        """Second pass: the typed and checked values."""
        values, faults = self._converter.convert(array, natural if self._is_used else "string")
        if self._converter.type.endswith("time"):
            self._note_zones(values, locate)
        try:
            values, broken = apply_rules(values, self.kind, self._declared)
        except ValueError as error:
            request = self._reader.request
            raise request.model.error((*request.place, "columns", self.name), str(error)) from None
        return Converted(values, {row: f"{self.name} {reason}" for row, reason in (broken | faults).items()})

    @cached_property
    def spelling(self) -> tuple[str, str]:
        """What the values settled that the model leaves open, as `Spellings` describes it."""
        declared, natural = self._declared, common_type(self._natural)
        # Whole numbers beside earlier fractions are floats. Whether numbers are text takes all rows to tell.
        if self._settled_type and (wider := common_type({natural, self._settled_type})) != "string":
            natural = wider
        if declared.item_type in ("date", "datetime"):
            written = self._evidence.first_part(self.name)
        elif self._reader.source.decimal:
            written = ""
        else:
            written = self._evidence.decimal_mark(self.name, point_is_usual=not self._reader.suggests_decimal_comma)
        return "" if declared.item_type or natural == "null" else natural, written

    @cached_property
    def _converter(self) -> Converter:
        declared, (natural, written) = self._declared, self.spelling
        type_name: str = declared.type or natural or "null"
        if declared.type == "list":
            type_name = f"list:{declared.of or (natural[5:] if natural.startswith('list:') else 'string')}"
        is_date = declared.item_type in ("date", "datetime")
        calendar = Calendar(declared.format, declared.timezone, written != "month" if is_date else None)
        mark = self._reader.source.decimal or ("" if is_date else written) or "."
        return Converter(type_name, calendar, Numerals(mark), declared.separator)

    def _note_zones(self, values: pa.Array, locate: Locate) -> None:
        is_list = pa.types.is_list(values.type)
        texts = values.flatten() if is_list else values
        for zoned in set(pc.match_substring_regex(shapes(texts), HAS_OFFSET).to_pylist()) - set(self._first_by_zoned):
            row = pc.index(pc.match_substring_regex(texts, HAS_OFFSET), zoned).as_py()
            self._first_by_zoned[zoned] = locate(values.value_parent_indices()[row].as_py() if is_list else row)
        if len(self._first_by_zoned) > 1:
            raise GraphEtlError(
                f"{self._first_by_zoned[False]}: {self.name} has no offset here, but has one at "
                f"{self._first_by_zoned[True]}. Give the column a `timezone` for the values without."
            )
