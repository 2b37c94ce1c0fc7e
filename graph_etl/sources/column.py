"""Types one column of a source in two passes: survey all its values, then convert them."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.model.columns import Column
from graph_etl.model.faults import Fault
from graph_etl.sources.reader import Request
from graph_etl.values.convert import Converted, Converter, stored_type
from graph_etl.values.graph_formats import GraphConverter
from graph_etl.values.numbers import NumberParser
from graph_etl.values.rules import apply_rules
from graph_etl.values.source_types import common_type
from graph_etl.values.spelling import Locate, SpellingEvidence, bare_numbers, has_decimal_commas
from graph_etl.values.temporals import HAS_OFFSET, TemporalParser, shapes
from graph_etl.values.types import ValueType


def century_faults(request: Request) -> list[Fault]:
    """A fault for each `format` that would leave the century to a guess. Commands that read no source still work."""
    cause = "`format` does not give the century. Set `first_year`: with 1950, %y reads the years 1950 to 2049."
    columns = request.source.columns
    lacking = (name for name, column in columns.items() if column.needs_first_year and not column.first_year)
    return [Fault((*request.place, "columns", name), cause) for name in lacking]


class SourceColumn:
    """Gives one type and one spelling to all batches of a column."""

    def __init__(self, name: str, request: Request, declared: Column, *, is_used: bool = True) -> None:
        """A column that the model does not use is kept as text, for the rejects file. It makes no row invalid."""
        self.name = name
        self._declared = declared if is_used else Column(type="string")
        self._is_used = is_used
        self._request = request
        self._source_types: set[str] = set()
        self._settled_type, settled_spelling = request.spellings.get(name, ("", ""))
        self._evidence = SpellingEvidence(settled_spelling)
        self._first_by_zoned: dict[bool, str] = {}
        self._sample_has_commas: bool | None = None

    @property
    def shows_decimal_comma(self) -> bool:
        """Whether the surveyed values have a decimal comma, which casts doubt on 1.200 in the other columns."""
        return bool(self._sample_has_commas) or "," in self._evidence.proofs

    @property
    def kind(self) -> ValueType:
        """The type that the values are stored as. Whether times are zoned is known only once they are converted."""
        zoned = True in self._first_by_zoned or (not self._first_by_zoned and bool(self._declared.timezone))
        return replace(stored_type(self._converter.type, zoned=zoned), dimensions=self._converter.dimensions)

    def survey(self, array: pa.Array, source_type: str, locate: Locate) -> None:
        """First pass: note the batch's source type, and how its text spells numbers and dates."""
        self._source_types.add(source_type)
        declared = self._declared
        if source_type != "string" or declared.graph_format:
            return
        is_number = declared.item_type in ("integer", "float")
        if self._sample_has_commas is None and declared.type in (None, "string") and array.null_count < len(array):
            self._sample_has_commas = has_decimal_commas(array.drop_null())
        if not is_number and (declared.format or declared.item_type not in ("date", "datetime")):
            return
        if declared.type == "list":
            lists = Converter("list:string", separator=declared.separator).split(array, source_type)[0].values
            rows, locate_row = lists.value_parent_indices(), locate
            array, locate = lists.flatten(), lambda item: locate_row(rows[item].as_py())
        if not is_number:
            self._evidence.weigh_dates(array, locate)
            return
        if declared.format == "money":
            self._evidence.weigh_currencies(array, locate, self.name)
        if not self._request.source.decimal:
            numbers = bare_numbers(array) if declared.format else array
            self._evidence.weigh_numbers(numbers, locate, are_whole=declared.item_type == "integer")

    def convert(self, array: pa.Array, source_type: str, locate: Locate) -> Converted:
        """Second pass: convert a batch's values, and apply the column's rules."""
        values, faults = self._converter.convert(array, source_type if self._is_used else "string")
        if self._converter.type.endswith("time"):
            self._note_zones(values, locate)
        try:
            values, broken = apply_rules(values, self.kind, self._declared)
        except ValueError as error:
            raise self._request.error((*self._request.place, "columns", self.name), str(error)) from None
        return Converted(values, broken | faults)

    def settle(self, *, suggests_decimal_comma: bool) -> None:
        """Between the passes: infer the type and spelling that the model leaves open, and set `spelling`."""
        declared, source_type = self._declared, common_type(self._source_types)
        # Integers widen to the floats of an earlier slice. Only a whole read may widen numbers to text.
        if self._settled_type and (wider := common_type({source_type, self._settled_type})) != "string":
            source_type = wider
        if declared.item_type in ("date", "datetime"):
            written = self._evidence.first_part(self.name)
        elif self._request.source.decimal:
            written = ""
        else:
            point_is_usual = (
                not suggests_decimal_comma and declared.format != "money"
            )  # Few prices have three decimals.
            written = self._evidence.decimal_mark(self.name, point_is_usual=point_is_usual)
        source_type = "" if declared.item_type or source_type == "null" else source_type
        self.spelling = source_type, written
        type_name: str = declared.type or source_type or "null"
        if declared.type == "list":
            type_name = f"list:{declared.of or (source_type[5:] if source_type.startswith('list:') else 'string')}"
        if declared.graph_format and not declared.dimensions:
            self._converter: Converter = GraphConverter(
                type_name, separator=declared.separator, format=declared.graph_format, defaults=declared.defaults
            )
            return
        is_date = declared.item_type in ("date", "datetime")
        day_first = written != "month" if is_date else None
        temporal_parser = TemporalParser(declared.format, declared.timezone, day_first, declared.first_year)
        mark = self._request.source.decimal or ("" if is_date else written) or "."
        number_parser = NumberParser(mark, declared.format if declared.item_type in ("integer", "float") else None)
        self._converter = Converter(
            type_name, temporal_parser, number_parser, declared.separator, declared.dimensions or 0
        )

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
