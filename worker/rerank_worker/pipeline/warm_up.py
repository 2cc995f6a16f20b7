"""Runs a small event through every kernel in use, so that no real event waits for the compiler."""

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.catalog.snapshot.arrays import pack, unpack
from rerank_worker.config import Settings
from rerank_worker.config.catalog import Catalog as CatalogSource
from rerank_worker.config.profile import Profile
from rerank_worker.formats.sent import SentEvent
from rerank_worker.pipeline.explanations import passed_over
from rerank_worker.pipeline.profile import CompiledProfile, Profiles
from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.candidates import min_max
from rerank_worker.ranking.similarity import featured
from rerank_worker.ranking.stages import SCORE_ORDER

_EVENT = {
    "request_id": 0,
    "k": 2,
    "rules": [{"type": "boost", "factor": 1, "where": {"categories": ["a", 1]}}],
    "candidates": {
        "id": [1, 2, 3],
        "score": [2, 3, 1],  # out of order, to be sorted
        "categories": ["a", "b", "A"],  # one is to be folded
        "embedding": [[1, 0], [0, 1], None],  # one is left to the catalog
    },
}


def warm_up(profiles: Profiles, source: CatalogSource) -> None:
    """Rules are data to the kernels, so only each profile's strategies make a difference."""
    settings, event = Settings(), CandidateList.model_validate(_EVENT)
    sent = SentEvent(_EVENT, {})
    catalog = _catalog_like(source, event, settings) if source.is_set else None
    for profile in profiles.values():
        for stage in profile.config.pipeline():
            alone = Profile.model_validate(stage.model_dump(exclude={"keep", "field"}))
            request = Request(event, sent, CompiledProfile("", alone, {}), catalog, settings)
            passed_over(request, request.run().selection)
        if profile.config.min_relevance:
            SCORE_ORDER.select(request.ranking_input)
    # Only some scores and rules lead to these.
    min_max(request.by_score.relevance, request.by_score.order)
    featured(request.ranking_input.features, request.by_score.order)


def _catalog_like(source: CatalogSource, event: CandidateList, settings: Settings) -> Catalog:
    catalog = Catalog(settings)
    # A compaction has kernels of its own for weights and for JSON.
    catalog.put({"id": [4], "categories": [{"a": 0.5}], "text": ["a"]})
    catalog.put(event.candidates)
    catalog.delete([3])
    catalog.compact()
    if source.is_snapshot:  # numba compiles a kernel again for arrays that are read-only
        with catalog.contents() as contents:
            index, arrays = pack(contents)
        for array in arrays.values():
            array.flags.writeable = False
        catalog.adopt(unpack(index, arrays, {}))
    return catalog
