"""From a document to a checked event, or to a message that names the field as the sender does."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import pybase64
from pydantic import ValidationError

from rerank_schemas import CandidateList, candidates
from rerank_schemas.candidates import BY_ITEM, CANDIDATE_FIELDS, WHOLE
from rerank_worker.config.formats import KEYED_FIELDS
from rerank_worker.config.limits import Limits
from rerank_worker.errors import FieldError, InputError, Location, describe, path_of
from rerank_worker.formats import causes, paths
from rerank_worker.formats.documents import Binary, Cut, Places, Standard, Transposed

OWN_KEYS = getattr(candidates, "OWN_KEYS", "<own keys>")
INFINITE_SCORE = sys.float_info.max  # what an infinity becomes, as the schema takes none

_validate = CandidateList.__pydantic_validator__.validate_python
_ITEM_LIMITS = {"candidates": "max_candidates", "history": "max_history"}
_HOLD_OBJECTS = ("context", "payload", *KEYED_FIELDS)


class FieldMapping:
    """Reads events whose fields are at the paths in `fields`, or else under the standard names."""

    def __init__(self, fields: dict[str, str], limits: Limits) -> None:
        self.fields, self._limits = fields, limits
        self._standard = FieldMapping({}, limits) if fields else self
        event_paths = _paths(CandidateList.model_fields, fields)
        self._moved = {name: path for name, path in event_paths.items() if path != name}
        self._item_paths = {
            name: path for name, path in _paths(CANDIDATE_FIELDS, fields).items() if path
        }
        self._keyed_paths = {name: path for name, path in fields.items() if "." in name}
        self._wanted = {*self._item_paths.values(), *self._keyed_paths.values()}

    def check(self, sent: Any) -> CandidateList:
        """Raises `InputError`, or a `FieldError` for `located`."""
        if isinstance(sent, CandidateList):
            sent = Standard(sent)
        if not isinstance(sent, dict):
            raise InputError(f"the event is not a JSON object{causes.of_text(sent)}")
        return self._for(sent)._check(sent)

    def request_id(self, sent: Any) -> str | int | None:
        """The id of an event that may be broken."""
        return self._for(sent)._name_in(sent, "request_id")

    def user_id(self, sent: Any) -> str | int | None:
        return self._for(sent)._name_in(sent, "user_id")

    def path(self, field: str) -> str:
        return self.fields.get(field, field)

    def located(self, error: FieldError, sent: Any) -> InputError:
        """The error, with the field's path in the document at the start of its message."""
        path = path_of(self._for(sent)._as_written(error.location, sent))
        return InputError(f"{path}: {error}", error.code)

    def cut(self, sent: dict[str, Any], rows: list[int], total: int) -> Cut:
        """What leaves only `rows` of the `total` candidates in an event that passed `check`."""
        mapping = self._for(sent)
        path = mapping.path("candidates")
        items, places = paths.read(sent, path), None
        if not _is_rows(items):
            places = _columns_in(items, total, paths.read(items, mapping.path("embedding")))
        for key in reversed(paths.keys_to(sent, path)):
            places = {key: places}
        return Cut(places, rows, total)

    def _for(self, sent: Any) -> "FieldMapping":
        return self._standard if isinstance(sent, Standard | CandidateList) else self

    def _check(self, sent: dict[str, Any]) -> CandidateList:
        fields = dict(sent)
        for name, path in self._moved.items():
            fields[name] = path and paths.read(sent, path)
        for owner in _ITEM_LIMITS:
            if isinstance(items := fields.get(owner), list | dict):
                fields[owner] = self._columns(owner, items)
        if isinstance(sent, Binary):
            _tidy_binary(fields)
        if isinstance(query := fields.get("query_embedding"), bytes):
            fields["query_embedding"] = pybase64.b64encode_as_string(query)
        try:
            event: CandidateList = _validate(fields)
        except ValidationError as error:
            raise InputError(self._describe(error, sent)) from None
        return event

    def _columns(self, owner: str, items: list[Any] | dict[str, Any]) -> dict[str, Any]:
        """The candidates or the history as columns under the standard names, yet to be checked."""
        if isinstance(items, list):
            self._limits.check(_ITEM_LIMITS[owner], len(items), "items", (owner,))
            if owner == "history":
                key = self.path("id")
                items = [item if isinstance(item, dict) else {key: item} for item in items]
        found = paths.columns(items, self._wanted)
        columns = {name: found[path] for name, path in self._item_paths.items() if path in found}
        if isinstance(items, dict):
            longest = max((len(each) for each in found.values() if type(each) is list), default=0)
            self._limits.check(_ITEM_LIMITS[owner], longest, "items", (owner,))
            columns |= {key: items[key] for key in items if key not in CANDIDATE_FIELDS}
        else:
            columns[OWN_KEYS] = items
            columns.setdefault("id", [None] * len(items))
        for name, path in self._keyed_paths.items():
            if found.get(path) is not None:
                field, _, key = name.partition(".")
                columns[field] = _with_key(columns.get(field), key, found[path], (owner, field))
        if embedding := columns.get("embedding"):
            columns["embedding"] = _bytes_as_base64(embedding)
        return columns

    def _name_in(self, sent: Any, field: str) -> str | int | None:
        found = paths.read(sent, self.path(field))
        return found if type(found) in (str, int) else None

    def _describe(self, error: ValidationError, sent: dict[str, Any]) -> str:
        fault = error.errors(include_url=False)[0]
        location = fault["loc"] + fault.get("ctx", {}).get("column", ())
        written = self._as_written(location, sent)
        path = self.path("candidates")
        items = paths.read(sent, path)
        if fault["input"] is None and (len(location) == 1 or location[1] == "id"):
            if location[0] == "candidates" and isinstance(written[-1], int) and _is_rows(items):
                return f"{path_of(written)}: not an object{causes.of_text(items[written[-1]])}"
            message = f"{path_of(written)}: required"
        else:
            message = describe(error, lambda _: written)
        return message + (causes.of_missing(sent, path) if items is None else causes.of_text(items))

    def _as_written(self, location: Location, sent: Any) -> Location:
        """A location in columns, as it is in the event that was sent."""
        owner, *inside = (part for part in location if part not in (BY_ITEM, WHOLE))
        path = self.path(str(owner))
        if owner not in _ITEM_LIMITS or not inside:
            return (path, *inside)
        row = next((part for part in inside if isinstance(part, int)), None)
        field = [part for part in inside if isinstance(part, str)]
        if (keyed := ".".join(field[:2])) in self._keyed_paths:
            field[:2] = [self._keyed_paths[keyed]]
        elif field and field[0] in CANDIDATE_FIELDS:
            field[0] = self.path(field[0])
        items = paths.read(sent, path)
        if row is None:
            return (path, *field)
        if not _is_rows(items):
            by_item = len(inside) > 2 and inside[1] == row and len(field) > 1
            return (path, field[0], row, *field[1:]) if by_item else (path, *field, row)
        is_bare_id = isinstance(items, list) and not isinstance(items[row], dict)
        return (path, row) if is_bare_id else (path, row, *field)


