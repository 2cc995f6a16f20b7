"""`rerank-worker file`: reranks the events in a file."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rerank_worker.cli.options import ConfigOption, settings_from
from rerank_worker.errors import ConfigError

if TYPE_CHECKING:
    from rerank_worker.config import Settings
    from rerank_worker.service.handler import Handler
    from rerank_worker.service.outcome import Outcome


def file(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="Events as JSON or Avro, or a CSV or Parquet table of candidates. The name gives "
            "the format, text may be compressed (`.gz`), and `-` reads JSON from stdin.",
        ),
    ],
    config: ConfigOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="Write to this file in place of stdout: lists to `.jsonl`, or a row for each pick "
            "to `.parquet`, `.csv` or `.tsv`. Add `.gz` to compress text.",
        ),
    ] = None,
    metrics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the metric events to this file.")
    ] = None,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain",
            help="Add each pick's relevance, gain and deciding rules, and why each other candidate "
            "was passed over. The lists then have the standard shape, whatever `output.shape` is. "
            "A table has room only for the picks' reasons.",
        ),
    ] = False,
) -> None:
    """Rerank the events in a file, without Kafka.

    It gives the lists that the worker would, on stdout, a line of JSON each. Each rejected event
    is named on stderr and makes the exit status 1, and the rest are served.
    """
    from rerank_worker.cli.preparing import ready_handler
    from rerank_worker.formats import json
    from rerank_worker.formats.inputs import read_input
    from rerank_worker.formats.outputs import open_lines, open_lists

    settings = settings_from(config)
    if str(out) == "-":
        out = None
    inputs = {"the events": path, "the settings": config, "the catalog": settings.catalog.path}
    _refuse_overwriting("--out", out, inputs)
    _refuse_overwriting("--metrics", metrics, inputs | {"the lists": out})
    # A table has no event to hand back, and the input's shape has no room for explanations.
    if _is_table(path) or _is_table(out) or explain:
        settings = _with_list_output(settings)
    handler = ready_handler(settings, explain)

    # This reads one event before any output is opened, so that input which is empty or cannot be
    # used leaves an earlier output file as it was.
    events = read_input(path, settings)
    # Whoever is piping may be waiting for each list before sending the next event.
    flush_each_list = str(path) == "-"
    rejections = 0
    with (
        open_lists(out) as list_writer,
        open_lines(metrics) if metrics else nullcontext() as metric_writer,
    ):
        for place, outcome in _outcomes(handler, events, one_at_a_time=flush_each_list):
            if outcome.result is None:
                rejections += 1
                _print_rejection(place, outcome)
            else:
                list_writer.write(outcome.result, flush_each_list)
            if metric_writer:
                metric_writer.write(json.encode(outcome.metric))
    raise typer.Exit(1 if rejections else 0)


def _outcomes(
    handler: Handler, events: Iterable[tuple[str, Any]], one_at_a_time: bool
) -> Iterator[tuple[str, Outcome]]:
    """Yields each event's place and outcome. If the file breaks off, those before come first."""
    from rerank_worker.service.batching import size_in_a_batch

    places: list[str] = []
    batch: list[Any] = []
    size = 0
    try:
        for place, event in events:
            places.append(place)
            batch.append(event)
            size += size_in_a_batch(event)
            if one_at_a_time or size >= handler.json.batch_bytes:
                yield from zip(places, handler.handle_events(batch), strict=True)
                places = []
                batch = []
                size = 0
    except ConfigError:
        yield from zip(places, handler.handle_events(batch), strict=True)
        raise
    yield from zip(places, handler.handle_events(batch), strict=True)


def _is_table(path: Path | None) -> bool:
    from rerank_worker.formats.tables import format_by_name

    return path is not None and format_by_name(path) in ("csv", "parquet")


def _with_list_output(settings: Settings) -> Settings:
    output = settings.output.model_copy(update={"shape": "list"})
    return settings.model_copy(update={"output": output})


def _print_rejection(place: str, outcome: Outcome) -> None:
    """Prints why an event was rejected, with the traceback if a bug was the cause."""
    error = outcome.metric["error"]
    print(f"{place}: {error['code']}: {error['message']}", file=sys.stderr)
    if outcome.cause:
        sys.stderr.write(outcome.cause.frames)


def _refuse_overwriting(flag: str, output: Path | None, others: dict[str, Path | None]) -> None:
    """Raises `ConfigError` if the output is one of the other files, or is inside such a folder.

    `others` gives each path under the words that describe it in the message.
    """
    # A device such as /dev/null has no contents to lose.
    if not output or output.is_char_device():
        return
    for description, other in others.items():
        if other and _would_overwrite(output, other):
            raise ConfigError(f"{flag} would overwrite {description} in {other}")


def _would_overwrite(output: Path, other: Path) -> bool:
    if output.resolve().is_relative_to(other.resolve()):
        return True
    # Two names can still be one file, as hard links are.
    return output.exists() and other.exists() and output.samefile(other)
