"""Shows every category once before any repeats, whatever the scores.

The first phase takes, in score order, each item that adds a category. The second fills the rest of
the list by score. That is `novelty = "any"` with no weight on relevance, since ties go to the more
relevant item. So the state is that of `novelty`: a bitset of the picks' categories.
"""

import math

from rerank_worker.ranking.options import WithField
from rerank_worker.ranking.slate import Tradeoff
from rerank_worker.ranking.strategies.novelty import Novelty, nothing_seen
from rerank_worker.ranking.strategy import Plan, Sizes, Strategy


class TwoPhaseOptions(WithField):
    backfill: bool = True
    """Whether to fill the rest of the list by score once no item adds a category. If false, the
    list ends there, with the warning `short_list`."""


def plan(sizes: Sizes, options: TwoPhaseOptions) -> Plan:
    tradeoff = Tradeoff(
        relevance_weight=0.0,
        gain_weight=1.0,
        max_gain=1.0,
        window=options.window or 0,
        stop_below=-math.inf if options.backfill else 1.0,
    )
    state = Novelty(nothing_seen(sizes), any_will_do=True)
    return Plan(tradeoff, state)


STRATEGY = Strategy(options=TwoPhaseOptions, reads="field", plan=plan)
