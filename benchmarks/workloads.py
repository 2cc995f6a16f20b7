"""The workloads: what is sent, how it is ranked, and how far ahead of the peers we must be."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from benchmarks import formats, shapes
from benchmarks.formats import Event, Format
from benchmarks.peers.options import Rules, Task

Source = Callable[[], Iterable[Event]]

DIVERSITY = 0.4  # the worker's default, given to the peers too
# Events repeat after this many bytes or this many events, each time under a new request_id.
POOL_BYTES = 32 * 2**20
POOL_EVENTS = 2000


class Target(NamedTuple):
    """The worker's rate, as a multiple of a peer's."""

    must: float | None = None
    aim: float | None = None


NO_TARGET = Target()


class Sending(NamedTuple):
    """How the harness produces its records."""

    headers: tuple[tuple[str, bytes], ...] = ()
    compression: str = "none"


PLAIN_RECORDS = Sending()


@dataclass(frozen=True)
class Workload:
    name: str
    shape: str
    source: Source
    against_python: Target = NO_TARGET
    against_streams: Target = NO_TARGET
    format: Format = formats.JSON_ROWS
    rules: Rules | None = None
    strategy: str = "mmr"
    partitions: int = 6
    uses_catalog: bool = False
    arrivals_per_second: float | None = None  # None: a backlog is waiting
    # For a feature, which only the worker has:
    settings: str | None = None  # TOML, in place of `strategy` and `rules`
    sending: Sending = PLAIN_RECORDS
    environment: tuple[tuple[str, str], ...] = ()

    @cached_property
    def pool(self) -> list[bytes]:
        """The distinct events, as standard JSON objects that lack only a request_id."""
        pool: list[bytes] = []
        size = 0
        for event in islice(self.source(), POOL_EVENTS):
            pool.append(orjson.dumps(event))
            size += len(pool[-1])
            if size >= POOL_BYTES:
                break
        return pool

    @cached_property
    def encoded(self) -> list[bytes]:
        return [self.format.encode(orjson.loads(event)) for event in self.pool]

    def event(self, number: int) -> bytes:
        return self.format.request_id(b"%d" % number) + self.encoded[number % len(self.encoded)]

    def events(self, total: int) -> list[bytes]:
        return [self.event(number) for number in range(total)]

    @property
    def catalog(self) -> Path | None:
        return shapes.catalog_file() if self.uses_catalog else None

    def config(self) -> str:
        """The worker's settings for this workload, as TOML. All others keep their defaults."""
        if self.settings:
            return self.settings
        lines = ["[profiles.default]", f'strategy = "{self.strategy}"']
        if self.rules:
            lines += [
                "[[profiles.default.rules]]",
                'type = "exclude"',
                f"where.rating.lt = {self.rules.min_rating}",
                "[[profiles.default.rules]]",
                'type = "cap"',
                'field = "seller"',
                f"max = {self.rules.max_per_seller}",
            ]
        if self.uses_catalog:
            lines += ["[catalog]", f'path = "{self.catalog}"']
        return "\n".join([*lines, self.format.settings])

    def task(self) -> Task:
        """The same settings, for a peer."""
        is_protobuf = self.format in (formats.PROTOBUF_ROWS, formats.PROTOBUF_COLUMNS)
        return Task(
            format=self.format.name,
            strategy=self.strategy,
            diversity=DIVERSITY,
            catalog=self.catalog,
            descriptor_set=formats.descriptor_set() if is_protobuf else None,
            rules=self.rules,
        )


def generated(candidates: Callable[[np.random.Generator], Any], k: int, seed: int = 1) -> Source:
    def events() -> Iterator[Event]:
        rng = np.random.default_rng(seed)
        for user in count():
            yield {"user_id": f"user-{user}", "k": k, "candidates": candidates(rng)}

    return events


def movielens(path: Path) -> Workload:
    """Real lists from a JSON Lines file, which may be gzipped. Its licence keeps it out of here."""

    def events() -> Iterator[Event]:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
            for event in map(orjson.loads, lines):
                del event["request_id"]
                yield event

    shape = "200 films with their genres, k 20"
    return replace(TARGETED["feed"], name="movielens", shape=shape, source=events)


def _with_exclusions() -> Iterator[Event]:
    rng = np.random.default_rng(2)
    for event in generated(shapes.with_attributes, k=20)():
        where = {"id": shapes.excluded_ids(rng, event["candidates"])}
        yield event | {"rules": [{"type": "exclude", "where": where}]}


def _by_name(*workloads: Workload) -> dict[str, Workload]:
    return {workload.name: workload for workload in workloads}


