"""Items as the records of a compacted topic: the key is the id, and no value means deleted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson
import pybase64

from rerank_worker.catalog.store import Catalog
from rerank_worker.errors import InputError
from rerank_worker.formats import paths
from rerank_worker.formats.changes import key_for, spelt
from rerank_worker.formats.framing import Header
from rerank_worker.formats.tables.headings import ID, Role, Table
from rerank_worker.formats.tables.items import Document, ItemError, by_item, by_role
from rerank_worker.formats.tables.layout import Layout

Part = bytes | None
Record = tuple[Part, Part] | tuple[Part, Part, Sequence[Header]]  # key, value and headers
Faults = dict[int, str]  # what is wrong, by a record's place in its batch


class _Change(NamedTuple):
    place: int
    id: str
    item: Document | None


def apply_records(records: Sequence[Record], layout: Layout, catalog: Catalog) -> Faults:
    """Leaves the catalog as the good records would, taken one by one.

    Raises `Unavailable` while the registry is down, and then has changed nothing.
    """
    faults: Faults = {}
    changes, id_path = [], layout.headings.name_of(ID)
    for place, record in enumerate(records):
        try:
            changes.append(_change(layout, id_path, place, record))
        except InputError as error:
            faults[place] = str(error)
    puts = [change for change in changes if change.item is not None]
    _put(puts, layout, catalog, faults)
    last = {change.id: change.item for change in changes if change.place not in faults}
    if layout.is_loaded and (fault := layout.envelope.fault()):
        # The topic was empty at the start. As unknown items, these cannot slip past a rule.
        faults |= {change.place: fault for change in puts}
        last = dict.fromkeys(last)
    if deleted := [name for name, item in last.items() if item is None]:
        catalog.delete(deleted)
    return faults


def records_of(table: Table, layout: Layout, catalog: Catalog) -> Iterator[tuple[bytes, bytes]]:
    """A record for each row. Columns that nothing reads go too, for profiles yet to be written."""
    items = by_item(layout.put(table, catalog.put))
    if vectors := catalog.vectors_of(items):
        given = [True] * len(vectors.matrix) if vectors.present is None else vectors.present
        items["embedding"] = [
            pybase64.b64encode_as_string(vector.data) if present else None
            for vector, present in zip(vectors.matrix, given, strict=True)
        ]
    columns = {heading: cells for (heading, role), cells in table.items() if not role}
    for field in sorted(items, key="id".__eq__):  # the id last, should it share a heading
        columns[layout.headings.name_of(Role(field))] = items[field]
    for name, *cells in zip(items["id"], *columns.values(), strict=True):
        item = {key: cell for key, cell in zip(columns, cells, strict=True) if cell is not None}
        yield key_for(name), orjson.dumps(item)


def _change(layout: Layout, id_path: str, place: int, record: Record) -> _Change:
    headers = record[2] if len(record) == 3 else ()
    name = layout.changes.id_of(record[0], headers)
    document = layout.changes.document_of(record[1], headers, layout.item_path)
    if document is None:
        return _Change(place, name, None)
    is_nested = layout.item_path and id_path not in document  # `catalog publish` nests nothing
    if is_nested and not paths.read(document, layout.item_path):
        # Taken for an item with no features, it would erase those that rules look at.
        layout.envelope.see([document])
        raise InputError(f"{layout.item_path}: required")
    if (own := paths.read(document, id_path)) not in (name, None) and spelt(own) != name:
        raise InputError(f"{id_path}: differs from the record's key")
    document[id_path] = name
    return _Change(place, name, document)


def _put(puts: list[_Change], layout: Layout, catalog: Catalog, faults: Faults) -> None:
    """All at once, or else by halves, until each fault has a record to itself."""
    if not puts:
        return
    table = layout.table_of([change.item or {} for change in puts])
    if not catalog.dimensions:
        _settle_dimensions(table, catalog)
    try:
        layout.put(table, catalog.put)
    except ItemError as error:
        if len(puts) == 1:
            faults[puts[0].place] = str(error)
        else:
            _put(puts[: len(puts) // 2], layout, catalog, faults)
            _put(puts[len(puts) // 2 :], layout, catalog, faults)


def _settle_dimensions(table: Table, catalog: Catalog) -> None:
    """Lets the commonest length decide, so that one odd embedding cannot shut out the rest."""
    lengths = Counter(map(_length, by_role(table)[1].get(Role("embedding"), ())))
    del lengths[0]
    if len(lengths) > 1:
        catalog.expect(lengths.most_common(1)[0][0])


def _length(embedding: Any) -> int:
    if isinstance(embedding, str) and embedding.startswith("["):
        return embedding.count(",") + 1
    if isinstance(embedding, str):
        return len(embedding.rstrip("=")) * 6 // 32
    return len(embedding) if isinstance(embedding, list) else 0
