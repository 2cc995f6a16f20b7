"""How one strategy, or several in a row, make a list."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.constraints import NO_RULES, PIN
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.strategies import STRATEGIES
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class Stage(NamedTuple):
    """A strategy with its options, ready to run."""

    strategy: Strategy[Any]
    options: Options
    field: int = 0  # the set field that the option `field` names
    keep: int = 0  # how many candidates it hands to the next stage

    def select(self, given: RankingInput) -> Selection:
        if self.field:
            given = given._replace(field=self.field)
        selection = self.strategy.select(given, self.options)
        length, broken = len(selection.rows), selection.broken_rules
        if broken and length < min(given.k, selection.eligible):
            # Quotas were waiting for slots that a hard rule then cut off.
            shorter = self.strategy.select(given._replace(k=length), self.options)
            if len(shorter.rows) == length and shorter.broken_rules < broken:
                cut_off_pins = broken & given.rules.mask_of(PIN)
                broken, ending = shorter.broken_rules | cut_off_pins, selection.ending_rules
                blocked_by = shorter.blocked_by | selection.blocked_by
                blocked_by[shorter.rows] = 0
                return shorter._replace(
                    broken_rules=broken, ending_rules=ending, blocked_by=blocked_by
                )
        return selection


SCORE_ORDER = Stage(STRATEGIES["relevance"], Options())


def run_stages(given: RankingInput, stages: Sequence[Stage]) -> Selection:
    first, *rest = stages
    if not rest:
        return first.select(given)
    narrowed = first.select(given._replace(k=max(first.keep, given.k), rules=NO_RULES))
    # A list that keeps the rules is handed on too, so the next stage has what they need.
    ruled = first.select(given) if len(given.rules.table) else narrowed
    handed, order = np.zeros(given.features.rows, np.bool_), given.candidates.order
    handed[narrowed.rows] = handed[ruled.rows] = True
    candidates = given.candidates._replace(order=order[handed[order]])
    final = run_stages(given._replace(candidates=candidates), rest)
    if ruled is not narrowed:
        if (final.broken_rules, -len(final.rows)) > (ruled.broken_rules, -len(ruled.rows)):
            final = ruled
        final.blocked_by[~handed] = ruled.blocked_by[~handed]
    no_features = narrowed.no_features and final.no_features
    return final._replace(eligible=narrowed.eligible, no_features=no_features)
