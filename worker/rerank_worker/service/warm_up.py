"""Runs a small batch through every kernel in use, so that no real event waits for the compiler."""

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.catalog.snapshot.arrays import pack, unpack
from rerank_worker.config import Settings
from rerank_worker.config.budget import Budget
from rerank_worker.config.catalog import Catalog as CatalogSource
from rerank_worker.config.profile import Profile
from rerank_worker.pipeline import results
from rerank_worker.pipeline.profile import CompiledProfile, Profiles
from rerank_worker.pipeline.rank import rank
from rerank_worker.ranking.bitsets import spans_of_field
from rerank_worker.ranking.candidates import min_max
from rerank_worker.ranking.masks import count_blocked, count_ranked
from rerank_worker.ranking.similarity import featured
from rerank_worker.ranking.stages import SCORE_ORDER
from rerank_worker.service.engine import Engine

_EVENT = {
    "request_id": 0,
    "k": 2,
    "explain": True,
    "rules": [{"type": "boost", "factor": 1, "where": {"categories": ["a", 1]}}],
    "candidates": {
        "id": [1, 2, 3],
        "score": [2, 3, 1],  # out of order, to be sorted
        "categories": ["a", "b", "A"],  # one is to be folded
        "embedding": [[1, 0], [0, 1], None],  # one is left to the catalog
    },
}


def warm_up(settings: Settings) -> None:
    """Rules are data to the kernels, so only each profile's strategies make a difference."""
    engine = Engine(Settings())
    if settings.catalog.is_set:
        engine.catalog = _catalog_like(settings.catalog, engine.settings)
    for profile in Profiles(settings).values():
        for stage in profile.config.pipeline():
            alone = Profile.model_validate(stage.model_dump(exclude={"keep", "field"}))
            events = [engine.mapping.event(_EVENT)]
            prepared = engine.prepare(
                events, CompiledProfile("", alone, {}), Budget(engine.settings.limits)
            )
            ranking = rank(prepared)
            results.diversified_lists(prepared, ranking, [{}], [{}])
        if profile.config.min_relevance:
            SCORE_ORDER.select_all(prepared.batch)

    # Only some scores and rules lead to these.
    batch = prepared.batch
    layout = batch.layout
    order = batch.candidates.order
    mask = prepared.items.having_any("categories")
    prepared.items.counts(mask)
    count_ranked(layout, order, mask)
    count_blocked(layout, ranking.selections.blocked_by, 0)
    spans_of_field(layout, batch.features.sets.spans, 1, 0)
    min_max(layout, order, batch.candidates.relevance)
    featured(batch[0].features, order)


def _catalog_like(source: CatalogSource, settings: Settings) -> Catalog:
    catalog = Catalog(settings)
    # A compaction has kernels of its own for weights and for JSON.
    catalog.put({"id": [4], "categories": [{"a": 0.5}], "text": ["a"]})
    catalog.put(CandidateList.model_validate(_EVENT).candidates)
    catalog.delete([3])
    catalog.compact()
    if source.is_snapshot:  # numba compiles a kernel again for arrays that are read-only
        with catalog.contents() as contents:
            index, arrays = pack(contents)
        for array in arrays.values():
            array.flags.writeable = False
        catalog.adopt(unpack(index, arrays, {}))
    return catalog
