"""Compiles every kernel that any settings can reach, so that the image never has to."""

from rerank_worker.config import Settings
from rerank_worker.formats import walkers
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

if __name__ == "__main__":
    walkers.warm_up_avro()
    walkers.warm_up_protobuf()
    for catalog in {}, {"topic": "never-read"}, {"path": "never-read.catalog"}:
        Handler(Settings.model_validate({"profiles": PROFILES, "catalog": catalog})).warm_up()
