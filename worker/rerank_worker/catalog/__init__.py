"""Items' features, kept in memory so that events need send only ids and scores.

Start at `store`, which answers each event with a `lookup`. It is filled by `loading`, from a file,
or by `records`, from a topic's keys and values. `loading` also builds and maps a `snapshot`.
"""

from rerank_worker.catalog.lookup import Lookup
from rerank_worker.catalog.store import Catalog

__all__ = ["Catalog", "Lookup"]
