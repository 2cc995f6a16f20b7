"""An event as it was sent, for what its checked columns no longer show.

A *place* is where a candidate may hold a field: "attributes", "objectives", its own keys, or the
standard field of that very name.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from rerank_schemas.candidates import CANDIDATE_FIELDS, OWN_KEYS
from rerank_schemas.meaning import Notation
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.formats import paths
from rerank_worker.formats.declared import Declared
from rerank_worker.formats.documents import Binary, TableEvent
from rerank_worker.formats.typed.placeholder import Placeholder

# These bound the search for keys to suggest, so that a huge event is still cheap to refuse.
_MAX_OBJECTS = 200
_MAX_KEYS_PER_OBJECT = 50
_MAX_DEPTH = 3
_HOLDERS = (*KEYED_FIELDS, OWN_KEYS)


def places_of(name: str) -> tuple[str, ...]:
    """Returns the places in which a field that a rule names is looked for, in order."""
    if name in ("id", "categories"):
        return (name,)
    if name in ("score", "text", "payload"):
        return *KEYED_FIELDS, name
    return KEYED_FIELDS if name in CANDIDATE_FIELDS else _HOLDERS


class SentEvent:
    """A document, and the setting `[input.fields]` by which it was read.

    Attributes:
        schema: The Avro or Protobuf schema of its record, if it has one.
    """

    def __init__(self, document: Any, fields: Mapping[str, str]) -> None:
        self._document = document
        self._fields = fields
        self.schema = document.schema if isinstance(document, Binary) else None

    def has_field(self, name: str) -> bool:
        """Returns whether a candidate has this field's key, or else the schema or table has it."""
        if self.notation_of(name):
            return True
        for place in places_of(name):
            declared = self.declared("candidates", place, name)
            if declared and declared.is_named:
                return True
        candidates = self._items("candidates")
        for place in places_of(name):
            holder_path, path = self._path_in_item(place, name)
            holder = candidates
            if holder_path and isinstance(candidates, list | dict):
                holder = paths.columns(candidates, [holder_path]).get(holder_path)
            elif isinstance(candidates, dict) and OWN_KEYS in candidates:
                # A `CandidateList` has already put its candidates' own keys aside.
                holder = [candidates, candidates[OWN_KEYS]]
            if paths.has_key(holder, path):
                return True
        return False

    def keys(self) -> set[str]:
        """Returns some of the candidates' keys, with those of nested objects as dotted paths."""
        holders = tuple(f"{self._fields.get(field, field)}." for field in _HOLDERS)
        keys = set(self._document.notations) if isinstance(self._document, TableEvent) else set()
        for path in _paths_in([self._items("candidates")], _MAX_DEPTH):
            holder = next((holder for holder in holders if path.startswith(holder)), "")
            keys.add(path.removeprefix(holder))
        return keys.difference(_HOLDERS)

    def mapped_path(self, name: str) -> str | None:
        """Returns the path that `[input.fields]` gives for a field that a rule names, if any."""
        if not self._fields:
            return None
        names = [*(f"{field}.{name}" for field in KEYED_FIELDS), name]
        return next((self._fields[name] for name in names if name in self._fields), None)

    def notation_of(self, name: str) -> Notation | None:
        """Returns how a field's whole column is written, if the event is a part of a table."""
        if isinstance(self._document, TableEvent):
            return self._document.notations.get(name)
        return None

    def declared(self, owner: str, place: str, name: str) -> Declared | None:
        """Returns what the schema says of a field in one place. `owner` may also be "history"."""
        if self.schema is None:
            return None
        owner_keys = self._fields.get(owner, owner).split(".")
        item_keys = ".".join(filter(None, self._path_in_item(place, name))).split(".")
        declared = self.schema.declared((*owner_keys, *item_keys))
        # A list on the way, as in `tags.name`, leaves the field unset if it is unset itself.
        for count in range(1, len(item_keys)):
            outer = self.schema.declared((*owner_keys, *item_keys[:count]))
            if declared and outer and outer.blanks:
                return declared._replace(blanks=(*declared.blanks, []))
        return declared

    def is_bare_id(self, index: int) -> bool:
        """Returns whether an item of the history was sent with nothing but its id and score."""
        history = self._items("history")
        item = history[index] if isinstance(history, list) else history
        bare_keys = {self._fields.get(field, field).partition(".")[0] for field in ("id", "score")}
        is_nested = "." in self._fields.get("id", "")
        return not isinstance(item, dict) or (item.keys() <= bare_keys and not is_nested)

    def _items(self, owner: str) -> Any:
        items = paths.read(self._document, self._fields.get(owner, owner))
        return items.value() if isinstance(items, Placeholder) else items

    def _path_in_item(self, place: str, name: str) -> tuple[str, str]:
        """Returns the path of the object that holds a field, or ""; and the path on from there."""
        if place in KEYED_FIELDS:
            if mapped := self._fields.get(f"{place}.{name}"):
                return "", mapped
            return self._fields.get(place, place), name
        return "", self._fields.get(name, name) if name in CANDIDATE_FIELDS else name


def _paths_in(cells: list[Any], depth: int) -> Iterator[str]:
    """Yields the dotted path of each key in the objects among these cells."""
    inner_cells: dict[str, list[Any]] = {}
    for holder in islice(paths.flattened(cells), _MAX_OBJECTS):
        if isinstance(holder, dict):
            for key, cell in islice(holder.items(), _MAX_KEYS_PER_OBJECT):
                inner_cells.setdefault(str(key), []).append(cell)
    for key, inner in islice(inner_cells.items(), _MAX_OBJECTS):
        yield key
        if depth > 1:
            yield from (f"{key}.{path}" for path in _paths_in(inner, depth - 1))
