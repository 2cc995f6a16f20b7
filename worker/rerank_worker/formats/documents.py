"""What the wire formats share: kinds of document, bounds on their size, and cuts to make."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import pybase64

from rerank_schemas.meaning import Notation
from rerank_worker.config.budget import NO_RECORD, RecordSize
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.formats.declared import RecordSchema

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Decoded(NamedTuple):
    """A record's document, and how much there was in the record."""

    document: Any
    size: RecordSize


class Standard(dict[str, Any]):
    """An event under the standard names, whatever `[input.fields]` says."""


class Binary(dict[str, Any]):
    """An event from a format that has infinities, and that sends an unused list as an empty one."""

    schema: RecordSchema | None = None
    size = NO_RECORD


def binary(document: Any, schema: RecordSchema, size: RecordSize) -> Any:
    """Returns a decoded record as a `Binary` that knows its schema and size, if it is an object."""
    if isinstance(document, dict):
        document = Binary(document)
        document.schema = schema
        document.size = size
    return document


class TableEvent(Standard, Binary):
    """An event made of a table's rows. It has the standard names, and may have infinite scores."""

    # By name, each field of which the table has any value, and how its whole column is written.
    notations: dict[str, Notation]


# An empty array is two bytes or fewer on the wire, and a Python object is up to 200. So the size of
# a record does not bound its memory well enough, and these are counted before it is parsed.
def most_containers(limits: Limits) -> int:
    return max(limits.max_event_bytes // 16, 2**20)


def most_values(limits: Limits) -> int:
    return 4 * most_containers(limits)


def too_many(things: str, most: int) -> InputError:
    return InputError(f"the record has over {most:,} {things}", "too_large")


def iso_time(microseconds: int) -> str | None:
    """A time since 1970 as ISO 8601, or None where the year would not have four digits."""
    try:
        return (_EPOCH + timedelta(microseconds=microseconds)).isoformat().replace("+00:00", "Z")
    except OverflowError:
        return None


def microseconds(iso: str) -> int:
    time = datetime.fromisoformat(iso)
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


# The keys that lead to each thing that a cut applies to. None marks the thing itself.
Places = dict[str, "Places"] | None


class Cut(NamedTuple):
    """Of `total` candidates, keep `rows`, in that order."""

    places: Places
    rows: list[int]
    total: int

    def of(self, column: Any) -> Any:
        """What is kept of a list, or of one vector for each candidate as bytes or base64."""
        if isinstance(column, str):
            return pybase64.b64encode_as_string(self.of(pybase64.b64decode(column)))
        if isinstance(column, bytes):
            size = len(column) // max(self.total, 1)
            return b"".join(column[row * size : (row + 1) * size] for row in self.rows)
        return [column[row] for row in self.rows]

    def applied(self, document: Any) -> Any:
        """A copy of the document with the cut made."""
        if self.places is None:
            return self.of(document)
        return document | {
            key: self._replace(places=inner).applied(document[key])
            for key, inner in self.places.items()
        }
