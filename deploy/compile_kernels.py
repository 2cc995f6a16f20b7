"""Compiles every kernel that any settings can reach, so that the image never has to."""

import os
from concurrent.futures import ProcessPoolExecutor

from rerank_worker.config import Settings
from rerank_worker.formats import splitter, walkers
from rerank_worker.formats.typed import kernels
from rerank_worker.ranking.strategies import STRATEGIES
from rerank_worker.service.handler import Handler

WHERE = {"brand": "a"}
EVERY_FEATURE = {
    "similarity": {"categories": 1, "embedding": 1, "text": 1, "brand": 1},
    "min_relevance": 0.99,
    "normalize": "rank",
    "distinct_n": 2,
    "rules": [
        {"type": "cap", "field": "brand", "max": 1},
        {"type": "pin", "position": 1, "where": WHERE},
        {"type": "quota", "min": 1, "where": WHERE},
        {"type": "boost", "factor": 2, "where": WHERE},
        {"type": "exclude", "where": {"brand": "c"}},
    ],
}
PROFILES = {"every_feature": EVERY_FEATURE} | {
    name: {"strategy": name, **strategy.options.required_examples()}
    for name, strategy in STRATEGIES.items()
}
# Each process compiles again the parts that all strategies share, so more would gain little.
MAX_PROCESSES = 4


def compile_profile(name: str) -> None:
    profiles = {name: PROFILES[name]}
    for catalog in {}, {"topic": "never-read"}, {"path": "never-read.catalog"}:
        Handler(Settings.model_validate({"profiles": profiles, "catalog": catalog})).warm_up()


if __name__ == "__main__":
    with ProcessPoolExecutor(min(os.process_cpu_count() or 1, MAX_PROCESSES)) as pool:
        jobs = [pool.submit(walkers.warm_up_avro), pool.submit(walkers.warm_up_protobuf)]
        jobs += [pool.submit(kernels.warm_up), pool.submit(splitter.warm_up)]
        jobs += [pool.submit(compile_profile, name) for name in PROFILES]
        for job in jobs:
            job.result()
