"""`rerank-worker run`"""

import sys
from typing import Annotated, Literal

import typer

from rerank_worker.cli.options import BootstrapServersOption, ConfigOption, settings_from


def run(
    config: ConfigOption = None,
    bootstrap_servers: BootstrapServersOption = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(case_sensitive=False, help="The least that is logged."),
    ] = "info",
    log_format: Annotated[
        Literal["auto", "json", "text"],
        typer.Option(case_sensitive=False, help="auto is text on a terminal, and JSON elsewhere."),
    ] = "auto",
) -> None:
    """Run the worker. SIGTERM or Ctrl-C drains, commits and exits."""
    from rerank_worker.service.signals import exit_on_stop_signals

    exit_on_stop_signals()  # before the slow imports
    settings = settings_from(config, bootstrap_servers)

    from rerank_worker.kafka.worker.supervisor import run_worker
    from rerank_worker.observability.logs import configure_logs

    as_json = not sys.stderr.isatty() if log_format == "auto" else log_format == "json"
    configure_logs(log_level, as_json)
    run_worker(settings)
