"""`rerank-worker file`"""

import sys
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from rerank_worker.cli.options import ConfigOption, settings_from
from rerank_worker.errors import ConfigError


def file(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="Events as JSON (.gz or - too) or Avro; or a CSV or Parquet table of candidates.",
        ),
    ],
    config: ConfigOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="OUT",
            help="Write a row for each pick to a .parquet or .csv file, or lists to a .jsonl file.",
        ),
    ] = None,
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
    from rerank_worker.formats import json
    from rerank_worker.formats.inputs import read_input
    from rerank_worker.formats.outputs import open_lines, open_lists
    from rerank_worker.formats.tables import format_by_name

    settings, out = settings_from(config), None if str(out) == "-" else out
    inputs = {"the events": path, "the settings": config, "the catalog": settings.catalog.path}
    _refuse_overwriting("--out", out, inputs)
    _refuse_overwriting("--metrics", metrics, inputs | {"the lists": out})
    if {"csv", "parquet"} & {format_by_name(each) for each in (path, out) if each}:
        # A table has no event to hand back, and no room for one.
        as_lists = settings.output.model_copy(update={"shape": "list"})
        settings = settings.model_copy(update={"output": as_lists})
    handler, rejections = ready_handler(settings, explain), 0
    events = read_input(path, settings)
    first = list(islice(events, 1))  # input that cannot be used leaves earlier output as it was
    # Whoever is piping may be waiting for each list before sending the next event.
    piped = str(path) == "-"
    with open_lists(out) as lists, open_lines(metrics) if metrics else nullcontext() as figures:
        for place, event in chain(first, events):
            outcome = handler.handle_event(event)
            if outcome.result is None:
                rejections += 1
                error = outcome.metric["error"]
                print(f"{place}: {error['code']}: {error['message']}", file=sys.stderr)
                if outcome.cause:
                    traceback.print_tb(outcome.cause.__traceback__)
            else:
                lists.write(outcome.result, piped)
            if figures:
                figures.write(json.encode(outcome.metric))
    raise typer.Exit(1 if rejections else 0)


def _refuse_overwriting(flag: str, output: Path | None, others: dict[str, Path | None]) -> None:
    if not output or output.is_char_device():
        return
    for what, other in others.items():
        if other and (
            output.resolve().is_relative_to(other.resolve())
            or (output.exists() and other.exists() and output.samefile(other))
        ):
            raise ConfigError(f"{flag} would overwrite {what} in {other}")
