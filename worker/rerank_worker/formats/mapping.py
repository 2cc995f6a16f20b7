"""From a document to a checked event, or to a message that names the field as the sender does."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rerank_schemas import CandidateList
from rerank_schemas.candidates import BY_ITEM, CANDIDATE_FIELDS, WHOLE
from rerank_worker.errors import FieldError, InputError, Location, describe, path_of

_validate = CandidateList.__pydantic_validator__.validate_python


class FieldMapping:
    """Reads events whose fields may go by other names."""

    def __init__(self, renames: dict[str, str]) -> None:
        self._renames = renames
        self._event_names = _names(tuple(CandidateList.model_fields), renames)
        self._candidate_names = _names(CANDIDATE_FIELDS, renames)

    def check(self, sent: Any) -> CandidateList:
        if not isinstance(sent, dict):
            if isinstance(sent, CandidateList):  # from Python, under the standard names
                return FieldMapping({}).check(dict(sent))
            raise InputError("the event is not a JSON object")
        fields = sent
        if self._event_names:
            fields = {name: sent[key] for key, name in self._event_names.items() if key in sent}
        try:
            event: CandidateList = _validate(fields, context=self._candidate_names)
        except ValidationError as error:
            raise InputError(describe(error, lambda fault: self._locate(fault, sent))) from None
        return event

    def request_id(self, sent: Any) -> str | int | None:
        """The id of an event that may be broken."""
        return self._name_in(sent, "request_id")

    def user_id(self, sent: Any) -> str | int | None:
        return self._name_in(sent, "user_id")

    def located(self, error: FieldError, sent: Any) -> InputError:
        """The error, with the field's path in the document at the start of its message."""
        mapping = self if isinstance(sent, dict) else FieldMapping({})
        path = path_of(mapping._as_written(error.location, sent))
        return InputError(f"{path}: {error}", error.code)

    def _name_in(self, sent: Any, field: str) -> str | int | None:
        found = sent.get(self._renames.get(field, field)) if isinstance(sent, dict) else None
        return found if type(found) in (str, int) else None

    def _as_written(self, location: Location, sent: Any) -> Location:
        """A location in columns, as it is in the event that was sent."""
        path = [part for part in location if part not in (BY_ITEM, WHOLE)]
        listed = path[0] in ("candidates", "history") and len(path) > 1
        for at in range(1 + listed):
            path[at] = self._renames.get(str(path[at]), path[at])
        items = sent.get(path[0]) if isinstance(sent, dict) else None
        if listed and len(path) > 2 and isinstance(items, list) and isinstance(path[2], int):
            path[1], path[2] = path[2], path[1]
            if not isinstance(items[int(path[1])], dict):
                del path[2:]  # a bare id in the history
        return tuple(path)

    def _locate(self, fault: ErrorDetails, sent: Any) -> Location:
        return self._as_written(fault["loc"] + fault.get("ctx", {}).get("column", ()), sent)


def _names(fields: tuple[str, ...], renames: dict[str, str]) -> dict[str, str] | None:
    """Our name for each key of an event, if any differs. No key is read twice."""
    taken = {renames[name] for name in fields if name in renames}
    if not taken:
        return None
    return {
        renames.get(name, name): name for name in fields if name in renames or name not in taken
    }
