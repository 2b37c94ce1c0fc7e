"""The constants of a model's mappings, typed as a column's values are."""

import re
from typing import Any

import pyarrow as pa

from graph_etl.model.faults import Fault
from graph_etl.model.fields import Constant
from graph_etl.sources.reader import Request
from graph_etl.values.convert import Converter, stored_type
from graph_etl.values.temporals import HAS_OFFSET
from graph_etl.values.types import ValueType


def typed_constant(constant: Constant) -> tuple[ValueType, Any]:
    """A constant's type, and its value in the staged form. Raises ValueError if the value does not fit."""
    values, faults = Converter(constant.type).convert(pa.array([constant.constant], pa.string()))
    if (value := values[0].as_py()) is None:
        raise ValueError(f"the constant {faults.get(0, 'is empty.')}")
    return stored_type(constant.type, zoned=bool(re.search(HAS_OFFSET, str(value)))), value


def constant_faults(request: Request) -> list[Fault]:
    """A fault for each constant that is not of its type."""
    faults = []
    for place, constant in request.constants:
        try:
            typed_constant(constant)
        except ValueError as error:
            faults.append(Fault(place, str(error)))
    return faults
