"""`rerank-worker redrive`"""

import sys
from typing import Annotated

import typer

from rerank_worker.cli.options import BootstrapServersOption, ConfigOption, settings_from


def redrive(
    config: ConfigOption = None,
    bootstrap_servers: BootstrapServersOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the letters, and send nothing.")
    ] = False,
) -> None:
    """Put dead letters back on their source topic, once each."""
    settings = settings_from(config, bootstrap_servers)

    from rerank_worker.kafka.client.loop import run_clients
    from rerank_worker.kafka.tools.redrive import Redrive

    def report(problem: str) -> None:
        print(f"not sent: {settings.topics.dead_letters} {problem}", file=sys.stderr)

    job = Redrive(settings.kafka, settings.topics, report, dry_run, settings.limits.max_event_bytes)
    run_clients(job.run())
    print(f"{'would send' if dry_run else 'sent'} {job.sent} back, leaving {job.left}")
    raise typer.Exit(1 if job.left else 0)
