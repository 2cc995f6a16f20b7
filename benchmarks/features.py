"""A profile and an event for each feature, so that each can be timed on lists of any length."""

import base64
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson
from numpy.random import Generator, default_rng

from benchmarks import shapes

Row = dict[str, Any]
K = 20


class Feature(NamedTuple):
    settings: str = ""  # TOML, from within the default profile
    row: Callable[[Generator, Row], Row] = lambda rng, row: {}  # what each candidate gains
    event: Callable[[Generator, list[Row]], Row] = lambda rng, rows: {}  # and the event

    def events(self, candidates: int, count: int) -> list[bytes]:
        rng, events = default_rng(candidates), []
        for number in range(count):
            rows = [row | self.row(rng, row) for row in shapes.feed(rng, candidates)]
            event = {"request_id": number, "k": K, "candidates": rows} | self.event(rng, rows)
            events.append(orjson.dumps(event))
        return events


def _seller(rng: Generator, row: Row) -> Row:
    return {"attributes": {"seller": f"seller-{rng.integers(50)}"}}


def _weights(rng: Generator, row: Row) -> Row:
    return {"categories": {name: int(rng.integers(1, 100)) for name in row["categories"]}}


def _embedding(rng: Generator, row: Row) -> Row:
    return {"embedding": base64.b64encode(shapes.vectors(rng, 1, 64).data).decode()}


def _published(rng: Generator, row: Row) -> Row:
    return {"published": f"2026-{rng.integers(1, 13):02}-{rng.integers(1, 29):02}"}


FEATURES = {
    "Categories alone": Feature(),
    "Weighted categories": Feature(row=_weights),
    "Similarity by an attribute": Feature("similarity = {categories = 1, seller = 1}", _seller),
    "A base64 embedding in each object": Feature(row=_embedding),
    "Two objectives": Feature(
        "objectives = {score = 1, margin = 0.3}",
        lambda rng, row: {"objectives": {"margin": rng.random()}},
    ),
    "A history of 20": Feature(event=lambda rng, rows: {"history": shapes.ids(rng, 20)}),
    "A cap": Feature('rules = [{type = "cap", field = "seller", max = 1}]', _seller),
    "A boost by date": Feature(
        'rules = [{type = "boost", add = 0.1, where = {published = {gt = 2026-10-01}}}]', _published
    ),
    "`dedupe`": Feature('rules = [{type = "dedupe", similarity = 0.9}]'),
    "`min_relevance`": Feature("min_relevance = 0.98"),
    "`explain`": Feature(event=lambda rng, rows: {"explain": True}),
    "A shadow": Feature('shadow = "other"\n[profiles.other]\nstrategy = "msd"'),
    '`shape = "input"`': Feature('[output]\nshape = "input"'),
}
