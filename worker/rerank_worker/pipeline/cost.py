"""How long an event could take to rank, for `limits.max_work`. A unit is about a nanosecond."""

from collections.abc import Sequence

from rerank_worker.config.limits import Limits
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.stages import Stage
from rerank_worker.ranking.strategy import Size


def text_work(texts: Sequence[str | None]) -> float:
    """Edit distance takes 64 letters of one text at a time, against each letter of the other."""
    letters = sum(map(len, filter(None, texts)))
    return (letters / 64 + len(texts)) * letters * 3


def ranking_work(
    features: Features, count: int, k: int, stages: Sequence[Stage], rules: int, limits: Limits
) -> float:
    """Nanoseconds, roughly, if no candidate could ever be skipped."""
    if not (count and k):
        return 0
    k, remembered, sets = min(k, count), features.rows - count, features.sets
    values = len(sets.codes) / count + min(
        sets.widest * len(features.set_weights), len(sets.codes) / k
    )
    comparison = 15 + 3 * values + features.vectors.shape[1] / 3 + 20 * bool(len(features.matrix))
    work: float = k * k * comparison + rules * k * (count * (5 + values) + sets.width)
    for stage in stages:
        if stage.strategy.all_pairs:
            limits.check_all_pairs(count)
        kept = min(max(stage.keep, k), count)
        size = Size(count + remembered, kept + remembered, comparison, sets.width)
        work += stage.strategy.work_ns(size, stage.options)
        count = kept
    return work
