"""A catalog's contents as named arrays, and back.

Kernels check no indices, so `unpack` checks every one that they will follow. The arrays are the
stores' own. A change to those, or to `scanner.hash_of`, needs a new version of the file.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from rerank_schemas.conditions import Kind
from rerank_worker.catalog.interner import Interner
from rerank_worker.catalog.json_fields import JsonFields
from rerank_worker.catalog.lookup import Stores
from rerank_worker.catalog.number_fields import NumberFields
from rerank_worker.catalog.set_fields import SetFields
from rerank_worker.catalog.store import Contents
from rerank_worker.ranking.native.interner import UNKNOWN, InternTable
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.native.scanner import STRIDE

_ROWS_IN_A_CHECK = 2**16  # keeps temporary arrays small


class Index(BaseModel):
    """What the arrays stand for."""

    items: Annotated[int, Field(ge=0, lt=2**30)]
    seeds: dict[str, Annotated[int, Field(ge=0, lt=2**64)]]  # of each intern table's hashes
    set_fields: list[str]
    number_fields: list[tuple[str, Kind]]
    json_fields: list[str]
    objectives: list[str]


def pack(contents: Contents) -> tuple[Index, dict[str, Array]]:
    """Of a catalog that has just been compacted. The arrays are views of it."""
    ids, live, (sets, numbers, json, vectors) = contents
    index = Index(
        items=len(ids),
        seeds={"ids": int(ids.seed), "values": int(sets.values.seed)},
        set_fields=sets.fields,
        number_fields=list(numbers.columns),
        json_fields=sorted(json.names),
        objectives=sorted(json.objectives),
    )
    by_item = {"live": live, "vectors": vectors, "sets.spans": sets.spans, "json.spans": json.spans}
    by_item |= {f"numbers.{at}": column for at, column in enumerate(numbers.columns.values())}
    return index, {
        **{name: array[: len(ids) + 1] for name, array in by_item.items()},
        **dict(_table_arrays("ids", ids)),
        **dict(_table_arrays("values", sets.values)),
        "sets.codes": sets.codes,
        "sets.weights": sets.weights,
        "json.text": np.frombuffer(json.text, np.uint8),
    }


def _table_arrays(name: str, interner: Interner) -> Iterator[tuple[str, Array]]:
    buckets, bounds, spelling, _ = interner.table
    yield f"{name}.buckets", buckets
    yield f"{name}.bounds", bounds[: len(interner) + 1]
    # What lies after the last value is memory that was never cleared.
    yield f"{name}.spelling", np.pad(spelling[: bounds[len(interner)]], (0, STRIDE))


def unpack(index: Index, arrays: Mapping[str, Array]) -> Contents:
    """Copies nothing that grows with the items. Nonsense raises ValueError or KeyError."""
    rows = index.items + 1
    ids, live = _interner("ids", index, arrays), _shaped(arrays["live"], np.bool_, rows)
    _require(len(ids) == index.items and live[:-1].view(np.uint8).min(initial=1) and not live[-1])
    _require(live.view(np.uint8).max() <= 1)
    numbers = NumberFields(())
    for at, key in enumerate(index.number_fields):
        numbers.columns[key] = _shaped(arrays[f"numbers.{at}"], np.float64, rows, 2)
    vectors = _shaped(arrays["vectors"], np.float32, rows, None)
    return Contents(ids, live, Stores(_sets(index, arrays), numbers, _json(index, arrays), vectors))


def _interner(name: str, index: Index, arrays: Mapping[str, Array]) -> Interner:
    buckets = _shaped(arrays[f"{name}.buckets"], np.int32, None)
    bounds = _shaped(arrays[f"{name}.bounds"], np.int64, None)
    spelling = _shaped(arrays[f"{name}.spelling"], np.uint8, None)
    size = len(bounds) - 1
    _require(size >= 0 and bounds[0] == 0 and bounds[-1] == len(spelling) - STRIDE)
    _require(np.all(bounds[:-1] <= bounds[1:]) and _within(buckets, UNKNOWN, size - 1))
    # A search ends only at an empty bucket.
    taken = sum(np.count_nonzero(part != UNKNOWN) for part in _in_parts(buckets))
    _require(len(buckets).bit_count() == 1 and taken == size <= len(buckets) // 2)
    interner = Interner()
    interner.table = InternTable(buckets, bounds, spelling, np.array([size]))
    interner.seed = np.uint64(index.seeds[name])
    return interner


def _sets(index: Index, arrays: Mapping[str, Array]) -> SetFields:
    sets, values = SetFields(index.set_fields), _interner("values", index, arrays)
    spans = _shaped(arrays["sets.spans"], np.int32, index.items + 1, len(sets.fields), 2)
    codes = _shaped(arrays["sets.codes"], np.int32, None)
    weights = _shaped(arrays["sets.weights"], np.float32, None)
    _require("categories" in sets.fields and _within(codes, 0, len(values) - 1))
    _require(len(weights) in (0, len(codes)) and _within(weights, 0, np.finfo(np.float32).max))
    _require(_within(spans, 0, len(codes)) and spans[..., 1].sum(dtype=np.int64) == len(codes))
    _require(all(np.all(part[..., 1] <= len(codes) - part[..., 0]) for part in _in_parts(spans)))
    sets.adopt(values, spans, codes, weights)
    return sets


def _json(index: Index, arrays: Mapping[str, Array]) -> JsonFields:
    json, text = JsonFields(), _shaped(arrays["json.text"], np.uint8, None)
    json.names, json.objectives = frozenset(index.json_fields), set(index.objectives)
    json.spans = _shaped(arrays["json.spans"], np.int64, index.items + 1, 2 * bool(json.names))
    json.text = text.data
    _require(_within(json.spans, 0, len(text)))
    return json


def _shaped(array: Array, kind: Any, *shape: int | None) -> Array:
    """None stands for any length."""
    _require(array.dtype == kind and array.ndim == len(shape))
    _require(all(wanted in (None, n) for wanted, n in zip(shape, array.shape, strict=True)))
    return array


def _within(array: Array, lowest: Any, highest: Any) -> bool:
    return not array.size or bool(lowest <= array.min() and array.max() <= highest)


def _in_parts(array: Array) -> Iterator[Array]:
    return (array[at : at + _ROWS_IN_A_CHECK] for at in range(0, len(array), _ROWS_IN_A_CHECK))


def _require(holds: object) -> None:
    if not holds:
        raise ValueError
