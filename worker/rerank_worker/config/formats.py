"""How events are written on the input topics."""

from pydantic import PositiveInt, field_validator

from rerank_schemas import CandidateList
from rerank_schemas.candidates import CANDIDATE_FIELDS
from rerank_worker.config.section import Section


class Input(Section):
    fields: dict[str, str] = {}
    max_age_ms: PositiveInt | None = None

    @field_validator("fields")
    @classmethod
    def _renames_fit(cls, fields: dict[str, str]) -> dict[str, str]:
        for name in fields.keys() - {*CandidateList.model_fields, *CANDIDATE_FIELDS}:
            raise ValueError(f"{name} is not a field of an event or a candidate")
        for level in (CandidateList.model_fields, CANDIDATE_FIELDS):
            sent = [fields[name] for name in level if name in fields]
            if repeated := next((key for key in sent if sent.count(key) > 1), None):
                raise ValueError(f"two fields are read from {repeated}")
        return fields
