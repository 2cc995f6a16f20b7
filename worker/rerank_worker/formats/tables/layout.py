"""From a table, under whatever headings its author chose, to checked items."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rerank_schemas.candidates import BY_ITEM, WHOLE, Candidates
from rerank_worker.config import Settings
from rerank_worker.config.catalog import ITEM_FIELDS, Catalog
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.errors import ConfigError, FieldError, InputError, Location, describe, path_of
from rerank_worker.formats import paths
from rerank_worker.formats.changes import ChangeFormat
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.tables.batch import BadFile
from rerank_worker.formats.tables.envelopes import EnvelopeWatch, is_connect_envelope
from rerank_worker.formats.tables.headings import ID, Headings, Role, Table, folded
from rerank_worker.formats.tables.lists import Separators, split

Document = dict[str, Any]

_validate = TypeAdapter[Any](Candidates).validate_python
_MOST_HEADINGS_SHOWN = 30


class ItemError(InputError):
    """A fault in one row of a table. The message starts with the column's heading."""

    def __init__(self, row: int, path: Location, problem: str) -> None:
        super().__init__(f"{path_of(path)}: {problem}")
        self.row = row


class Layout:
    """How a catalog's items are written, by `[catalog]`, `[input.fields]` and the profiles."""

    has_unique_ids = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.source, self.headings = self._describe(settings)
        self.separators = Separators(settings.catalog.separators)
        self.envelope, self.is_loaded = EnvelopeWatch(self.headings), False
        # Where the id is mapped into an object, such as Debezium's `after`, that is the item.
        self.item_path = self.source.fields.get("id", "").rpartition(".")[0]
        self.paths = [path for path in self.headings.paths.values() if "." in path]

    @cached_property
    def changes(self) -> ChangeFormat:
        """How the topic's records are read."""
        return ChangeFormat(self.settings)

    def _describe(self, settings: Settings) -> tuple[Catalog, Headings]:
        source = settings.catalog
        return source, Headings(settings, ITEM_FIELDS, settings.input.fields, source.fields)

    def how_to_map(self, field: str) -> str:
        return f'under [catalog], add fields = {{{field} = "HEADING"}}'

    def check_headings(self, headings: Iterable[str]) -> None:
        """Raises `BadFile` if a whole file lacks a heading that the settings name."""
        headings = list(filter(None, headings))
        named = [(f"fields.{name}", path) for name, path in self.source.fields.items()]
        named += [("separators", heading) for heading in self.source.separators]
        there = set(map(folded, headings))
        for setting, heading in named:
            if folded(heading) not in there:
                raise BadFile(f"catalog.{setting} names {heading}, but {listed(headings)}")

    def check_envelope(self) -> None:
        """For when all has been loaded. Raises `ConfigError` if the fields were out of reach."""
        self.is_loaded = True
        if fault := self.envelope.fault():
            raise ConfigError(f"{self.source.path or self.source.topic}: {fault}")

    def item_in(self, document: Document) -> Document:
        """What is read by name: the keys beside the id, then the plain values around them."""
        inner = paths.read(document, self.item_path) if self.item_path else None
        if not isinstance(inner, dict):
            if not is_connect_envelope(document):
                return document
            inner = {}  # Connect's `payload` is not an item's
        plain = {k: v for k, v in document.items() if type(v) is not dict or k in KEYED_FIELDS}
        return plain | inner

    def keys_in(self, documents: list[Document]) -> list[str]:
        """The names and the mapped paths that any of them has."""
        names = set[str]().union(*map(self.item_in, documents))
        return sorted(names.union(paths.columns(documents, self.paths)))

    def table_of(self, documents: list[Document], every_column: bool = False) -> Table:
        self.envelope.see(documents)
        items, keys = documents, set[str]().union(*documents)
        if self.item_path or "schema" in keys:
            items = list(map(self.item_in, documents))
            keys = set[str]().union(*items)
        nested = paths.columns(documents, self.paths)
        return self.split(
            {
                column: nested.get(column.heading) or [item.get(column.heading) for item in items]
                for column in self.headings.columns_of(sorted(keys.union(nested)), every_column)
            }
        )

    def split(self, table: Table) -> Table:
        """Where values have types, text is cut up only at a separator that is stated."""
        for column, cells in table.items():
            mark = self.separators.stated(column.heading)
            if mark and column.role and column.role.may_be_list:
                table[column] = [split(c, mark) if isinstance(c, str) else c for c in cells]
        return table

    def put(self, table: Table, store: Callable[[Columns], object]) -> Columns:
        """Checks the rows and hands them to `store`, whose `FieldError` is located too."""
        headings, columns = by_role(table)
        if ID not in columns:
            hint = self.envelope.advice() or self.how_to_map("id")
            raise ItemError(0, (self.headings.name_of(ID),), f"required; {hint}")
        try:
            items: Columns = _validate(_joined(columns, headings))
            store(items)
        except ValidationError as error:
            raise _located(
                error.errors()[0]["loc"], describe(error, lambda _: ()), headings
            ) from None
        except FieldError as error:
            raise _located(error.location[1:], str(error), headings) from None
        self.envelope.see_items(items)
        return items


def listed(headings: list[str]) -> str:
    shown = ", ".join(path_of([heading]) for heading in headings[:_MOST_HEADINGS_SHOWN])
    return f"the columns are {shown}{', ...' * (len(headings) > _MOST_HEADINGS_SHOWN)}"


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
