"""Joins a table's columns into the fields of items, and traces a fault back to its cell."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rerank_schemas.candidates import BY_ITEM, WHOLE, Candidates
from rerank_worker.errors import FieldError, InputError, Location, describe, path_of
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.tables.headings import ID, Role, Table

Document = dict[str, Any]

_validate = TypeAdapter[Any](Candidates).validate_python


class ItemError(InputError):
    """A fault in one row of a table. The message starts with the column's heading."""

    def __init__(self, row: int, path: Location, problem: str) -> None:
        super().__init__(f"{path_of(path)}: {problem}")
        self.row = row


def checked_items(table: Table, store: Callable[[Columns], object]) -> Columns:
    """Checks the rows and hands them to `store`, whose `FieldError` is located too."""
    headings, columns = by_role(table)
    if None in columns[ID]:
        raise ItemError(columns[ID].index(None), (headings[ID],), "required")
    try:
        items: Columns = _validate(_joined(columns, headings))
        store(items)
    except ValidationError as error:
        raise _located(error.errors()[0]["loc"], describe(error, lambda _: ()), headings) from None
    except FieldError as error:
        raise _located(error.location[1:], str(error), headings) from None
    return items


def by_item(items: Columns) -> Document:
    """The same columns, with an object for each item's attributes."""
    if not isinstance(keyed := items.get("attributes"), dict):
        return dict(items)
    roles = [Role("attributes", key) for key in keyed]
    rows = zip(*keyed.values(), strict=True)
    return {**items, "attributes": [_with(None, roles, row) for row in rows]}


def by_role(table: Table) -> tuple[dict[Role, str], dict[Role, Any]]:
    """Each role's heading and cells. Where two headings have one role, the second fills gaps."""
    headings: dict[Role, str] = {}
    columns: dict[Role, Any] = {}
    for (heading, role), cells in table.items():
        if role is None:
            continue
        if role not in columns:
            headings[role], columns[role] = heading, cells
        elif isinstance(columns[role], list) and isinstance(cells, list):
            pairs = zip(columns[role], cells, strict=True)
            columns[role] = [other if first is None else first for first, other in pairs]
    return headings, columns


def _joined(columns: Mapping[Role, Any], headings: Mapping[Role, str]) -> Document:
    """A column for each field, with those that hold a part of one folded in."""
    joined = {role.field: column for role, column in columns.items() if role.key is None}
    parts = defaultdict[str, list[Role]](list)
    for role in sorted(role for role in columns if role.key is not None):
        parts[role.field].append(role)
    for field, roles in parts.items():
        wholes = joined.get(field) or [None] * len(columns[ID])
        rows = zip(*(columns[role] for role in roles), strict=True)
        if field == "attributes" and field not in joined:
            joined[field] = {role.key: columns[role] for role in roles}
        elif field != "embedding":
            joined[field] = [
                _with(whole, roles, row) for whole, row in zip(wholes, rows, strict=True)
            ]
        elif isinstance(wholes, list):
            joined[field] = list(wholes)
            for at, row in enumerate(rows):
                if None not in row:
                    joined[field][at] = list(row)
                elif row.count(None) < len(row):
                    gap = headings[roles[row.index(None)]]
                    raise ItemError(at, (gap,), "empty, where the rest of the embedding is not")
    return joined


def _with(whole: Any, roles: list[Role], cells: tuple[Any, ...]) -> Any:
    given = {role.key: cell for role, cell in zip(roles, cells, strict=True) if cell is not None}
    if whole is None:
        return given or None
    return given | whole if isinstance(whole, dict) else whole  # the schema refuses it


def _located(location: Location, problem: str, headings: Mapping[Role, str]) -> ItemError:
    field, *rest = (part for part in location if part not in (BY_ITEM, WHOLE))
    row = next((part for part in rest if isinstance(part, int)), 0)
    inner = list(rest)
    if row in inner:
        inner.remove(row)
    if inner and (heading := headings.get(Role(str(field), inner[0]))):
        return ItemError(row, (heading,), problem)
    return ItemError(row, (headings.get(Role(str(field)), field), *inner), problem)
