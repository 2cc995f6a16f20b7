"""The demo from start to finish."""

from rich.console import Console

from rerank_worker.demo.display import WIDTH, comparison
from rerank_worker.demo.round_trip import TOPICS, rerank_through_kafka
from rerank_worker.demo.samples import CANDIDATES, showcase
from rerank_worker.testing.embedded import embedded_broker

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
            f"  {TOPICS.inputs[0]} → rerank-worker run → {TOPICS.output}, {TOPICS.metrics}\n"
        )
        with console.status("Starting the worker"):
            answers = rerank_through_kafka(
                broker.bootstrap_servers, events, lambda: console.print(SLOW_START, end="\n\n")
            )
    for heading, answer in zip(HEADINGS.values(), answers, strict=True):
        console.print(comparison(heading, answer.event, answer.result, answer.metric))
    console.print(NEXT_STEPS)
