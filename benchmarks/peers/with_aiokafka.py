"""Plain aiokafka, pydantic and pyversity."""

import uvloop

from benchmarks.peers.options import Options
from benchmarks.peers.relay import relay
from benchmarks.peers.reranking import Reranker

if __name__ == "__main__":
    options = Options.from_argv()
    uvloop.run(relay(options, Reranker(options.task)))
