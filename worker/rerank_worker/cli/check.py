"""`rerank-worker check`"""

from rerank_worker.cli.options import BootstrapServersOption, ConfigOption, settings_from
from rerank_worker.errors import RerankError


def check(config: ConfigOption = None, bootstrap_servers: BootstrapServersOption = None) -> None:
    """Check the settings, catalog, connection and topics."""
    settings = settings_from(config, bootstrap_servers)

    from rerank_worker.cli.preparing import ready_handler
    from rerank_worker.kafka.client.loop import run_clients
    from rerank_worker.kafka.client.topics import dead_letter_shortfall, inspect_topics

    print(f"ok  configuration, with profiles: {', '.join(settings.profiles)}", flush=True)
    if catalog := ready_handler(settings).catalog:
        print(f"ok  catalog of {catalog.size} items", flush=True)
    found = run_clients(inspect_topics(settings.kafka, settings.topics))
    print(f"ok  connection to {settings.kafka.bootstrap_servers}")
    for topic in found.values():
        limit = f"up to {topic.max_bytes} bytes" if topic.max_bytes else "size limit not shown"
        print(f"ok  topic {topic.name}: {topic.partitions} partitions, {limit}", flush=True)
    if shortfall := dead_letter_shortfall(found, settings.topics):
        raise RerankError(shortfall)
