"""Avro container files, as Spark, BigQuery and Kafka Connect's sinks write them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastavro
import orjson

from rerank_worker.config.limits import Limits
from rerank_worker.errors import ConfigError
from rerank_worker.formats.avro.schema import Schema


def read_container(path: Path, limits: Limits) -> Iterator[Any]:
    """A record does not say how long it is, so the first one that is damaged ends the file."""
    count = 0
    try:
        with path.open("rb") as file:
            blocks = fastavro.block_reader(file)
            schema = Schema(orjson.loads(blocks.metadata["avro.schema"]), limits)
            block: Any
            for block in blocks:
                data, at = block.bytes_.getvalue(), 0
                if block.num_records > max(len(data), 1):
                    raise ValueError("a block claims more records than it has bytes")
                for _ in range(block.num_records):
                    document, at = schema.read(data, at)
                    yield document
                    count += 1
    except Exception as error:  # each codec has errors of its own
        if isinstance(error, OSError) and error.strerror:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
        reason = ascii(str(error)[:200] or "it is cut short or damaged")[1:-1]
        raise ConfigError(f"cannot read {path} as Avro after {count:,} records: {reason}") from None
