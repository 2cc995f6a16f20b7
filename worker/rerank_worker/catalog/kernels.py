"""The compiled side of a look-up.

A large catalog is not in the processor's cache. So each step asks for all that the next one will
read before it reads any, and the waits overlap.
"""

from typing import Any

import numpy as np

from rerank_worker.ranking.bitsets import pack
from rerank_worker.ranking.native.interner import UNKNOWN, InternTable, bucket_of, encode
from rerank_worker.ranking.native.intrinsics import prefetch
from rerank_worker.ranking.native.jit import Array, kernel, subroutine
from rerank_worker.ranking.native.scanner import ABSENT, WEIGHTED, Cells, hash_of, read

_FLOATS_IN_A_LINE = 16


@kernel
def find_items(ids: InternTable, seed: Any, live: Array, text: Array) -> tuple[Array, int]:
    """The item that each id in `text` names, or UNKNOWN; and how many are unknown."""
    cells = read(text, True)
    items = np.empty(len(cells.begins), np.int64)
    return items, _find(ids, seed, live, text, cells.begins, cells.ends, items)


@subroutine
def _find(
    ids: InternTable, seed: Any, live: Array, text: Array, begins: Array, ends: Array, out: Array
) -> int:
    mask, unknown = len(ids.buckets) - 1, 0
    for at in range(len(out)):
        out[at] = hash_of(text, begins[at], ends[at], seed) & mask
        prefetch(ids.buckets, out[at])
    # An id may be in any bucket from its own up to the next empty one.
    for bucket in out:
        while ids.buckets[bucket] != UNKNOWN:
            prefetch(ids.bounds, ids.buckets[bucket])
            prefetch(live, ids.buckets[bucket])
            bucket = (bucket + 1) & mask
    for bucket in out:
        while ids.buckets[bucket] != UNKNOWN:
            prefetch(ids.spelling, ids.bounds[ids.buckets[bucket]])
            bucket = (bucket + 1) & mask
    for at in range(len(out)):
        item = ids.buckets[bucket_of(ids, text, begins[at], ends[at], out[at])]
        out[at] = item if live[item] else UNKNOWN
        unknown += not live[item]
    return unknown


@kernel
def gather_vectors(vectors: Array, items: Array) -> Array:
    width = vectors.shape[1]
    gathered = np.empty((len(items), width), np.float32)
    for at in range(len(items) + 8):
        if at < len(items):
            for column in range(0, width, _FLOATS_IN_A_LINE):
                prefetch(vectors, items[at] * width + column)
        if at >= 8:
            item = items[at - 8]
            for column in range(width):
                gathered[at - 8, column] = vectors[item, column]
    return gathered


@kernel
def overlay_sets(text: Array, items: Array, fields: Array, stored: Any, local_of: Array) -> Any:
    """The event's cells, with the catalog's in place of those that are null.

    `fields` has the catalog's number for each set field, or -1. Catalog codes become
    codes of this event alone, so its bitsets are as narrow as can be. `local_of` is scratch for
    that: 1 + the local code of each catalog code, and all 0 between calls.
    """
    values, (seed, spans, codes, weights) = InternTable(*stored[0]), stored[1:]
    cells, own_codes, own = encode(text, False)
    sources = np.zeros((len(cells.forms), 2), np.int64)
    total = len(own_codes) + _find_cells(cells.forms, items, fields, spans, codes, sources)
    starts, merged = np.empty(len(cells.starts), np.int64), np.empty(total, np.int32)
    used = np.empty(total, np.int32)
    width = _match_values(own, values, seed, local_of, used)
    at = starts[0] = 0
    for cell in range(len(sources)):
        for place in range(cells.starts[cell], cells.starts[cell + 1]):
            merged[at] = own_codes[place]
            at += 1
        for place in range(sources[cell, 0], sources[cell, 0] + sources[cell, 1]):
            code = codes[place]
            if not local_of[code]:
                used[width] = code
                local_of[code] = width = width + 1
            merged[at] = local_of[code] - 1
            at += 1
        starts[cell + 1] = at
    for code in used[:width]:
        local_of[code] = 0
    merged_weights = np.zeros(total if len(weights) or len(cells.weights) else 0, np.float32)
    if len(merged_weights):
        _merge_weights(cells, sources, weights, starts, merged_weights)
    return pack(starts, cells.forms, merged, merged_weights, width)[:]


@subroutine
def _merge_weights(cells: Cells, sources: Array, weights: Array, starts: Array, out: Array) -> None:
    """A cell's values are all the event's or all the catalog's."""
    for cell in range(len(sources)):
        stored = sources[cell, 1] > 0
        source, begin = (
            (weights, sources[cell, 0]) if stored else (cells.weights, cells.starts[cell])
        )
        for at in range(starts[cell + 1] - starts[cell] if len(source) else 0):
            out[starts[cell] + at] = source[begin + at]
            if source[begin + at]:
                cells.forms[cell] = WEIGHTED


@subroutine
def _find_cells(
    forms: Array, items: Array, fields: Array, spans: Array, codes: Array, sources: Array
) -> int:
    """Fills in where the catalog's codes for each null cell are. Returns how many there are."""
    for item in items:
        prefetch(spans, item * spans.shape[1] * 2)
    total = 0
    for field in range(len(fields)):
        for row in range(len(items)):
            cell = field * len(items) + row
            if forms[cell] == ABSENT and fields[field] >= 0:
                begin, size = spans[items[row], fields[field]]
                sources[cell, 0], sources[cell, 1] = begin, size
                prefetch(codes, begin)
                total += size
    return total


@subroutine
def _match_values(
    own: InternTable, values: InternTable, seed: Any, local_of: Array, used: Array
) -> int:
    for local in range(own.size[0]):
        begin, end = own.bounds[local], own.bounds[local + 1]
        hashed = hash_of(own.spelling, begin, end, seed)
        used[local] = values.buckets[bucket_of(values, own.spelling, begin, end, hashed)]
        local_of[used[local]] = local + 1  # UNKNOWN lands on a spare last entry
    return int(own.size[0])
