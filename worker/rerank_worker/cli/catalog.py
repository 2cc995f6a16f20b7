"""`rerank-worker catalog`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rerank_worker.cli.options import BootstrapServersOption, ConfigOption, settings_from
from rerank_worker.errors import ConfigError

catalog = typer.Typer(help="Manage the item catalog.", no_args_is_help=True)


@catalog.command()
def publish(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines, CSV, Parquet or Avro.")],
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
