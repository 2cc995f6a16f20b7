"""Avro values as typed columns, a type at a time for all the records of a batch.

fastavro makes one call for each value, which takes longer than all the rest of an event. A walk
notes where each value of each type is, so that those of one type can be taken together.
"""

from functools import partial
from typing import Any

import numpy as np
from fastavro.read import LOGICAL_READERS

from rerank_worker.formats.avro.types import Types
from rerank_worker.formats.typed.columns import (
    Blobs,
    Choices,
    Column,
    Converted,
    Pairs,
    Records,
    Scalars,
    Texts,
    lists_of,
    with_nulls,
)
from rerank_worker.formats.typed.kernels import BEGIN, joined
from rerank_worker.formats.walkers import VALUE
from rerank_worker.ranking.native.jit import Array

_FLOATS = {"float": "<f4", "double": "<f8"}
_NOTHING = Scalars(np.zeros(0))


class Reader:
    """Reads the values in `data`. `found` and `ends` are what `locate_avro` gives."""

    def __init__(self, types: Types, data: Array, found: Array, ends: Array) -> None:
        self._types = types
        self._data = data
        self._found = found
        self._bounds = [0, *ends.tolist()]

    def column(self, node: int) -> Column:
        """Returns all the values of one type."""
        found = self._found[self._bounds[node] : self._bounds[node + 1]]
        definition = self._types.definitions[node]
        children = self._types.children[node]
        match kind := definition["type"]:
            case "string":
                return Texts(self._data, found)
            case "float" | "double":
                return Scalars(joined(self._data, found, 0).view(_FLOATS[kind]))
            case "int" | "long":
                numbers = Scalars(found[:, VALUE])
                convert = _conversion_of(definition)
                return Converted(numbers, convert) if convert else numbers
            case "boolean":
                return Scalars(self._data[found[:, BEGIN]] != 0)
            case "bytes" | "fixed":
                if definition["logicalType"] == "as-base64":
                    return Blobs(self._data, found)
                return Blobs(self._data, found, _conversion_of(definition))
            case "enum":
                return Converted(Scalars(found[:, VALUE]), definition["symbols"].__getitem__)
            case "null":
                return with_nulls(np.zeros(len(found), np.bool_), _NOTHING)
            case "array":
                return lists_of(found[:, VALUE].copy(), self.column(children[0]))
            case "map":
                pairs = Pairs(*map(self.column, self._types.children[children[0]]))
                return Converted(lists_of(found[:, VALUE].copy(), pairs), dict)
            case "union":
                return self._union(found[:, VALUE], children)
        fields = zip(self._types.field_names[node], children, strict=True)
        return Records({name: self.column(child) for name, child in fields}, len(found))

    def _union(self, chosen: Array, branches: list[int]) -> Column:
        """Returns a union as a plain column with nulls, if it uses only one other type."""
        options = {}
        for branch, node in enumerate(branches):
            is_used = self._bounds[node + 1] > self._bounds[node]
            if is_used and self._types.definitions[node]["type"] != "null":
                options[branch] = with_nulls(chosen == branch, self.column(node))
        if len(options) == 1:
            return next(iter(options.values()))
        nulls = with_nulls(np.zeros(len(chosen), np.bool_), _NOTHING)
        if not options:
            return nulls
        return Choices(chosen, [options.get(branch, nulls) for branch in range(len(branches))])


def _conversion_of(definition: dict[str, Any]) -> Any:
    """Returns the function that `logical` has for one value of this type, if it has one."""
    read = LOGICAL_READERS.get(f"{definition['type']}-{definition.get('logicalType')}")
    return read and partial(_converted, read, definition)


def _converted(read: Any, definition: dict[str, Any], value: Any) -> Any:
    return read(value, definition, None)
