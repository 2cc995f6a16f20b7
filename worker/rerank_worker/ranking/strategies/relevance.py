"""Lists the items by relevance alone, under the rules: the control arm of an experiment."""

from typing import NamedTuple

from rerank_worker.ranking.options import Options
from rerank_worker.ranking.scan import RELEVANCE_ONLY
from rerank_worker.ranking.strategy import Plan, Size, Sizes, Strategy


class NoGain(NamedTuple):
    """A state that holds nothing and overrides nothing, so that every gain is 0."""


def plan(_sizes: Sizes, _options: Options | None = None) -> Plan:
    return Plan(RELEVANCE_ONLY, NoGain())


def work_ns(size: Size, _options: Options) -> float:
    """Returns the time of one pass over the candidates."""
    return size.candidates


STRATEGY = Strategy(options=Options, reads="nothing", plan=plan, work_ns=work_ns)
