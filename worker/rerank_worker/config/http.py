"""Where the worker listens."""

from pydantic import Field

from rerank_worker.config.section import Section


class Http(Section):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65_535)
