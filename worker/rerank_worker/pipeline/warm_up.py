"""Runs a small event through every kernel in use, so that no real event waits for the compiler."""

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.config import Settings
from rerank_worker.pipeline.profile import Profiles
from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.candidates import min_max
from rerank_worker.ranking.stages import SCORE_ORDER


def warm_up(profiles: Profiles, with_catalog: bool) -> None:
    settings, values = Settings(), ["a", "b", "a"]
    for profile in profiles.values():
        candidates = {
            "id": [1, 2, 3],
            "score": [2, 3, 1],  # out of order, to be sorted
            "categories": values,
            "attributes": dict.fromkeys(profile.fields, values),
            "embedding": [[1, 0], [0, 1], None],  # one is left to the catalog
        }
        fields = {"request_id": 0, "k": 2, "query_embedding": [1, 0], "candidates": candidates}
        event = CandidateList.model_validate(fields)
        catalog = Catalog(Settings(profiles={"default": profile.config})) if with_catalog else None
        if catalog:
            catalog.put(event.candidates)
            catalog.delete([3])
            catalog.compact()
        request = Request(event, profile, catalog, settings)
        request.run()
        if profile.config.min_relevance:
            SCORE_ORDER.select(request.ranking_input)
        min_max(request.by_score.relevance, request.by_score.order)  # only some scores lead here
