"""What the text in a CSV cell means. A reader raises ValueError with words fit for the user."""

import ast
import csv
import math
import re
from collections.abc import Callable, Set
from functools import partial
from typing import Any

import orjson

from rerank_worker.formats.tables.layout import Role

Reader = Callable[[str], Any]

_BOOLEANS = {"true": True, "false": False}
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")
_KEPT_AS_TEXT = re.compile(r'="(.*)"')  # how exports stop a spreadsheet from dropping zeros
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_BASE64 = re.compile(r"(?=.*[A-DF-Za-df-z=])[A-Za-z0-9+/]{6,}={0,2}")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def reader(role: Role, list_mark: str | None, delimiter: str, sought: Set[str]) -> Reader:
    """`sought` are the values that rules look for in this column."""
    decimal_commas = delimiter == ";"  # spreadsheets choose it where the comma is taken
    match role:
        case Role("id"):
            return _id
        case Role("categories"):
            return partial(_values, list_mark, str)
        case Role("attributes" | "objectives", None):
            return _object
        case Role("attributes"):
            return partial(
                _values,
                list_mark,
                partial(_attribute, decimal_commas, set() if list_mark else sought),
            )
        case Role("embedding", None):
            return _embedding
        case Role("embedding"):
            return partial(_number, True)
        case Role("objectives"):
            return partial(_number, decimal_commas)
        case Role("payload"):
            return _payload
    return str


def list_marks(role: Role) -> str:
    """What may separate a cell's values, the surest first. Names such as "Doe, Jo" hold commas."""
    if role.field == "categories":
        return "|;\n,"
    return "|;" if role.field == "attributes" and role.key else ""


def is_bracketed(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}")


def _id(cell: str) -> str:
    if _ROUNDED.fullmatch(cell):
        raise ValueError("a spreadsheet has rounded this id; format the column as text")
    return kept[1] if (kept := _KEPT_AS_TEXT.fullmatch(cell)) else cell


def _values(mark: str | None, read: Reader, cell: str) -> Any:
    if is_bracketed(cell):
        return _bracketed(read, cell)
    if mark and mark in cell:
        return [read(value) for part in cell.split(mark) if (value := part.strip())]
    return read(cell)


def _bracketed(read: Reader, cell: str) -> Any:
    """A list as JSON, Python, NumPy or PostgreSQL writes it."""
    try:
        return orjson.loads(cell) if cell[0] == "[" else _bare_list(read, cell)
    except orjson.JSONDecodeError:
        if _QUOTED.sub("", cell).strip("[], \n"):
            return _bare_list(read, cell)
    try:
        return [ast.literal_eval(value) for value in _QUOTED.findall(cell)]
    except SyntaxError:
        raise ValueError("not a list") from None


def _bare_list(read: Reader, cell: str) -> list[Any]:
    parts = next(csv.reader([cell[1:-1].replace("\n", " ")], skipinitialspace=True), [])
    return [read(value) for part in parts if (value := part.strip())]


def _attribute(decimal_commas: bool, sought: Set[str], value: str) -> str | bool:
    if decimal_commas and _DECIMAL_COMMA.fullmatch(value):
        return value.replace(",", ".")
    if value not in sought and not sought.isdisjoint(map(str.strip, value.split(","))):
        raise ValueError(
            'a rule names part of this value: write a|b for a list, or ["a, b"] for one'
        )
    return _BOOLEANS.get(value.lower(), value)


def _number(decimal_commas: bool, cell: str) -> float:
    if not decimal_commas and _THOUSANDS_OR_DECIMALS.fullmatch(cell):
        raise ValueError(f"{cell} could be thousands or decimals; drop the comma, or use a point")
    try:
        number = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("not a number")
    return number


def _embedding(cell: str) -> list[float] | str:
    if _BASE64.fullmatch(cell):
        return cell
    numbers = re.sub(r"[;|]", " ", cell.strip("[]{}() "))
    # Commas are decimal marks only where something else stands between the numbers.
    if "." in numbers or ", " in numbers or len(numbers.split()) == 1:
        numbers = numbers.replace(",", " ")
    try:
        return list(map(float, numbers.replace(",", ".").replace("−", "-").split()))
    except ValueError:
        raise ValueError("not a list of numbers or base64") from None


def _object(cell: str) -> Any:
    try:
        return orjson.loads(cell)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg}") from None


def _payload(cell: str) -> Any:
    """A JSON object or array; anything else is text."""
    try:
        return orjson.loads(cell) if is_bracketed(cell) else cell
    except orjson.JSONDecodeError:
        return cell
