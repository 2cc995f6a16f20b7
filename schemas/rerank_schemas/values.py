"""The small types that events are made of."""

import math
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    PlainValidator,
    StrictBool,
    StrictStr,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import CoreSchema

T = TypeVar("T")
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Otherwise:
    """Gives a union one error message, in place of one for each member."""

    message: str

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        union: Any = handler(source)
        union.update(custom_error_type="wrong_type", custom_error_message=self.message)
        return union  # type: ignore[no-any-return]


def read_number(text: str) -> float:
    """Raises `ValueError` unless the text spells a finite number."""
    number = float(text)
    if not math.isfinite(number):
        raise ValueError
    return number


def read_date(text: str) -> float:
    """An ISO 8601 date or time, in UTC unless it has a zone, as seconds. Raises `ValueError`."""
    text = text.strip().upper()
    moment = datetime.fromisoformat(text[:10] if text[10:] == "Z" else text)  # as Debezium writes
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def _whole(number: Any) -> int:
    # From 2⁵³ on, a float may be the rounding of some other id.
    if not (isinstance(number, float) and number.is_integer() and abs(number) < 2**53):
        raise ValueError
    return int(number)


def _nan_as_none(number: Any) -> None:
    if not (isinstance(number, float) and math.isnan(number)):
        raise ValueError


def _date_as_text(day: Any) -> str:
    if not isinstance(day, date):
        raise ValueError
    return day.isoformat()


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("not a number")
    return value


# For a number that may be spelt 3, 3.0 or "3".
AnySpelling = BeforeValidator(_no_truth_value)

# Stopping at the first fault keeps a long, broken list or object cheap to refuse.
Each = Annotated[list[T], Field(fail_fast=True)]
ByName = Annotated[dict[str, T], Field(fail_fast=True)]

Count = Annotated[int, Field(ge=1, lt=2**31)]
Integer = Annotated[int, Field(strict=True, ge=-(2**63), lt=2**64)]
Finite = Annotated[float, Field(strict=True, allow_inf_nan=False)]
# Data frames write integers as floats wherever a column has a gap, and the gap as NaN.
WholeFloat = SkipJsonSchema[Annotated[int, PlainValidator(_whole)]]
NaN = SkipJsonSchema[Annotated[None, PlainValidator(_nan_as_none)]]
EmptyText = SkipJsonSchema[Annotated[Literal[""], AfterValidator(lambda _: None)]]
Date = SkipJsonSchema[Annotated[str, PlainValidator(_date_as_text)]]  # from TOML or Python

Name = Annotated[StrictStr | Integer | WholeFloat, Otherwise("not a string or a 64-bit integer")]
Number = Annotated[
    Finite | Integer | EmptyText | Annotated[StrictStr, AfterValidator(read_number)],
    Otherwise("not a number"),
]
Value = StrictStr | Integer | StrictBool | Finite
Attribute = Annotated[
    Value | NaN | Date | Each[Value | NaN | Date | None],
    Otherwise("not a value or a list of values"),
]
Embedding = Annotated[Each[Finite] | StrictStr, Otherwise("not a list of numbers or base64")]
