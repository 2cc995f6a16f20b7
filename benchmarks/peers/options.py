"""What a peer is told on its command line, and the client settings that the peers share."""

import sys
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

# Large batches, and no long poll of idle partitions that would hold up a busy one.
AIOKAFKA_CONSUMER: dict[str, Any] = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 50}
AIOKAFKA_PRODUCER: dict[str, Any] = {"enable_idempotence": True, "max_batch_size": 512 * 1024}


class Rules(BaseModel):
    min_rating: float
    max_per_seller: int


class Task(BaseModel):
    """How to read and rank a workload's events."""

    format: str
    strategy: str
    diversity: float
    catalog: Path | None
    descriptor_set: Path | None
    rules: Rules | None


class Options(BaseModel):
    bootstrap_servers: str
    group: str
    input: str
    output: str
    task: Task

    @classmethod
    def from_argv(cls) -> Self:
        return cls.model_validate_json(sys.argv[1])
