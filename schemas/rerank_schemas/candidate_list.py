"""The worker's input."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictStr

from rerank_schemas.candidates import Candidates, History
from rerank_schemas.rules import RequestRules
from rerank_schemas.values import AnySpelling, ByName, Each, Embedding, Finite, Name


class CandidateList(BaseModel):
    """A request to rerank. `null` means absent, and unknown fields are ignored."""

    schema_version: Literal[1] | None = None
    request_id: Name
    user_id: Name | None = None
    profile: StrictStr | None = None
    k: Annotated[int, Field(ge=0), AnySpelling] | None = None
    diversity: Annotated[float, Field(ge=0, le=1), AnySpelling] | None = None
    candidates: Candidates
    history: History | None = None
    query_embedding: Embedding | None = None
    similarity: Each[Each[Finite]] | None = None
    target: ByName[Annotated[Finite, Field(ge=0)]] | None = None
    labels: ByName[Finite] | None = None
    rules: RequestRules | None = None
    explain: bool | None = None
    context: Any = None
