"""Where the catalog comes from."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from rerank_worker.config.kafka import TopicName
from rerank_worker.config.section import Section


class Catalog(Section):
    path: Path | None = None
    topic: TopicName | None = None
    unknown_items: Literal["keep", "drop"] = "keep"

    @property
    def is_set(self) -> bool:
        return bool(self.path or self.topic)

    @property
    def attributes(self) -> tuple[str, ...]:
        """Those to load although no profile names them."""
        return ()

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and self.topic:
            raise ValueError("set path or topic, not both")
        if self.unknown_items == "drop" and not self.is_set:
            raise ValueError("unknown_items needs a path or a topic")
        return self
