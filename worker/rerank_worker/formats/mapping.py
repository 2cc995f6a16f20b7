"""From documents to a checked batch, or to a message that names the field as the sender does."""

from collections.abc import Hashable, Iterable
from typing import Any, TypedDict

from pydantic import TypeAdapter, ValidationError

from rerank_schemas import CandidateList
from rerank_schemas.candidates import BY_ITEM, CANDIDATE_FIELDS, WHOLE, Candidates, History
from rerank_schemas.rules import MAX_REQUEST_RULES
from rerank_worker.config.budget import NO_RECORD, RecordSize
from rerank_worker.config.limits import Limits
from rerank_worker.errors import FieldError, InputError, Location, describe, path_of
from rerank_worker.formats import causes, paths
from rerank_worker.formats.documents import Binary, Cut, Places, Standard, TableEvent
from rerank_worker.formats.events import (
    UNCOUNTED,
    Envelope,
    Event,
    EventBatch,
    is_joinable,
    joined,
)
from rerank_worker.formats.items import LIMIT_OF, ItemMapping, as_base64, set_aside, tidy_binary
from rerank_worker.formats.typed.placeholder import Irregular, Placeholder


class _Items(TypedDict):
    candidates: Candidates
    history: History | None


_check_envelope = Envelope.__pydantic_validator__.validate_python
_check_items = TypeAdapter(_Items).validator.validate_python
_LIST_OR_DICT = (list, dict)
_HOLD_OBJECTS = ("context", "target", "labels", *LIMIT_OF)


