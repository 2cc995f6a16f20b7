"""`rerank-worker topics`"""

import re
from typing import Annotated

import typer

from rerank_worker.cli.options import BootstrapServersOption, ConfigOption, settings_from

_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}

topics = typer.Typer(help="Manage the worker's topics.", no_args_is_help=True)


def _milliseconds(duration: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,10}) ?(ms|s|m|h|d)", duration.lower())):
        raise typer.BadParameter("expected a number and a unit, such as 30m, 12h or 7d")
    return int(match[1]) * _UNIT_MS[match[2]]


@topics.command()
def create(
    config: ConfigOption = None,
    bootstrap_servers: BootstrapServersOption = None,
    partitions: Annotated[
        int, typer.Option(min=1, max=10_000, help="As many workers as this can share the input.")
    ] = 6,
    replication: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, help="Copies of each partition. The broker's default if unset."
        ),
    ] = None,
    retention: Annotated[
        int | None,
        typer.Option(
            parser=_milliseconds,
            metavar="DURATION",
            help="How long records stay, such as 12h or 7d. The broker's default if unset.",
        ),
    ] = None,
) -> None:
    """Create the missing topics. Those that exist are left as they are."""
    settings = settings_from(config, bootstrap_servers)

    from rerank_worker.kafka.client.loop import run_clients
    from rerank_worker.kafka.client.topics import create_topics
    from rerank_worker.kafka.tools.catalog_topic import create_catalog_topic

    created = run_clients(
        create_topics(settings.kafka, settings.topics, partitions, replication, retention)
    )
    for name in settings.topics.names:
        print(f"{'created' if name in created else 'exists '}  {name}")
    if name := settings.catalog.topic or "":
        made = run_clients(create_catalog_topic(settings.kafka, name, replication))
        print(f"{'created' if made else 'exists '}  {name}")
