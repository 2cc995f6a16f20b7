"""From a table, under whatever headings its author chose, to checked items."""

from collections.abc import Callable, Iterable
from functools import cached_property

from rerank_worker.config import Settings
from rerank_worker.config.catalog import ITEM_FIELDS, Catalog
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.errors import ConfigError, path_of
from rerank_worker.formats import paths
from rerank_worker.formats.changes import ChangeFormat
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.tables.batch import BadFile
from rerank_worker.formats.tables.envelopes import EnvelopeWatch, is_connect_envelope
from rerank_worker.formats.tables.headings import ID, Headings, Table, folded
from rerank_worker.formats.tables.items import Document, ItemError, checked_items
from rerank_worker.formats.tables.lists import Separators, split

_MOST_HEADINGS_SHOWN = 30


class Layout:
    """How a catalog's items are written, by `[catalog]`, `[input.fields]` and the profiles."""

    has_unique_ids = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.source, self.headings = self._describe(settings)
        self.separators = Separators(settings.catalog.separators)
        self.envelope, self.is_loaded = EnvelopeWatch(self.headings), False
        self.item_path = _item_path(self.source.fields)
        self._id_key = () if "id" in self.source.fields else (self.headings.name_of(ID),)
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
        filled = {role for heading in headings for role in self.headings.roles_of(heading)}
        for heading in self.source.separators:
            # One for a field that this file lacks may be meant for a table of recommendations.
            if not (roles := self.headings.roles_of(heading)) or filled.intersection(roles):
                named.append(("separators", heading))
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
            # Connect's `payload` is not an item's. It holds the item, once a path leads into it.
            is_mapped = any(path.startswith("payload.") for path in self.source.fields.values())
            inner = document["payload"] if is_mapped and type(document["payload"]) is dict else {}
        plain = {k: v for k, v in document.items() if type(v) is not dict or k in KEYED_FIELDS}
        # An id that is not mapped may have come from the record's key.
        return plain | inner | {name: plain[name] for name in self._id_key if name in plain}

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
        """Checks the rows and hands them to `store`. Raises `ItemError`."""
        if ID not in (role for _, role in table):
            hint = self.envelope.advice() or self.how_to_map("id")
            raise ItemError(0, (self.headings.name_of(ID),), f"required; {hint}")
        items = checked_items(table, store)
        self.envelope.see_items(items)
        return items


def _item_path(fields: dict[str, str]) -> str:
    """The object in each record that is the item: the id's, or else Debezium's `after`."""
    if "id" in fields:
        return fields["id"].rpartition(".")[0]
    holders = {path.rpartition(".")[0] for path in fields.values()}
    return next((holder for holder in ("after", "payload.after") if holder in holders), "")


def listed(headings: list[str]) -> str:
    shown = ", ".join(path_of([heading]) for heading in headings[:_MOST_HEADINGS_SHOWN])
    return f"the columns are {shown}{', ...' * (len(headings) > _MOST_HEADINGS_SHOWN)}"
