"""A table with a row for each candidate, as offline recommenders write it, grouped into events."""

import pickle
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import pybase64

from rerank_schemas.candidates import CANDIDATE_FIELDS
from rerank_worker.config import Settings
from rerank_worker.config.catalog import ITEM_FIELDS, Catalog
from rerank_worker.errors import ConfigError
from rerank_worker.formats.documents import Binary, Standard
from rerank_worker.formats.tables import naming_rows, read_table
from rerank_worker.formats.tables.headings import Headings, Role, Table, folded
from rerank_worker.formats.tables.items import Document, ItemError, by_item, by_role
from rerank_worker.formats.tables.layout import Layout
from rerank_worker.progress import PLAIN_LOG

_OF_THE_LIST = ("request_id", "user_id", "profile", "k", "diversity", "query_embedding", "context")
_SCORE, _LABEL = Role("score"), Role("label")


class TableEvent(Standard, Binary):
    """Its columns have been mapped already, and its scores may be infinite."""


class RecommendationLayout(Layout):
    has_unique_ids = False

    def _describe(self, settings: Settings) -> tuple[Catalog, Headings]:
        names = dict(settings.input.fields)
        if "labels" in names:
            names["label"] = names["labels"]
        # In an event, `id` may name both the request and, a level down, a candidate.
        taken = {folded(names.get(field, field)) for field in CANDIDATE_FIELDS}
        names = {n: p for n, p in names.items() if n not in _OF_THE_LIST or folded(p) not in taken}
        fields = (*CANDIDATE_FIELDS, *_OF_THE_LIST, "label")
        return Catalog.model_validate({}), Headings(settings, fields, names, {})

    def how_to_map(self, field: str) -> str:
        return f'under [input.fields], add {field} = "HEADING"'


class _Part(NamedTuple):
    """The rows of one list that are in one batch."""

    place: str
    fields: Document
    candidates: list[Document]
    labels: dict[str, Any]


def read_recommendations(path: Path, settings: Settings) -> Iterator[tuple[str, TableEvent]]:
    """Lists in order of first appearance. Any bad row raises `ConfigError` before the first list.

    A list's rows may be anywhere in the table, so they are sorted in a temporary database.
    """
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("create table parts (list integer, part blob)")
            database.executemany("insert into parts values (?, ?)", _numbered(path, settings))
            database.execute("create index by_list on parts (list)")
            found = database.execute("select list, part from parts order by list, rowid")
            for _, rows in groupby(found, itemgetter(0)):
                parts = [_Part(*pickle.loads(part)) for _, part in rows]
                yield parts[0].place, _event(parts, path)
    except sqlite3.Error as error:
        raise ConfigError(f"cannot group the rows of {path} in TMPDIR: {error}") from None


def _numbered(path: Path, settings: Settings) -> Iterator[tuple[int, bytes]]:
    layout, most = RecommendationLayout(settings), settings.limits.max_candidates
    numbers: dict[str, int] = {}
    sizes, has_scores = defaultdict[int, int](int), False
    for batch in read_table(path, layout):
        headings, columns = by_role(batch.table)
        has_scores = has_scores or _SCORE in columns
        with naming_rows(path, batch):
            candidates = _candidates(batch.table, columns.get(_SCORE), layout)
            key = next((r for r in map(Role, _OF_THE_LIST[:2]) if r in columns), None)
            if key is None:
                raise ItemError(0, ("request_id",), f"required, or {layout.how_to_map('user_id')}")
            for name, rows in _rows_by_list(columns[key], headings[key]).items():
                number = numbers.setdefault(name, len(numbers))
                sizes[number] += len(rows)
                if sizes[number] > most:
                    problem = f"its list has more rows than limits.max_candidates, {most:,}"
                    raise ItemError(rows[-1], (headings[key],), problem)
                part = _Part(
                    batch.place(rows[0]),
                    _shared_fields(columns, headings, rows),
                    [candidates[row] for row in rows],
                    _labels(columns.get(_LABEL), candidates, rows),
                )
                yield number, pickle.dumps(tuple(part))
    if numbers and not has_scores:
        if named := settings.input.fields.get("score"):
            raise ConfigError(f"{path}: input.fields.score names {named}, which is not a column")
        advice = layout.how_to_map("score")
        PLAIN_LOG.warning(f"{path} has no scores, so its rows are taken as best first", fix=advice)


def _candidates(table: Table, scores: list[Any] | None, layout: Layout) -> list[Document]:
    features = {c: cells for c, cells in table.items() if c.role and c.role.field in ITEM_FIELDS}
    columns = by_item(layout.put(features, lambda _: None))
    if isinstance(matrix := columns.get("embedding"), str):
        packed = pybase64.b64decode(matrix)
        size = len(packed) // len(columns["id"])
        vectors = (packed[at : at + size] for at in range(0, len(packed), size))
        columns["embedding"] = list(map(pybase64.b64encode_as_string, vectors))
    if scores:
        columns["score"] = scores
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _name(value: Any) -> Any:
    """Data frames write integers as floats, where a column has a gap."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _rows_by_list(keys: list[Any], heading: str) -> dict[str, list[int]]:
    if None in keys:
        raise ItemError(keys.index(None), (heading,), "required")
    rows = defaultdict[str, list[int]](list)
    for row, key in enumerate(keys):
        rows[str(_name(key))].append(row)
    return rows


def _shared_fields(
    columns: dict[Role, Any], headings: dict[Role, str], rows: list[int]
) -> Document:
    fields: Document = {}
    for role, cells in columns.items():
        for row in rows if role.field in _OF_THE_LIST else ():
            if cells[row] is not None and fields.setdefault(role.field, cells[row]) != cells[row]:
                raise ItemError(row, (headings[role],), "differs from an earlier row of its list")
    return fields


def _labels(grades: list[Any] | None, candidates: list[Document], rows: list[int]) -> Document:
    given = [(row, grades[row]) for row in rows if grades[row] is not None] if grades else []
    return {
        str(_name(candidates[row]["id"])): int(grade) if isinstance(grade, bool) else grade
        for row, grade in given
    }


def _event(parts: list[_Part], path: Path) -> TableEvent:
    event, labels = TableEvent(candidates=[]), Document()
    for place, fields, candidates, grades in parts:
        for name, value in fields.items():
            if event.setdefault(name, value) != value:
                raise ConfigError(
                    f"{path}: {place}: {name} differs from an earlier row of its list"
                )
        event["candidates"] += candidates
        labels |= grades
    event |= {name: _name(event[name]) for name in ("request_id", "user_id", "k") if name in event}
    event.setdefault("request_id", event.get("user_id"))
    if labels:
        event["labels"] = labels
    return event
