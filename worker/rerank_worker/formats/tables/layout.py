"""From a table, under whatever headings its author chose, to checked items."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from rerank_schemas.candidates import BY_ITEM, CANDIDATE_FIELDS, WHOLE, Candidates
from rerank_worker.config import Settings
from rerank_worker.errors import FieldError, InputError, Location, describe, path_of
from rerank_worker.formats.columns import Columns

Table = dict[str, Any]  # columns by heading; an embedding's may be one base64 matrix

_validate = TypeAdapter[Any](Candidates).validate_python
_COMPONENT = re.compile(r"embeddings?[_.\[]?([0-9]{1,6})\]?")
_KEYED = ("attributes", "objectives")


class Role(NamedTuple):
    field: str
    key: str | int | None = None  # an attribute's or objective's name, or a place in the embedding


class ItemError(InputError):
    """A fault in one row of a table. The message starts with the column's heading."""

    def __init__(self, row: int, path: Location, problem: str) -> None:
        super().__init__(f"{path_of(path)}: {problem}")
        self.row = row


class Layout:
    """Knows which field each heading stands for, given the profiles and `[input.fields]`."""

    def __init__(self, settings: Settings) -> None:
        self.names = {name: settings.input.fields.get(name, name) for name in CANDIDATE_FIELDS}
        roles = {"category": Role("categories"), "embeddings": Role("embedding")}
        self.sought = defaultdict[Role, set[str]](set)  # the values that rules ask for
        for profile in settings.profiles.values():
            for key, value in profile.sought_values():
                self.sought[Role("attributes", key)].add(value)
            read = {"attributes": profile.set_fields(), "objectives": tuple(profile.objectives)}
            for field, keys in read.items():
                for key in keys:
                    roles[_folded(key)] = roles[_folded(f"{field}.{key}")] = Role(field, key)
        roles |= {name: Role(name) for name in CANDIDATE_FIELDS}
        self._roles = roles | {_folded(sent): Role(name) for name, sent in self.names.items()}

    def role_of(self, heading: str) -> Role | None:
        """None for a column that nothing reads."""
        folded = _folded(heading)
        if role := self._roles.get(folded):
            return None if role.field == "score" else role
        if component := _COMPONENT.fullmatch(folded):
            return Role("embedding", int(component[1]))
        field, dot, _ = folded.partition(".")
        return Role(field, heading.partition(".")[2]) if dot and field in _KEYED else None

    def table_of(self, rows: list[dict[str, Any]], every_column: bool = False) -> Table:
        headings = sorted(set[str]().union(*rows))
        return {
            h: [row.get(h) for row in rows] for h in headings if every_column or self.role_of(h)
        }

    def put(self, table: Table, store: Callable[[Columns], None]) -> Columns:
        """Checks the rows and hands them to `store`, whose `FieldError` is located too."""
        headings, columns = self._by_role(table)
        if Role("id") not in columns:
            raise ItemError(0, (self.names["id"],), "required")
        try:
            items: Columns = _validate(_joined(columns, headings))
            store(items)
        except ValidationError as error:
            raise _located(
                error.errors()[0]["loc"], describe(error, lambda _: ()), headings
            ) from None
        except FieldError as error:
            raise _located(error.location[1:], str(error), headings) from None
        return items

    def _by_role(self, table: Table) -> tuple[dict[Role, str], dict[Role, Any]]:
        """Where two headings have one role, the name that events use comes first."""
        headings: dict[Role, str] = {}
        columns: dict[Role, Any] = {}
        exact, alike = set(self.names.values()), set(map(_folded, self.names.values()))
        for heading in sorted(table, key=lambda h: (h not in exact, _folded(h) not in alike)):
            if not (role := self.role_of(heading)):
                continue
            if role not in columns:
                headings[role], columns[role] = heading, table[heading]
            elif isinstance(columns[role], list) and isinstance(table[heading], list):
                pairs = zip(columns[role], table[heading], strict=True)
                columns[role] = [other if first is None else first for first, other in pairs]
        return headings, columns


def _folded(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def _joined(columns: Mapping[Role, Any], headings: Mapping[Role, str]) -> Table:
    """A column for each field, with those that hold a part of one folded in."""
    joined = {role.field: column for role, column in columns.items() if role.key is None}
    parts = defaultdict[str, list[Role]](list)
    for role in sorted(role for role in columns if role.key is not None):
        parts[role.field].append(role)
    for field, roles in parts.items():
        wholes = joined.get(field) or [None] * len(columns[Role("id")])
        rows = zip(*(columns[role] for role in roles), strict=True)
        if field != "embedding":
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
    row, *inner = rest or [0]
    if inner and (heading := headings.get(Role(str(field), inner[0]))):
        return ItemError(int(row), (heading,), problem)
    return ItemError(int(row), (headings.get(Role(str(field)), field), *inner), problem)
