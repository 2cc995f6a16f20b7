"""How a snapshot's source was read, and what else it had."""

from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic import BaseModel

from rerank_worker.config import Settings
from rerank_worker.config.catalog import ITEM_FIELDS, Catalog
from rerank_worker.formats.columns import Columns
from rerank_worker.formats.files import reading
from rerank_worker.formats.tables import format_by_name
from rerank_worker.formats.tables.csv_rows import find_header
from rerank_worker.formats.tables.headings import Column, Headings, Role, Table
from rerank_worker.formats.tables.layout import Layout


class Origin(BaseModel):
    format: str  # these five are as under `[catalog]`
    fields: dict[str, str]
    separators: dict[str, str]
    delimiter: str | None
    columns: tuple[str, ...]
    headings: list[str]  # all that the source has
    loaded: list[tuple[str, str]]  # a heading, and what it was read as
    sought: dict[str, list[str]]  # by field, the values that rules looked for

    def unread(self) -> list[str]:
        loaded = {part for heading, _ in self.loaded for part in (heading, heading.split(".")[0])}
        return [heading for heading in self.headings if heading not in loaded]


class _RecordingHeadings(Headings):
    seen: set[str]

    def columns_of(self, headings: Iterable[str], every_column: bool = False) -> list[Column]:
        self.seen.update(headings := list(headings))
        return super().columns_of(headings, every_column)


class RecordingLayout(Layout):
    """Notes all that the source has, to tell a field that was left out from one that it lacks."""

    def _describe(self, settings: Settings) -> tuple[Catalog, Headings]:
        source = settings.catalog
        headings = _RecordingHeadings(settings, ITEM_FIELDS, settings.input.fields, source.fields)
        self._seen = headings.seen = set()
        return source, headings

    def put(self, table: Table, store: Callable[[Columns], object]) -> Columns:
        items = super().put(table, store)
        if isinstance(objects := items.get("attributes"), list):
            keys = set[str]().union(*filter(None, objects))
            self._seen.update(f"attributes.{key}" for key in keys)
        return items

    def origin(self, path: Path) -> Origin:
        """For when all of `path` has been read."""
        headings = sorted(filter(None, self._seen))
        format_name = self.source.format or format_by_name(path) or "csv"
        with reading(path):
            delimiter = find_header(path, self).delimiter if format_name == "csv" else None
        return Origin(
            **self.source.model_dump(include={"fields", "separators", "columns"}),
            format=format_name,
            delimiter=delimiter,
            headings=headings,
            loaded=loaded_by(self, headings),
            sought={name_of(role): sorted(each) for role, each in self.headings.sought.items()},
        )


def loaded_by(layout: Layout, headings: list[str]) -> list[tuple[str, str]]:
    """What a layout takes from a source with these headings."""
    nested = [path for path in layout.paths if path.partition(".")[0] in headings]
    return [
        (heading, role.field if role.key is None else f"{role.field}.{role.key}")
        for heading, role in layout.headings.columns_of(dict.fromkeys([*headings, *nested]))
        if role
    ]


def name_of(role: Role) -> str:
    """As rules have it."""
    return str(role.key or role.field)
