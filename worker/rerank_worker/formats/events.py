"""An event whose envelope has been checked, and a batch of events with their items as columns."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain
from types import NoneType
from typing import Any

from rerank_schemas import CandidateList
from rerank_worker.config.budget import RecordSize
from rerank_worker.formats.sent import SentEvent
from rerank_worker.formats.typed.placeholder import Irregular, Placeholder, joined_columns

# The count of items that cannot be told before they are checked. Their event shares no batch.
UNCOUNTED = -1
_JOINABLE = {list, dict, NoneType}


class Envelope(CandidateList):
    """An event in which all is checked but its items, which stay as they were sent."""

    candidates: Any
    history: Any = None


@dataclass(slots=True)
class Event:
    """One event, ready to join a batch.

    Attributes:
        fields: The setting `[input.fields]`, or nothing if the document has the standard names.
        count: How many candidates it has.
        shown: How many items its history has.
        form: Events whose forms are equal can have their items joined.
        size: The size of the record that it came in, if it did.
    """

    envelope: Envelope
    document: Any
    fields: dict[str, str]
    count: int
    shown: int
    form: Hashable
    size: RecordSize

    @property
    def sent(self) -> SentEvent:
        """A view of the document, for questions about its own keys."""
        return SentEvent(self.document, self.fields)


@dataclass(slots=True)
class EventBatch:
    """Events of one form. Their candidates are one set of checked columns, as are their histories.

    A column is a list or a typed `Column`.
    """

    events: list[Event]
    candidates: dict[str, Any]
    history: dict[str, Any] | None


def is_joinable(columns: dict[str, Any]) -> bool:
    """Returns whether an object of columns has nothing else in it, such as a matrix in base64."""
    return _JOINABLE.issuperset(map(type, columns.values()))


def joined(items: list[Any], counts: list[int]) -> Any:
    """Returns the items of several events as if one event had sent them all.

    They are of one form, or None. Raises `Irregular` if that would hide a fault or mix up rows.
    """
    first = items[0]
    if isinstance(first, Placeholder):
        return joined_columns(items, counts)
    if len(items) == 1:
        return first
    if isinstance(first, dict):
        return _joined_by_key(items, counts)
    return list(chain.from_iterable(filter(None, items)))


def _joined_by_key(objects: list[dict[str, Any]], counts: list[int]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for key in dict.fromkeys(chain.from_iterable(objects)):
        parts = [each.get(key) for each in objects]
        types = set(map(type, parts)) - {NoneType}
        if types == {dict}:
            columns[key] = _joined_by_key([part or {} for part in parts], counts)
        elif types == {list}:
            column: list[Any] = []
            for part, count in zip(parts, counts, strict=True):
                if part is not None and len(part) != count:
                    raise Irregular
                column += part or [None] * count
            columns[key] = column
        elif types:
            raise Irregular
    return columns
