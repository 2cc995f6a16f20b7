"""A column of categories.

pydantic copies each list that it checks. So the values of all the cells are checked as one list,
and the cells are kept as they came.
"""

import operator
from bisect import bisect_right
from functools import reduce
from itertools import accumulate
from typing import Annotated, Any

from pydantic import Field, PlainValidator, StrictStr, TypeAdapter, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from rerank_schemas.values import ByName, Each, Finite, Name, NaN

Weight = Annotated[Finite, Field(ge=0, le=1e30)]
Categories = list[Name | None] | Name | dict[str, Weight]

_check_cells = TypeAdapter(list[Any]).validator.validate_python
# Nearly all are strings, which pydantic checks twice as fast with no union for each.
_Values = Annotated[Each[StrictStr] | Each[Name | NaN | None], Field(union_mode="left_to_right")]
_check_values = TypeAdapter[Any](_Values).validator.validate_python
_check_weights = TypeAdapter(Each[ByName[Weight | None] | None]).validator.validate_python
_USUAL_CELLS = {list, dict, type(None)}


def _checked(column: Any) -> list[Any]:
    cells: list[Any] = _check_cells(column)
    if not (kinds := set(map(type, cells))) <= _USUAL_CELLS:
        cells = [_as_usual(cell) for cell in cells]
        kinds = set(map(type, cells))
    if list in kinds:
        _check_lists(cells)
    if dict in kinds:
        weighted = _check_weights([cell if type(cell) is dict else None for cell in cells])
        cells = [weights or cell for weights, cell in zip(weighted, cells, strict=True)]
    return cells


def _check_lists(cells: list[Any]) -> None:
    try:
        _check_values(reduce(operator.iconcat, filter(None, cells), []))
    except ValidationError as error:
        ends = list(accumulate(len(cell or ()) for cell in cells))
        row = bisect_right(ends, int(error.errors()[-1]["loc"][1]))
        problem = PydanticCustomError("wrong_type", "not a string, an integer or a list of them")
        fault = InitErrorDetails(type=problem, loc=(row,), input=None)
        raise ValidationError.from_exception_data("categories", [fault]) from None


def _as_usual(cell: Any) -> Any:
    if hasattr(cell, "tolist"):  # NumPy's arrays and scalars
        cell = cell.tolist()
    if isinstance(cell, list | tuple | set | frozenset):
        return list(cell)
    if isinstance(cell, dict):
        return dict(cell)
    is_absent = cell is None or (isinstance(cell, str | float) and (cell == "" or cell != cell))
    return None if is_absent else [cell]


CategoriesColumn = Annotated[
    list[Categories | None], PlainValidator(_checked, list[Categories | None])
]
