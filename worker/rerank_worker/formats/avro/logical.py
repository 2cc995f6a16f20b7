"""Avro's bytes and logical types as values that JSON has.

fastavro's own conversions fail on a time past the year 9999, even in a field that nobody reads.
So these are registered beside them, under names that only our copy of a schema uses.
"""

from collections.abc import Callable
from contextlib import suppress
from decimal import Context, Decimal
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
import pybase64
from fastavro.read import LOGICAL_READERS
from fastavro.write import LOGICAL_WRITERS

from rerank_worker.formats.documents import iso_time, microseconds

Type = dict[str, Any]

_TIME_UNITS = {"millis": (1000, 1), "micros": (1, 1), "nanos": (1, 1000)}
_DAY = 86_400_000_000
_MAX_DECIMAL_BYTES = 64  # longer ones take quadratic time, and fit no float
# The bytes of a `big-decimal` are themselves Avro, of this schema.
_BIG_DECIMAL = fastavro.parse_schema(
    {
        "type": "record",
        "name": "BigDecimal",
        "fields": [{"name": "unscaled", "type": "bytes"}, {"name": "scale", "type": "int"}],
    }
)


def converted(avro_type: Type) -> Type:
    """A type other than a record, array or map, marked with the conversion that it needs."""
    kind, logical = avro_type["type"], str(avro_type.get("logicalType"))
    ours = {key: value for key, value in avro_type.items() if key != "logicalType"}
    if kind in ("bytes", "fixed"):
        return ours | {"logicalType": _conversion_of_bytes(avro_type)}
    if kind in ("float", "double"):
        return ours | {"logicalType": "as-number"}
    unit = logical.removeprefix("local-").removeprefix("timestamp-")
    if (kind == "long" and unit in _TIME_UNITS) or (kind, logical) == ("int", "date"):
        return ours | {"logicalType": f"as-iso-{unit}"}
    return ours


def _conversion_of_bytes(avro_type: Type) -> str:
    match avro_type:
        case {"logicalType": "decimal"}:
            return "as-number"
        case {"logicalType": "big-decimal", "type": "bytes"}:
            return "as-scaled-number"
        case {"logicalType": "uuid", "type": "fixed", "size": 16}:
            return "as-uuid"
        case _:
            return "as-base64"


def _read_big_decimal(data: bytes, *_: Any) -> int | float | None:
    """Reads a decimal that has its own scale. One that is malformed is no value."""
    try:
        parts: Any = fastavro.schemaless_reader(BytesIO(data), _BIG_DECIMAL)
    except EOFError, IndexError, ValueError, OverflowError:
        return None
    return _read_decimal(parts["unscaled"], {"scale": parts["scale"]}, None)


def _write_big_decimal(number: Any, _: Type) -> Any:
    if type(number) not in (int, float):
        return number
    scale = -int(Decimal(str(number)).as_tuple().exponent)
    parts = {"unscaled": _write_decimal(number, {"scale": scale}), "scale": scale}
    written = BytesIO()
    fastavro.schemaless_writer(written, _BIG_DECIMAL, parts)
    return written.getvalue()


def _read_decimal(data: bytes, avro_type: Type, _: Any) -> int | float | None:
    if len(data) > _MAX_DECIMAL_BYTES:
        return None
    number, scale = int.from_bytes(data, "big", signed=True), avro_type.get("scale", 0)
    return float(f"{number}e{-scale}") if scale or abs(number) >= 2**63 else number


def _write_decimal(number: Any, avro_type: Type) -> Any:
    if type(number) not in (int, float):
        return number
    scaled = round(Decimal(str(number)).scaleb(avro_type.get("scale", 0), Context(prec=400)))
    size = avro_type.get("size", scaled.bit_length() // 8 + 1)
    return scaled.to_bytes(size, "big", signed=True)


def _writer(parse: Callable[[str], Any]) -> Callable[[Any, Type], Any]:
    def write(value: Any, _: Type) -> Any:
        with suppress(ValueError):  # fastavro tries each branch of a union
            return parse(value) if isinstance(value, str) else value
        return value

    return write


def _register(name: str, read: Callable[..., Any], write: Callable[..., Any]) -> None:
    LOGICAL_READERS[name], LOGICAL_WRITERS[name] = read, write


def _register_time(unit: str, times: int, over: int) -> None:
    """A count of `unit` is `times / over` microseconds."""
    _register(
        f"long-as-iso-{unit}",
        lambda count, *_: iso_time(count * times // over) or count,
        _writer(lambda iso: microseconds(iso) * over // times),
    )


for _kind in ("bytes", "fixed"):
    _register(f"{_kind}-as-number", _read_decimal, _write_decimal)
    _register(
        f"{_kind}-as-base64",
        lambda data, *_: pybase64.b64encode_as_string(data),
        _writer(lambda text: pybase64.b64decode(text, validate=True)),
    )
for _kind in ("float", "double"):
    # NaN is no value, and only NaN differs from itself.
    LOGICAL_READERS[f"{_kind}-as-number"] = lambda number, *_: number if number == number else None
_register("bytes-as-scaled-number", _read_big_decimal, _write_big_decimal)
_register(
    "fixed-as-uuid", lambda data, *_: str(UUID(bytes=data)), _writer(lambda text: UUID(text).bytes)
)
for _unit, _ratio in _TIME_UNITS.items():
    _register_time(_unit, *_ratio)
_register(
    "int-as-iso-date",
    lambda days, *_: (iso_time(days * _DAY) or "")[:10] or days,
    _writer(lambda iso: microseconds(iso) // _DAY),
)
