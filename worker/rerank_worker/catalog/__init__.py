"""Items' features, kept in memory so that events need send only ids and scores.

Start reading at `store`, whose `Catalog` answers each event with a `Lookup` (see `lookup`).

- `loading` fills a catalog from a file, and builds and maps a `snapshot`.
- `changes` decodes the records of a topic, and `records` applies them, with `earlier` for the
  values that a record leaves unchanged.
- `set_fields` and `json_fields` each store one kind of field, and `readings` has values as numbers.
- `growth` and `runs` resize and compact their arrays.
- `origin` records how the source was read, and `checks` finds a rule that could miss an item.
- `summary` describes what was loaded.
"""

from rerank_worker.catalog.lookup import Lookup
from rerank_worker.catalog.store import Catalog

__all__ = ["Catalog", "Lookup"]
