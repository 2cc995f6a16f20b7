"""`rerank-worker catalog`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rerank_worker.cli.options import BootstrapServersOption, ConfigOption, settings_from
from rerank_worker.config.catalog import SNAPSHOT_SUFFIX
from rerank_worker.errors import ConfigError, path_of

catalog = typer.Typer(help="Manage the item catalog.", no_args_is_help=True)

_MOST_NAMES = 30
Items = Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines, CSV, Parquet or Avro.")]


@catalog.command()
def build(
    path: Items,
    out: Annotated[Path, typer.Option(help=f"The snapshot, as NAME{SNAPSHOT_SUFFIX}.")],
    config: ConfigOption = None,
) -> None:
    """Write a snapshot of a file's items, which workers open at once and share in memory."""
    settings = settings_from(config, None)
    if out.suffix != SNAPSHOT_SUFFIX:
        raise ConfigError(f"--out must end in {SNAPSHOT_SUFFIX}")
    if not out.parent.is_dir():  # known now, and not after minutes of reading
        raise ConfigError(f"cannot write {out}: there is no folder {out.parent}")
    if path.suffix == SNAPSHOT_SUFFIX:
        raise ConfigError(f"{path} is a snapshot; build from the file of items")

    from rerank_worker.catalog.loading import build_snapshot
    from rerank_worker.cli.preparing import show_logs
    from rerank_worker.progress import PLAIN_LOG

    show_logs()
    built, origin = build_snapshot(path, out, settings, PLAIN_LOG)
    print(f"wrote {built.size} items to {out}")
    if unread := origin.unread():
        names = ", ".join(path_of([name]) for name in unread[:_MOST_NAMES])
        more = ", ..." * (len(unread) > _MOST_NAMES)
        print(f"left out, as no profile or [catalog] fields names them: {names}{more}")


@catalog.command()
def publish(
    path: Items,
    config: ConfigOption = None,
    bootstrap_servers: BootstrapServersOption = None,
    topic: Annotated[str | None, typer.Option(help="In place of catalog.topic.")] = None,
) -> None:
    """Put a file's items on the catalog's topic. Nothing is sent unless every row is good."""
    settings = settings_from(config, bootstrap_servers)
    if not (topic := topic or settings.catalog.topic):
        raise ConfigError("name the topic with catalog.topic or --topic")
    if (encoding := settings.catalog.value_encoding.format) != "json":
        raise ConfigError(f"catalog publish writes JSON, but catalog.format is {encoding}")

    from rerank_worker.catalog import Catalog
    from rerank_worker.catalog.records import records_of
    from rerank_worker.cli.preparing import show_logs
    from rerank_worker.formats.tables import naming_rows, read_table
    from rerank_worker.formats.tables.layout import Layout
    from rerank_worker.kafka.client.loop import run_clients
    from rerank_worker.kafka.tools.catalog_topic import publish_items
    from rerank_worker.kafka.tools.publish import Item
    from rerank_worker.progress import PLAIN_LOG, Progress

    show_logs()
    layout = Layout(settings)

    def items(job: str) -> Iterator[Item]:
        progress, rows, dimensions = Progress(PLAIN_LOG, job), 0, 0
        for batch in read_table(path, layout, every_column=True):
            trial = Catalog(settings)  # a new one, to keep memory flat
            trial.expect(dimensions)
            with naming_rows(path, batch):
                for row, (key, value) in enumerate(records_of(batch.table, layout, trial)):
                    yield Item(key, value, batch.place(row))
            rows, dimensions = rows + len(batch.numbers), trial.dimensions
            progress.report(rows=rows)
        layout.check_envelope()

    count = run_clients(publish_items(settings.kafka, topic, items("checking"), items("sending")))
    print(f"published {count} items to {topic}")
