"""The compiled side of a look-up. An item is given by its row in the catalog's arrays.

A large catalog is not in the processor's cache. So each step prefetches all that the next step
will read, and the waits for memory overlap.
"""

from typing import Any

import numpy as np

from rerank_worker.ranking.native.folding import CodedCells
from rerank_worker.ranking.native.interner import UNKNOWN, InternTable, bucket_of
from rerank_worker.ranking.native.intrinsics import prefetch
from rerank_worker.ranking.native.jit import Array, kernel, subroutine
from rerank_worker.ranking.native.scanner import ABSENT, WEIGHTED, hash_of, read

# A cache line has 64 bytes.
_FLOATS_PER_CACHE_LINE = 16
_VECTORS_PREFETCHED_AHEAD = 8


@kernel
def find_items(ids: InternTable, seed: Any, live: Array, text: Array) -> tuple[Array, int]:
    """Returns the item that each id in `text` names, or UNKNOWN; and how many are unknown."""
    cells = read(text, True)
    items = np.empty(len(cells.begins), np.int64)
    unknown_count = _find(ids, seed, live, text, cells.begins, cells.ends, items)
    return items, unknown_count


@subroutine
def _find(
    ids: InternTable, seed: Any, live: Array, text: Array, begins: Array, ends: Array, out: Array
) -> int:
    """Writes each id's item into `out`, and returns how many are unknown.

    Until the last loop, `out` holds the bucket where the search for each id begins.
    """
    mask = len(ids.buckets) - 1
    for row in range(len(out)):
        out[row] = hash_of(text, begins[row], ends[row], seed) & mask
        prefetch(ids.buckets, out[row])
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
    unknown_count = 0
    for row in range(len(out)):
        item = ids.buckets[bucket_of(ids, text, begins[row], ends[row], out[row])]
        out[row] = item if live[item] else UNKNOWN
        unknown_count += not live[item]
    return unknown_count


@kernel
def gather_vectors(vectors: Array, items: Array) -> Array:
    """Returns `vectors[items]`, prefetching each vector a few rows before it is copied."""
    width = vectors.shape[1]
    gathered = np.empty((len(items), width), np.float32)
    for ahead in range(len(items) + _VECTORS_PREFETCHED_AHEAD):
        if ahead < len(items):
            for column in range(0, width, _FLOATS_PER_CACHE_LINE):
                prefetch(vectors, items[ahead] * width + column)
        if ahead >= _VECTORS_PREFETCHED_AHEAD:
            row = ahead - _VECTORS_PREFETCHED_AHEAD
            item = items[row]
            for column in range(width):
                gathered[row, column] = vectors[item, column]
    return gathered


@kernel
def gather_codes(spans: Array, field: int, codes: Array, items: Array) -> tuple[Array, Array]:
    """Returns, for each value that these items have in a field, its item's place and its code."""
    total = 0
    for item in items:
        prefetch(codes, spans[item, field, 0])
        total += spans[item, field, 1]
    places = np.empty(total, np.int64)
    gathered = np.empty(total, np.int64)
    count = 0
    for place, item in enumerate(items):
        begin, size = spans[item, field]
        for index in range(begin, begin + size):
            places[count] = place
            gathered[count] = codes[index]
            count += 1
    return places, gathered