def _paths(names: Iterable[str], fields: dict[str, str]) -> dict[str, str | None]:
    """Each name's path. None for a name that the sender uses for something that is mapped."""
    mapped = {name: fields[name] for name in names if name in fields}
    parents = {path.partition(".")[0] for path in mapped.values()}.difference(_HOLD_OBJECTS)
    taken = parents.union(mapped.values())
    return {name: mapped.get(name, None if name in taken else name) for name in names}


def _is_rows(items: Any) -> bool:
    return isinstance(items, list | Transposed)


def _with_key(field: Any, key: str, column: Any, location: Location) -> Any:
    """The attributes or objectives, by item or as columns, with one more."""
    if not field or isinstance(field, dict):
        return (field or {}) | {key: column}
    if not isinstance(field, list) or not isinstance(column, list) or len(field) != len(column):
        raise FieldError(location, "does not have one value for each id")
    return [
        (row or {}) | {key: cell} if cell is not None and isinstance(row, dict | None) else row
        for row, cell in zip(field, column, strict=True)
    ]


def _bytes_as_base64(column: Any) -> Any:
    if isinstance(column, bytes):
        return pybase64.b64encode_as_string(column)
    if isinstance(column, list) and bytes in set(map(type, column)):
        return [_bytes_as_base64(cell) if type(cell) is bytes else cell for cell in column]
    return column


def _tidy_binary(fields: dict[str, Any]) -> None:
    if fields.get("similarity") == []:
        fields["similarity"] = None
    for columns in (fields.get(owner) for owner in _ITEM_LIMITS):
        if not isinstance(columns, dict):
            continue
        for name in [name for name in columns if name != "id" and columns[name] in ([], "")]:
            del columns[name]
        scores = columns.get("score")
        if isinstance(scores, list) and any(each in scores for each in _INFINITIES):
            columns["score"] = [_INFINITIES.get(s, s) if type(s) is float else s for s in scores]


_INFINITIES = {math.inf: INFINITE_SCORE, -math.inf: -INFINITE_SCORE}


def _columns_in(items: dict[str, Any], total: int, embedding: Any) -> Places:
    """Every list with a value for each candidate, named by the worker or not."""
    places: dict[str, Places] = {}
    for key, value in items.items():
        if isinstance(value, dict):
            if inner := _columns_in(value, total, embedding):
                places[key] = inner
        elif len(value) == total if isinstance(value, list) else value and value is embedding:
            places[key] = None
    return places
