"""Quix Streams, pydantic and pyversity."""

from quixstreams import Application

from benchmarks.peers.options import Options
from benchmarks.peers.reranking import Reranker

if __name__ == "__main__":
    options = Options.from_argv()
    app = Application(
        options.bootstrap_servers,
        consumer_group=options.group,
        auto_offset_reset="earliest",
        loglevel="WARNING",
        producer_extra_config={"socket.nagle.disable": True},
        consumer_extra_config={"socket.nagle.disable": True},
    )
    rerank = Reranker(options.task)
    lists = app.dataframe(app.topic(options.input, value_deserializer="bytes"))
    lists.apply(rerank).to_topic(app.topic(options.output, value_serializer="bytes"))
    app.run()
