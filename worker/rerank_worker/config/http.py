"""Where the worker listens, and who may call `serve`."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from rerank_worker.config.section import Section


class Http(Section):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65_535)
    token_file: Path | None = None
    allow_anonymous: bool = False

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.token_file and self.allow_anonymous:
            raise ValueError("set token_file or allow_anonymous, not both")
        return self
