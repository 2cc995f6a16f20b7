"""The types of one Avro schema, numbered as `walkers` wants them."""

from functools import lru_cache
from typing import Any

import numpy as np

from rerank_worker.formats.declared import Declared
from rerank_worker.formats.paths import Keys
from rerank_worker.formats.walkers import ARRAY, BYTES, ENUM, FIXED, NUMBER, RECORD, TEXT, UNION

_PRIMITIVES = {
    "null": (FIXED, 0),
    "boolean": (FIXED, 1),
    "int": (NUMBER, 0),
    "long": (NUMBER, 0),
    "float": (FIXED, 4),
    "double": (FIXED, 8),
    "bytes": (BYTES, 2**62),
    "string": (TEXT, 2**62),
}
_MAX_UNSHARED = 2000  # a short schema can use its records in exponentially many places


class Types:
    """Each use of a type has its own number, unless `shared`. A map is an array of pairs."""

    def __init__(self, root: Any, named: dict[str, Any]) -> None:
        """Both are as fastavro has parsed them."""
        self.kinds: list[int] = []
        self.children: list[list[int]] = []
        self.definitions: list[dict[str, Any]] = []
        self.field_names: dict[int, list[str]] = {}
        self.shared = False
        self._named, self._sizes = named, list[int]()
        self._records: dict[str, int] = {}
        self._enclosing: set[str] = set()
        self.declared = lru_cache(maxsize=1024)(self._declared)
        self.root = self._number(root)
        firsts = np.cumsum([0, *map(len, self.children)])[:-1]
        self.tables = (
            np.column_stack((self.kinds, self._sizes, firsts)).astype(np.int64),
            np.array([each for inner in self.children for each in inner], np.int64),
        )

    def _declared(self, keys: Keys) -> Declared | None:
        """Returns the field that these keys lead to, through any arrays and unions."""
        nodes = [self.root]
        is_named = False
        has_empty_default = False
        for key in keys:
            holders = self._unwrapped(nodes)
            nodes = []
            is_named = False
            has_empty_default = False
            for holder in holders:
                definition = self.definitions[holder]
                if key in self.field_names.get(holder, ()):
                    position = self.field_names[holder].index(key)
                    nodes.append(self.children[holder][position])
                    is_named = True
                    has_empty_default = definition["fields"][position].get("default") in ([], {})
                elif definition["type"] == "map":
                    (entry,) = self.children[holder]
                    _, value = self.children[entry]
                    nodes.append(value)
        if not nodes:
            return None
        type_names = {self.definitions[node]["type"] for node in self._unwrapped(nodes)}
        is_float32 = "float" in type_names and "double" not in type_names
        return Declared(is_named, is_float32, blanks=([], {}) if has_empty_default else ())

    def _unwrapped(self, nodes: list[int]) -> set[int]:
        """Returns these types, with each array and union replaced by the types inside it."""
        unwrapped = set()
        for node in nodes:
            if self.definitions[node]["type"] in ("array", "union"):
                unwrapped |= self._unwrapped(self.children[node])
            else:
                unwrapped.add(node)
        return unwrapped

    def _number(self, avro_type: Any) -> int:
        if isinstance(avro_type, list):
            branches = [*map(self._number, avro_type)]
            return self._add({"type": "union"}, UNION, len(branches), branches)
        if isinstance(avro_type, str):
            if avro_type not in _PRIMITIVES:
                return self._number(self._named[avro_type])
            avro_type = {"type": avro_type}
        kind = avro_type["type"]
        if kind in _PRIMITIVES:
            return self._add(avro_type, *_PRIMITIVES[kind], [])
        if kind == "array":
            return self._add(avro_type, ARRAY, 1, [self._number(avro_type["items"])])
        if kind == "map":
            pair = self._add({}, RECORD, 2, [*map(self._number, ("string", avro_type["values"]))])
            return self._add(avro_type, ARRAY, 1, [pair])
        if kind == "enum":
            return self._add(avro_type, ENUM, len(avro_type["symbols"]), [])
        if kind == "fixed":
            return self._add(avro_type, FIXED, max(avro_type["size"], 0), [])
        return self._record(avro_type)

    def _record(self, avro_type: dict[str, Any]) -> int:
        name, fields = avro_type["name"], avro_type["fields"]
        if name in self._enclosing or (name in self._records and len(self.kinds) > _MAX_UNSHARED):
            self.shared = True
            return self._records[name]
        # Numbered before its fields, which may hold records of its own type.
        record = self._records[name] = self._add(avro_type, RECORD, len(fields), [])
        self._enclosing.add(name)
        self.children[record] = [self._number(field["type"]) for field in fields]
        self._enclosing.remove(name)
        self.field_names[record] = [field["name"] for field in fields]
        return record

    def _add(self, definition: dict[str, Any], kind: int, size: int, children: list[int]) -> int:
        self.definitions.append(definition)
        self.kinds.append(kind)
        self._sizes.append(size)
        self.children.append(children)
        return len(self.kinds) - 1
