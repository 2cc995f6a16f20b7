"""A list of records, read a field at a time for all of them.

fastavro makes one call for each value, which takes longer than all the rest of an event. A walk
notes where each value of each type is, so that those of one type can be made together.
"""

from itertools import repeat
from typing import Any

import numpy as np
from fastavro.read import LOGICAL_READERS

from rerank_worker.formats import walkers
from rerank_worker.formats.avro.types import Types
from rerank_worker.formats.documents import Transposed, as_rows, regrouped
from rerank_worker.formats.walkers import BEGIN, END, VALUE
from rerank_worker.ranking.native.jit import Array

_FLOATS = {"float": "<f4", "double": "<f8"}


class Columns:
    """The values in `data`. `found` and `ends` are what `locate_avro` gives."""

    def __init__(self, types: Types, data: bytes, found: Array, ends: Array) -> None:
        self._types, self._data, self._found = types, data, found
        self._bytes, self._bounds = np.frombuffer(data, np.uint8), [0, *ends.tolist()]

    def found(self, node: int) -> Array:
        return self._found[self._bounds[node] : self._bounds[node + 1]]

    def of_records(self, node: int) -> Transposed:
        fields = zip(self._types.field_names[node], self._types.children[node], strict=True)
        return Transposed({name: self._values(child) for name, child in fields})

    def _values(self, node: int) -> list[Any]:
        if not len(found := self.found(node)):
            return []
        definition, children = self._types.definitions[node], self._types.children[node]
        match kind := definition["type"]:
            case "string":
                return self._strings(found)
            case "float" | "double":
                numbers = walkers.joined(self._bytes, found, 0).view(_FLOATS[kind])
                values: list[Any] = numbers.tolist()
                has_nan = np.count_nonzero(np.isnan(numbers))
                return [each if each == each else None for each in values] if has_nan else values
            case "array":
                return regrouped(self._values(children[0]), found[:, VALUE].tolist())
            case "map":
                entries = list(zip(*map(self._values, self._types.children[children[0]])))  # noqa: B905
                return list(map(dict, regrouped(entries, found[:, VALUE].tolist())))
            case "union":
                branches = [iter(self._values(child)) for child in children]
                return [next(branches[branch]) for branch in found[:, VALUE].tolist()]
            case "enum":
                return list(map(definition["symbols"].__getitem__, found[:, VALUE].tolist()))
            case "null":
                return [None] * len(found)
            case "boolean":
                return list((self._bytes[found[:, BEGIN]] != 0).tolist())
            case "int" | "long":
                values = found[:, VALUE].tolist()
            case "bytes" | "fixed":
                values = self._slices(found)
            case _:
                return as_rows(self.of_records(node), len(found))
        convert = LOGICAL_READERS.get(f"{kind}-{definition.get('logicalType')}")
        return list(map(convert, values, repeat(definition), repeat(None))) if convert else values

    def _strings(self, found: Array) -> list[str]:
        strings = str(walkers.joined(self._bytes, found, 1).data, "utf-8").split("\0")
        strings.pop()
        if len(strings) > len(found):  # some hold a zero themselves
            return list(map(bytes.decode, self._slices(found)))
        return strings

    def _slices(self, found: Array) -> list[bytes]:
        return [self._data[begin:end] for begin, end in found[:, [BEGIN, END]].tolist()]
