"""In score order, take each item that adds a category; then fill by score.

That is `novelty = "any"` with no weight on relevance, since ties go to the more relevant.
"""

import math

from rerank_worker.ranking import greedy
from rerank_worker.ranking.options import WithField
from rerank_worker.ranking.slate import Tradeoff
from rerank_worker.ranking.strategies.novelty import Novelty, nothing_seen
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class TwoPhaseOptions(WithField):
    backfill: bool = True


def select(given: RankingInput, options: TwoPhaseOptions) -> Selection:
    least_gain = -math.inf if options.backfill else 1.0
    tradeoff = Tradeoff(0.0, 1.0, 1.0, options.window or 0, stop_below=least_gain)
    return greedy.select(given, tradeoff, Novelty(nothing_seen(given), True), by_field=True)


STRATEGY = Strategy(TwoPhaseOptions, "field", select)
