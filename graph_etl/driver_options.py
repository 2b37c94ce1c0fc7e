"""The driver's options that users may set, as NEO4J_DRIVER_ variables or on a resource."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from graph_etl.errors import UsageError, nearest

_UPPER = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
_SPLIT = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
_NONE = BeforeValidator(lambda value: None if str(value).strip().lower() == "none" else value)
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
SecondsOrZero = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Severity = Annotated[Literal["OFF", "WARNING", "INFORMATION"], _UPPER]
Classification = Literal[
    "HINT", "UNRECOGNIZED", "UNSUPPORTED", "PERFORMANCE", "DEPRECATION", "GENERIC", "SECURITY", "TOPOLOGY", "SCHEMA"
]
Classifications = Annotated[list[Annotated[Classification, _UPPER]], _SPLIT]


class DriverOptions(BaseModel):
    """The allowed options, under the names that the Neo4j driver gives them."""

    connection_timeout: Seconds | None = None
    connection_acquisition_timeout: Seconds | None = None
    connection_write_timeout: Seconds | None = None
    liveness_check_timeout: Annotated[SecondsOrZero | None, _NONE] = None
    max_connection_lifetime: float | None = None
    max_connection_pool_size: int | None = Field(None, ge=2)  # A load's lock keeps one connection to itself.
    max_transaction_retry_time: SecondsOrZero | None = None
    encrypted: bool | None = None
    keep_alive: bool | None = None
    user_agent: str | None = None
    telemetry_disabled: bool | None = None
    notifications_min_severity: Severity | None = None
    notifications_disabled_categories: Classifications | None = None
    notifications_disabled_classifications: Classifications | None = None
    warn_notification_severity: Severity | None = None


def checked_options(given: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Validate and convert driver options. Names from the environment have a `prefix`, and are in upper case."""

    def spelled(name: object) -> str:
        return f"{prefix}{name}".upper() if prefix else str(name)

    options = {name.removeprefix(prefix).lower(): value for name, value in given.items()}
    for name in options:
        if name not in DriverOptions.model_fields:
            known = map(spelled, DriverOptions.model_fields)
            raise UsageError(f"{spelled(name)} is no option of the Neo4j driver. {nearest(spelled(name), known)}")
    try:
        return DriverOptions.model_validate(options).model_dump(exclude_none=True)
    except ValidationError as error:
        faults = (f"{spelled(detail['loc'][0])} is {detail['input']!r}. {detail['msg']}." for detail in error.errors())
        raise UsageError("\n".join(faults)) from None
