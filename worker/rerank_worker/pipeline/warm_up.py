"""Runs a small event through every kernel in use, so that no real event waits for the compiler."""

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.config import Settings
from rerank_worker.pipeline.profile import Profiles
from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.candidates import min_max


def warm_up(profiles: Profiles, with_catalog: bool) -> None:
    settings, values = Settings(), ["a", "b", "a"]
    for plan in profiles.values():
        candidates = {
            "id": [1, 2, 3],
            "score": [2, 3, 1],  # out of order, to be sorted
            "categories": values,
            "attributes": dict.fromkeys(plan.fields, values),
            "embedding": [[1, 0], [0, 1], None],  # one is left to the catalog
        }
        fields = {"request_id": 0, "k": 2, "query_embedding": [1, 0], "candidates": candidates}
        event = CandidateList.model_validate(fields)
        catalog = Catalog(Settings(profiles={"default": plan.profile})) if with_catalog else None
        if catalog:
            catalog.put(event.candidates)
            catalog.delete([3])
            catalog.compact()
        job = Request(event, plan, catalog, settings)
        job.run()
        min_max(job.by_score.relevance, job.by_score.order)  # only some scores lead here
