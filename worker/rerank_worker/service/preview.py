"""What the field mapping reads from some records, in words, for `check`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from rerank_schemas import CandidateList
from rerank_schemas.candidates import CANDIDATE_FIELDS
from rerank_worker.errors import InputError
from rerank_worker.formats.columns import keyed
from rerank_worker.service.handler import Handler

_NEVER_QUOTED = ("user_id", "text", "payload", "context", "embedding", "query_embedding")
_MAX_CHARS = 60
_MAX_REFUSALS = 3


def preview(handler: Handler, records: Iterable[tuple[str, bytes]]) -> tuple[int, list[str]]:
    """How many of the (place, value) pairs can be served, and the lines to show."""
    served, examples, refusals = 0, dict[str, Any](), list[str]()
    for place, value in records:
        try:
            document = handler.document(value)
            handler.prepare_one(document)
            event = handler.mapping.check(document)
        except InputError as error:
            refusals.append(f"{place}: {error.code}: {error}")
        else:
            served += 1
            examples = dict(_examples(event, handler.mapping.fields)) | examples
    lines = [_line(name, example, handler) for name, example in examples.items()]
    if served:
        absent = (name for name in handler.mapping.fields if name not in examples)
        lines += [f"{name}: none has {handler.mapping.path(name)}" for name in absent]
    return served, lines + refusals[:_MAX_REFUSALS]


def _examples(event: CandidateList, mapped: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Each field that the event has, with its value, or with its first candidate's."""
    for name, value in event:
        if value is not None:
            counted = value["id"] if name in ("candidates", "history") else value
            yield name, len(counted) if name in ("candidates", "history", "rules") else value
    columns: dict[str, Any] = dict(event.candidates)
    names = [*CANDIDATE_FIELDS, *(name for name in mapped if "." in name)]
    for name in names:
        field, _, key = name.partition(".")
        column = keyed(columns, field, key) if key else columns.get(name)
        if isinstance(column, dict):  # attributes or objectives as columns
            unmapped = (key for key in column if column[key] and f"{name}.{key}" not in names)
            column = [{key: column[key][0] for key in unmapped}]
        first = next((cell for cell in column or () if cell not in (None, [], {})), None)
        if first is not None:
            yield name, first


def _line(name: str, example: Any, handler: Handler) -> str:
    path = handler.mapping.path(name)
    source = "" if path == name else f" from {path}"
    if name in _NEVER_QUOTED:
        return f"{name}{source}: present"
    text = json.dumps(example)  # ASCII, so that nothing in it can act on the terminal
    return f"{name}{source}: {text[:_MAX_CHARS]}{'...' * (len(text) > _MAX_CHARS)}"