class FieldMapping:
    """Reads events whose fields are at the paths in `fields`, or else under the standard names."""

    def __init__(self, fields: dict[str, str], limits: Limits) -> None:
        self.fields = fields
        self._standard = FieldMapping({}, limits) if fields else self
        event_paths = _paths(CandidateList.model_fields, fields)
        self._moved = {name: path for name, path in event_paths.items() if path != name}
        # With `user_id = "profile.id"`, an object at `profile` is not the name of one of ours.
        parents = {path.partition(".")[0] for path in self._moved.values() if path}
        self._parents = parents.difference(self._moved, _HOLD_OBJECTS)
        self._keyed_paths = {name: path for name, path in fields.items() if "." in name}
        item_paths = {name: path for name, path in _paths(CANDIDATE_FIELDS, fields).items() if path}
        self._items = ItemMapping(item_paths, self._keyed_paths)
        self._id_path = item_paths.get("id", "")
        self._limits = limits

    def event(self, sent: Any, size: RecordSize = NO_RECORD) -> Event:
        """Checks all of a document but its items, or raises `InputError`.

        `sent` may also be a `CandidateList`. `size` is that of the record that it came in.
        """
        if not isinstance(sent, dict):
            if not isinstance(sent, CandidateList):
                raise InputError(f"the event is not a JSON object{causes.of_text(sent)}")
            sent = Standard(sent)
        return self._for(sent)._event(sent, size)

    def batch(self, events: list[Event]) -> EventBatch:
        """Checks the items of some events of one form, all at once.

        For one event it raises `InputError`, or a `FieldError` for `located`. For several it may
        raise any exception, after which they should be tried apart.
        """
        return self._for(events[0].document)._batch(events)

    def check(self, sent: Any) -> CandidateList:
        """Returns one whole event, checked. Raises `InputError`."""
        event = self.event(sent)
        try:
            batch = self.batch([event])
        except FieldError as error:
            raise self.located(error, event.document) from None
        items: dict[str, Any] = {"candidates": batch.candidates, "history": batch.history}
        return CandidateList.model_construct(**dict(event.envelope) | items)

    def unpacked(self, sent: Any) -> Any:
        """Returns a document with its candidates as Python objects, if it had a placeholder."""
        path = self._for(sent).path("candidates")
        if isinstance(placeholder := paths.read(sent, path), Placeholder):
            *outer_keys, key = paths.keys_to(sent, path)
            holder = sent
            for outer_key in outer_keys:
                holder = holder[outer_key]
            holder[key] = placeholder.value()
        return sent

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
        return InputError(f"{path}: {error}", error.code, error.bans)

    def cut(self, sent: dict[str, Any], rows: list[int], total: int) -> Cut:
        """What leaves only `rows` of the `total` candidates in an event that passed `check`."""
        mapping = self._for(sent)
        path = mapping.path("candidates")
        items, places = paths.read(sent, path), None
        if isinstance(items, Placeholder) and not items.is_list:
            items = paths.read(self.unpacked(sent), path)
        if isinstance(items, dict):
            embedding = paths.read(items, mapping.path("embedding")) if total else None
            places = _columns_in(items, total, embedding)
        for key in reversed(paths.keys_to(sent, path)):
            places = {key: places}
        return Cut(places, rows, total)

    def _for(self, sent: Any) -> FieldMapping:
        is_as_sent = isinstance(sent, dict) and not isinstance(sent, Standard)
        return self if is_as_sent else self._standard

    def _event(self, sent: dict[str, Any], size: RecordSize) -> Event:
        is_binary = isinstance(sent, Binary)
        fields = dict(sent) if self._moved or is_binary else sent
        for name, path in self._moved.items():
            fields[name] = path and paths.read(sent, path)
        for name in self._parents:
            if isinstance(fields.get(name), dict):
                del fields[name]
        if is_binary:
            _drop_unused(fields)
            self._drop_unset_numbers(fields, sent)
        if type(query := fields.get("query_embedding")) is bytes:
            fields = fields | {"query_embedding": as_base64(query)}
        try:
            envelope: Envelope = _check_envelope(fields)
        except ValidationError as error:
            raise self._refusal(error, sent) from None

        count, form = self._count_and_form(envelope.candidates)
        history = envelope.history
        shown = 0 if history is None else len(history) if type(history) is list else UNCOUNTED
        if count == UNCOUNTED or shown == UNCOUNTED:
            form = id(envelope)
        elif type(sent) is not dict:
            form = (form, type(sent), _origin_of(sent))
        return Event(envelope, sent, self.fields, count, shown, form, size)

    def _count_and_form(self, candidates: Any) -> tuple[int, Hashable]:
        if type(candidates) is list:
            return len(candidates), list
        if isinstance(candidates, Placeholder):
            return candidates.source.counts(self._id_path)[candidates.row], candidates.source
        if type(candidates) is dict and is_joinable(candidates):
            ids = paths.read(candidates, self._id_path)
            if type(ids) is list:
                return len(ids), dict
        return UNCOUNTED, None

    def _batch(self, events: list[Event]) -> EventBatch:
        first = events[0]
        counts = [event.count for event in events]
        shown = [event.shown for event in events]
        items = {
            "candidates": joined([event.envelope.candidates for event in events], counts),
            "history": joined([event.envelope.history for event in events], shown),
        }
        if len(events) > 1 and not any(shown):
            items["history"] = None
        most = {"candidates": max(counts), "history": max(shown)}
        for owner, limit in LIMIT_OF.items():
            if isinstance(items[owner], _LIST_OR_DICT):
                self._limits.check(limit, most[owner], "items", (owner,))
                # Too many items are refused before anything is built from them.
                if len(events) == 1:
                    self._limits.check(limit, self._items.longest(items[owner]), "items", (owner,))
                items[owner] = self._items.columns(owner, items[owner])
        typed = {}
        if isinstance(first.envelope.candidates, Placeholder):
            typed = set_aside(items["candidates"])
        if isinstance(first.document, Binary):
            for columns in items.values():
                if isinstance(columns, dict):
                    tidy_binary(columns)
        try:
            checked = _check_items(items)
        except ValidationError as error:
            if len(events) > 1 or typed:
                raise Irregular from None
            raise self._refusal(error, first.document) from None
        candidates = checked["candidates"] | typed
        history = checked["history"]
        if len(events) == 1:
            first.count = len(candidates["id"])
            first.shown = len(history["id"]) if history else 0
        return EventBatch(events, candidates, history)

    def _refusal(self, error: ValidationError, sent: dict[str, Any]) -> InputError:
        is_large = error.errors(include_url=False)[0]["type"] == "too_large"
        message = self._describe(error, self.unpacked(sent))
        return InputError(message, "too_large" if is_large else "invalid_event")

    def _drop_unset_numbers(self, fields: dict[str, Any], sent: Any) -> None:
        """Leaves these to the profile where 0 is all that Protobuf can say for "not set"."""
        for name in "k", "diversity", "schema_version":
            if fields.get(name) == 0 and sent.schema:
                declared = sent.schema.declared(tuple(self.path(name).split(".")))
                if declared and declared.zeros:
                    del fields[name]

    def _name_in(self, sent: Any, field: str) -> str | int | None:
        found = paths.read(sent, self.path(field))
        return found if type(found) in (str, int) else None

    def _describe(self, error: ValidationError, sent: dict[str, Any]) -> str:
        fault = error.errors(include_url=False)[0]
        location = fault["loc"] + fault.get("ctx", {}).get("column", ())
        written = self._as_written(location, sent)
        path = self.path("candidates")
        items = paths.read(sent, path)
        if fault["input"] is None and location[1:2] in ((), ("id",)):
            if (
                location[0] == "candidates"
                and isinstance(written[-1], int)
                and isinstance(items, list)
            ):
                return f"{path_of(written)}: not an object{causes.of_text(items[written[-1]])}"
            message = f"{path_of(written)}: required"
        else:
            message = describe(error, lambda _: written)
        return message + (causes.of_missing(sent, path) if items is None else causes.of_text(items))

    def _as_written(self, location: Location, sent: Any) -> Location:
        """A location in columns, as it is in the event that was sent."""
        owner, *inside = (part for part in location if part not in (BY_ITEM, WHOLE))
        path = self.path(str(owner))
        if owner not in LIMIT_OF or not inside:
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
        if not isinstance(items, list):
            by_item = len(inside) > 2 and inside[1] == row and len(field) > 1
            return (path, field[0], row, *field[1:]) if by_item else (path, *field, row)
        is_bare_id = not isinstance(items[row], dict)
        return (path, row) if is_bare_id else (path, row, *field)


def _paths(names: Iterable[str], fields: dict[str, str]) -> dict[str, str | None]:
    """Each name's path. None for a name that the sender uses for something that is mapped."""
    mapped = {name: fields[name] for name in names if name in fields}
    taken = set(mapped.values())
    return {name: mapped.get(name, None if name in taken else name) for name in names}


def _drop_unused(fields: dict[str, Any]) -> None:
    """A binary format sends each field of its schema, so one type serves for every kind of rule."""
    if fields.get("similarity") == []:
        del fields["similarity"]
    rules = fields.get("rules")
    if isinstance(rules, list) and len(rules) <= MAX_REQUEST_RULES:
        fields["rules"] = [
            {key: value for key, value in rule.items() if value not in (None, [], {})}
            if isinstance(rule, dict)
            else rule
            for rule in rules
        ]


def _origin_of(sent: dict[str, Any]) -> Hashable:
    """Returns what says how a document's values are read: its schema, or its table's notations."""
    if isinstance(sent, TableEvent):
        return id(sent.notations)
    return id(sent.schema) if isinstance(sent, Binary) else None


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
