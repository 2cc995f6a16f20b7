"""`rerank-worker file`"""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from rerank_worker.cli.options import ConfigOption, settings_from
from rerank_worker.errors import ConfigError


def file(
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", help="JSON Lines, one object or an array; .gz or - too."),
    ],
    config: ConfigOption = None,
    metrics: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the metric events to this file.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show each pick's relevance, gain and deciding rules.")
    ] = False,
) -> None:
    """Rerank the events in a file, without Kafka.

    Lists go to stdout, a line each. Rejections go to stderr, and make the exit status 1.
    """
    import traceback

    from rerank_worker.cli.preparing import ready_handler
    from rerank_worker.formats.files import read_events

    handler = ready_handler(settings_from(config), explain)
    results, rejections = sys.stdout.buffer, 0
    with _open_metrics(metrics, path) as metric_file:
        # Whoever is piping may be waiting for each list before sending the next event.
        piped = str(path) == "-"
        for line, event in read_events(path):
            outcome = handler.handle(event)
            if outcome.result is None:
                rejections += 1
                error = outcome.metric["error"]
                print(f"line {line}: {error['code']}: {error['message']}", file=sys.stderr)
                if outcome.cause:
                    traceback.print_tb(outcome.cause.__traceback__)
            else:
                results.write(outcome.result + b"\n")
            if piped:
                results.flush()
            if metric_file:
                metric_file.write(handler.output.metric_event(outcome.metric) + b"\n")
    results.flush()
    raise typer.Exit(1 if rejections else 0)


def _open_metrics(
    path: Path | None, source: Path
) -> contextlib.AbstractContextManager[BinaryIO | None]:
    if path is None:
        return contextlib.nullcontext()
    if path.exists() and source.exists() and path.samefile(source):
        raise ConfigError(f"--metrics would overwrite the events in {path}")
    try:
        return path.open("wb")
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