@kernel
def overlay_sets(
    plain_cells: Any, items: Array, columns: Array, values: Any, runs: Any, local_of: Array
) -> Any:
    """Returns a batch's `CodedCells`, with the catalog's in place of null ones.

    The catalog's codes become local codes, which follow the batch's own. The result is a plain
    tuple.

    Args:
        plain_cells: The event's own `CodedCells`, with a column for each set field.
        items: The item of each of the event's rows.
        columns: Two rows. One has the catalog's index of each set field, or -1 if it lacks that
            field. The other has whether the field is compared exactly.
        values: The value table, its seed, and the folded codes of the catalog's `SetFields`.
        runs: Their spans, codes and weights.
        local_of: Scratch space for 1 + the local code of each catalog code. It is all 0 between
            calls.
    """
    table, seed, folded_codes = values
    spans, codes, weights = runs
    fields = columns[0]
    is_exact = columns[1]
    catalog_values = InternTable(*table)
    cells = CodedCells(*plain_cells)
    event_codes = cells.codes
    event_values = InternTable(*cells.table)

    # For each cell that the catalog fills, this has the begin and the size of a run of `codes`.
    sources = np.zeros((len(cells.forms), 2), np.int64)
    total = len(event_codes) + _find_cells(cells.forms, items, fields, spans, codes, sources)

    starts = np.empty(len(cells.starts), np.int64)
    merged = np.empty(total, np.int32)
    catalog_code_of = np.empty(total + event_values.size[0], np.int32)
    local_count = _match_values(event_values, catalog_values, seed, local_of, catalog_code_of)
    written = 0
    starts[0] = 0
    for cell in range(len(sources)):
        for index in range(cells.starts[cell], cells.starts[cell + 1]):
            merged[written] = event_codes[index]
            written += 1
        for index in range(sources[cell, 0], sources[cell, 0] + sources[cell, 1]):
            code = codes[index] if is_exact[cell // len(items)] else folded_codes[codes[index]]
            if not local_of[code]:
                catalog_code_of[local_count] = code
                local_count += 1
                local_of[code] = local_count
            merged[written] = local_of[code] - 1
            written += 1
        starts[cell + 1] = written
    for code in catalog_code_of[:local_count]:
        local_of[code] = 0

    merged_weights = np.zeros(total if len(weights) or len(cells.weights) else 0, np.float32)
    if len(merged_weights):
        _merge_weights(cells, sources, weights, starts, merged_weights)
    return starts, cells.forms, merged_weights, merged, cells.table, local_count


@subroutine
def _merge_weights(
    cells: CodedCells, sources: Array, weights: Array, starts: Array, out: Array
) -> None:
    """Writes the weight of each merged value into `out`, and marks the cells that have any.

    A cell's values are either all the event's or all the catalog's.
    """
    for cell in range(len(sources)):
        if sources[cell, 1] > 0:
            source = weights
            begin = sources[cell, 0]
        else:
            source = cells.weights
            begin = cells.starts[cell]
        if not len(source):
            continue
        for offset in range(starts[cell + 1] - starts[cell]):
            out[starts[cell] + offset] = source[begin + offset]
            if source[begin + offset]:
                cells.forms[cell] = WEIGHTED


@subroutine
def _find_cells(
    forms: Array, items: Array, fields: Array, spans: Array, codes: Array, sources: Array
) -> int:
    """Writes the catalog's span for each null cell into `sources`. Returns their total size."""
    for item in items:
        prefetch(spans, item * spans.shape[1] * 2)
    total = 0
    for field in range(len(fields)):
        for row in range(len(items)):
            cell = field * len(items) + row
            if forms[cell] == ABSENT and fields[field] >= 0:
                begin, size = spans[items[row], fields[field]]
                sources[cell, 0] = begin
                sources[cell, 1] = size
                prefetch(codes, begin)
                total += size
    return total


@subroutine
def _match_values(
    event: InternTable, catalog: InternTable, seed: Any, local_of: Array, catalog_code_of: Array
) -> int:
    """Links each of the event's values to its catalog code, both ways. Returns their number."""
    for local in range(event.size[0]):
        begin = event.bounds[local]
        end = event.bounds[local + 1]
        hashed = hash_of(event.spelling, begin, end, seed)
        code = catalog.buckets[bucket_of(catalog, event.spelling, begin, end, hashed)]
        catalog_code_of[local] = code
        # UNKNOWN is -1, which lands on a spare last entry.
        local_of[code] = local + 1
    return int(event.size[0])
