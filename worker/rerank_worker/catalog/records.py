"""Items as the records of a compacted topic: the key is the id, and no value means deleted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson
import pybase64

from rerank_worker.catalog.store import Catalog
from rerank_worker.errors import InputError
from rerank_worker.formats import json
from rerank_worker.formats.tables.layout import ItemError, Layout, Role, Table

Record = tuple[bytes | None, bytes | None]  # key and value
Faults = dict[int, str]  # what is wrong, by a record's place in its batch


class _Change(NamedTuple):
    place: int
    id: str
    item: dict[str, Any] | None


def apply_records(records: Sequence[Record], layout: Layout, catalog: Catalog) -> Faults:
    """Leaves the catalog as the good records would, taken one by one."""
    faults: Faults = {}
    changes = []
    for place, (key, value) in enumerate(records):
        try:
            name = _id_of(key)
            item = None if value is None else _item_of(name, value, layout.names["id"])
            changes.append(_Change(place, name, item))
        except InputError as error:
            faults[place] = str(error)
    puts = [change for change in changes if change.item is not None]
    if not catalog.dimensions:
        _settle_dimensions(puts, layout, catalog)
    _put(puts, layout, catalog, faults)
    last = {change.id: change.item for change in changes if change.place not in faults}
    if deleted := [name for name, item in last.items() if item is None]:
        catalog.delete(deleted)
    return faults


def records_of(table: Table, layout: Layout, catalog: Catalog) -> Iterator[tuple[bytes, bytes]]:
    """A record for each row. Columns that nothing reads go too, for profiles yet to be written."""
    items = dict(layout.put(table, catalog.put))
    if vectors := catalog.vectors_of(items):
        given = [True] * len(vectors.matrix) if vectors.present is None else vectors.present
        items["embedding"] = [
            pybase64.b64encode_as_string(vector.data) if present else None
            for vector, present in zip(vectors.matrix, given, strict=True)
        ]
    columns = {heading: cells for heading, cells in table.items() if not layout.role_of(heading)}
    columns |= {layout.names[field]: cells for field, cells in items.items()}
    for name, *cells in zip(items["id"], *columns.values(), strict=True):
        item = {key: cell for key, cell in zip(columns, cells, strict=True) if cell is not None}
        key = str(name).encode()
        yield orjson.dumps(name) if _is_quoted(key) else key, orjson.dumps(item)


def _is_quoted(key: bytes) -> bool:
    """As a JSON serializer writes a string key."""
    return len(key) > 1 and key[:1] == key[-1:] == b'"'


def _id_of(key: bytes | None) -> str:
    if key is None:
        raise InputError("the record has no key")
    try:
        return str(orjson.loads(key)) if _is_quoted(key) else key.decode()
    except ValueError:
        raise InputError("the key is not an id in UTF-8") from None


def _item_of(name: str, value: bytes, id_field: str) -> dict[str, Any]:
    item = json.decode(value)
    if not isinstance(item, dict):
        raise InputError("not a JSON object")
    if (own := item.get(id_field)) is not None and str(own) != name:
        raise InputError(f"{id_field}: differs from the record's key")
    item[id_field] = name
    return item


def _put(puts: list[_Change], layout: Layout, catalog: Catalog, faults: Faults) -> None:
    """All at once, or else by halves, until each fault has a record to itself."""
    if not puts:
        return
    try:
        layout.put(layout.table_of([change.item or {} for change in puts]), catalog.put)
    except ItemError as error:
        if len(puts) == 1:
            faults[puts[0].place] = str(error)
        else:
            _put(puts[: len(puts) // 2], layout, catalog, faults)
            _put(puts[len(puts) // 2 :], layout, catalog, faults)


def _settle_dimensions(puts: list[_Change], layout: Layout, catalog: Catalog) -> None:
    """Lets the commonest length decide, so that one odd embedding cannot shut out the rest."""
    items = [change.item or {} for change in puts]
    headings = [h for h in set[str]().union(*items) if layout.role_of(h) == Role("embedding")]
    lengths = Counter(_length(item.get(heading)) for item in items for heading in headings)
    del lengths[0]
    if len(lengths) > 1:
        catalog.expect(lengths.most_common(1)[0][0])


def _length(embedding: Any) -> int:
    if isinstance(embedding, str):
        return len(embedding.rstrip("=")) * 6 // 32
    return len(embedding) if isinstance(embedding, list) else 0
