"""What a catalog holds, field by field, so that a misread column shows before it is served."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from rerank_worker.catalog.json_fields import JsonFields
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.catalog.store import Catalog
from rerank_worker.errors import path_of
from rerank_worker.formats.tables.lists import shown
from rerank_worker.ranking.native.jit import Array

_EXAMPLES = 3


def summarize(catalog: Catalog) -> list[str]:
    """A line for each field: the share of items that have it, its distinct values, and examples."""
    with catalog.contents() as (ids, live, (sets, _, json, vectors)):
        rows = np.flatnonzero(live)
        if not len(rows):
            return []
        lines = [_line("id", len(rows), rows, len(rows), map(ids.name, rows[:_EXAMPLES]))]
        return [*lines, *_sets(sets, rows), *_vectors(vectors, rows), *_others(json, rows)]


def _line(field: str, having: int, rows: Array, distinct: int, examples: Any) -> str:
    if not having:
        return f"{path_of([field])}: no item has it"
    values = f"{distinct:,} distinct value{'s' * (distinct > 1)}"
    such_as = ", ".join(map(shown, examples))
    return f"{path_of([field])}: {_share(having, rows)}, {values}, such as {such_as}"


def _share(having: int, rows: Array) -> str:
    """Never rounded to all, or to none."""
    share = 1 if having == len(rows) else min(max(having / len(rows), 0.001), 0.999)
    return f"{100 * share:.3g}% of items"


def _sets(sets: SetFields, rows: Array) -> Iterator[str]:
    for field in sets.fields:
        sizes, codes = sets.cells(field, rows)
        counts = np.bincount(codes)
        distinct = int(np.count_nonzero(counts))
        commonest = np.argsort(-counts, kind="stable")[: min(distinct, _EXAMPLES)]
        having = int(np.count_nonzero(sizes))
        yield _line(field, having, rows, distinct, map(sets.values.name, commonest))


def _vectors(vectors: Array, rows: Array) -> Iterator[str]:
    if dimensions := vectors.shape[1]:
        having = int(np.take(vectors.any(axis=1), rows).sum())
        yield f"embedding: {_share(having, rows)}, {dimensions} dimensions"


def _others(stored: JsonFields, rows: Array) -> Iterator[str]:
    hashes, examples = defaultdict[str, set[int]](set), defaultdict[str, list[str]](list)
    having = Counter[str]()
    for field, value in _json_values(stored, rows):
        text = value if isinstance(value, str) else orjson.dumps(value).decode()
        having[field] += 1
        hashes[field].add(hash(text))
        if len(examples[field]) < _EXAMPLES and text not in examples[field]:
            examples[field].append(text)
    for field, count in having.items():
        yield _line(field, count, rows, len(hashes[field]), examples[field])


def _json_values(stored: JsonFields, rows: Array) -> Iterator[tuple[str, Any]]:
    for begin, end in stored.spans[rows] if stored.names else ():
        for field, value in orjson.loads(stored.text[begin:end] or b"{}").items():
            if field in ("text", "payload"):
                yield field, value
            else:
                yield from ((f"{field}.{k}", v) for k, v in value.items() if v is not None)
