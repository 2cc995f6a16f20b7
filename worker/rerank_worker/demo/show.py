"""The demo from start to finish."""

from pathlib import Path
from typing import Any

from rich.console import Console

from rerank_worker.config.kafka import Topics
from rerank_worker.demo.display import WIDTH, comparison
from rerank_worker.demo.samples import CANDIDATES, Event, showcase
from rerank_worker.errors import RerankError
from rerank_worker.ranking.native.cache import first_use
from rerank_worker.testing import Broker, Pipeline, embedded_broker

TOPICS = Topics()
# Each feed has a profile of the same name in rerank.toml.
HEADINGS = {
    "shop": "Shop: MMR, and at most two items of a brand",
    "video": "Video: a determinantal point process",
    "news": "News: max-sum distance, and local news pinned third",
}
SLOW_START = "The first run compiles the ranking kernels. This can take a minute, once."
NEXT_STEPS = """\
Next, without a broker:
  rerank-worker demo --samples 300 > lists.jsonl
  rerank-worker file lists.jsonl
Or on your own Kafka:
  rerank-worker topics create -b HOST:PORT && rerank-worker run -b HOST:PORT"""


def show_demo() -> None:
    console = Console(width=WIDTH, markup=False, highlight=False)
    events = [showcase(feed) | {"profile": feed} for feed in HEADINGS]
    with embedded_broker() as broker:
        console.print(
            f"Sending {len(events)} lists of {CANDIDATES} candidates through an embedded broker:\n"
            f"  {TOPICS.input} → rerank-worker run → {TOPICS.output}, {TOPICS.metrics}\n"
        )
        if first_use():
            console.print(SLOW_START, end="\n\n")
        with console.status("Starting the worker"):
            results, metrics = _serve(broker, events)
    for event, (feed, heading) in zip(events, HEADINGS.items(), strict=True):
        console.print(comparison(heading, event, results[feed], metrics[feed]))
    console.print(NEXT_STEPS)


def _serve(broker: Broker, events: list[Event]) -> list[dict[str, Any]]:
    """The lists, then the metric events, that a real worker publishes, each by its request_id."""
    pipeline = Pipeline(broker, Path(__file__).with_name("rerank.toml").read_text("utf-8"))
    for role in "input", "output", "metrics":
        pipeline.settings[f"topics.{role}"] = vars(pipeline)[role] = getattr(TOPICS, role)
    try:
        with pipeline:
            pipeline.send(*events)
            pipeline.start_worker()
            topics = [pipeline.read(name, len(events)) for name in (TOPICS.output, TOPICS.metrics)]
    except (RuntimeError, TimeoutError) as error:
        raise RerankError(f"the demo's worker gave no answer: {error}") from None
    return [{record.json["request_id"]: record.json for record in records} for records in topics]
