"""`rerank-worker tail`"""

import json
from contextlib import suppress
from typing import Annotated

import typer

from rerank_worker.cli.options import BootstrapServersOption, ConfigOption, settings_from


def tail(
    topic: Annotated[
        str,
        typer.Argument(
            metavar="[TOPIC]", help="output, metrics, dead-letters, or any topic's name."
        ),
    ] = "output",
    config: ConfigOption = None,
    bootstrap_servers: BootstrapServersOption = None,
    from_beginning: Annotated[
        bool,
        typer.Option("--from-beginning", help="Show all that the topic holds."),
    ] = False,
    count: Annotated[
        int | None,
        typer.Option("--count", "-n", min=1, metavar="N", help="Exit after this many records."),
    ] = None,
) -> None:
    """Watch results, a line of JSON each.

    It starts with the last ten of each partition. Avro and Protobuf are translated.
    """
    settings = settings_from(config, bootstrap_servers)

    from rerank_worker.kafka.client.loop import run_clients
    from rerank_worker.kafka.tools.tail import show_records

    topics = settings.topics
    roles = {
        "output": topics.output,
        "metrics": topics.metrics,
        "dead-letters": topics.dead_letters,
    }
    name = roles.get(topic.replace("_", "-")) or topic
    with suppress(KeyboardInterrupt):
        run_clients(show_records(settings, name, None if from_beginning else 10, count, _print))


def _print(document: object) -> None:
    """As ASCII, so that nothing in a record can act on the terminal."""
    print(json.dumps(document, separators=(",", ":")), flush=True)