_FEED = generated(shapes.feed, k=20)
_VECTORS = generated(shapes.vectors_base64, k=20)

MEAN_AGAINST_STREAMS = Target(aim=2)

TARGETED = _by_name(
    Workload(
        "feed",
        "200 objects, 1–3 of 40 categories, k 20",
        _FEED,
        against_python=Target(3.5, 5),
        against_streams=Target(0.7, 1),
    ),
    Workload(
        "columns",
        "`feed` as columns",
        generated(shapes.feed_columns, k=20),
        against_python=Target(4, 6),
        against_streams=Target(0.7, 1),
        format=formats.JSON_COLUMNS,
    ),
    Workload(
        "avro",
        "`feed` as Avro",
        _FEED,
        against_python=Target(3.5, 6),
        against_streams=Target(aim=1),
        format=formats.AVRO_ROWS,
    ),
    Workload(
        "protobuf",
        "`feed` as Protobuf",
        _FEED,
        against_python=Target(3.5, 6),
        against_streams=Target(aim=1),
        format=formats.PROTOBUF_ROWS,
    ),
    Workload(
        "rules",
        "`feed` with nested paths, a comparison, a cap and 100 excluded ids",
        _with_exclusions,
        against_python=Target(3, 5),
        format=formats.JSON_NESTED,
        rules=Rules(min_rating=2, max_per_seller=2),
    ),
    Workload(
        "small",
        "30 objects, 1–3 of 40 categories, k 10",
        generated(partial(shapes.feed, count=30), k=10),
        against_python=Target(3, 4),
        against_streams=Target(0.4, 1),
    ),
    Workload(
        "catalog",
        "Columns of 200 ids and scores, from 1 million items × 64, k 20",
        generated(shapes.ids_and_scores, k=20),
        against_python=Target(4, 6),
        against_streams=Target(1.5, 3),
        format=formats.JSON_COLUMNS,
        uses_catalog=True,
    ),
    Workload(
        "vectors-json",
        "100 objects with 64 JSON numbers each, `dpp`, k 20",
        generated(shapes.vectors_json, k=20),
        against_python=Target(2, 3),
        against_streams=Target(1, 2),
        strategy="dpp",
    ),
    Workload(
        "vectors-b64",
        "Columns, 100 × 384 in base64, `dpp`, k 20",
        _VECTORS,
        against_python=Target(2.5, 5),
        against_streams=Target(1.5, 3),
        format=formats.JSON_COLUMNS,
        strategy="dpp",
    ),
    Workload(
        "vectors-protobuf",
        "`vectors-b64` as Protobuf, with the matrix as bytes",
        _VECTORS,
        against_python=Target(2.5, 5),
        against_streams=Target(1.5, 3),
        format=formats.PROTOBUF_COLUMNS,
        strategy="dpp",
    ),
    Workload(
        "wide",
        "2,000 objects, 1–8 of 50,000 Zipf tags, k 100",
        generated(shapes.wide, k=100),
        against_python=Target(must=20),
        against_streams=Target(1, 3),
    ),
    Workload(
        "one-at-a-time",
        "`feed` at 100 events a second",
        _FEED,
        against_python=Target(1.2, 2),
        against_streams=Target(aim=1),
        arrivals_per_second=100,
    ),
    Workload(
        "large",
        "5,000 objects, k 50",
        generated(partial(shapes.feed, count=5000), k=50),
        against_python=Target(must=4),
        against_streams=Target(1.2, 2),
    ),
)

# Shapes without a target, which show whether the lead holds away from what was profiled.
UNTUNED = _by_name(
    Workload("tiny", "8 objects, k 5", generated(partial(shapes.feed, count=8), k=5)),
    Workload("long-ids", "`feed` with ids of 65 characters", generated(shapes.long_ids, k=20)),
    Workload(
        "non-ascii",
        "`feed` with Chinese ids and Cyrillic categories",
        generated(shapes.non_ascii, k=20),
    ),
    Workload(
        "tied-unsorted",
        "`feed` with skewed, tied scores in no order",
        generated(shapes.tied_and_unsorted, k=20),
    ),
    Workload(
        "payloads", "`feed` with a nested payload per item", generated(shapes.with_payloads, k=20)
    ),
    Workload("many-partitions", "`feed` on 64 partitions", _FEED, partitions=64),
)


def all_workloads(movielens_path: Path | None) -> dict[str, Workload]:
    real = _by_name(movielens(movielens_path)) if movielens_path else {}
    return TARGETED | real | UNTUNED
