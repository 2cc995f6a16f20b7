"""Score order: the control arm."""

from typing import NamedTuple

from rerank_worker.ranking import greedy
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.scan import SCORE_ORDER
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class NoGain(NamedTuple):
    """It overrides nothing, so every gain is 0."""


def select(given: RankingInput, _options: Options | None = None) -> Selection:
    return greedy.select(given, SCORE_ORDER, NoGain())


STRATEGY = Strategy(Options, "nothing", select, work_ns=lambda size, _: size.candidates)
