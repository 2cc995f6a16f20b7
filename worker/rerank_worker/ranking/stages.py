"""Makes a list with one strategy, or with several that each narrow the candidates for the next.

A set of rules is a bit mask in which a more important rule has a higher bit. So of two lists, the
one with the smaller `broken_rules` keeps the rules better.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking import greedy
from rerank_worker.ranking.batch import Batch, Selections
from rerank_worker.ranking.constraints import NO_RULES
from rerank_worker.ranking.options import Options
from rerank_worker.ranking.similarity import BY_SIMILARITY
from rerank_worker.ranking.strategies import STRATEGIES
from rerank_worker.ranking.strategy import RankingInput, Selection, Strategy


class Stage(NamedTuple):
    """A strategy with its options, ready to run."""

    strategy: Strategy[Any]
    options: Options
    # Which set field the strategy reads, if it reads one. 0 is `categories`.
    field: int = 0
    # How many candidates it hands to the next stage.
    keep: int = 0

    def select_all(self, batch: Batch) -> Selections:
        """Runs the strategy on each event of a batch, and returns their lists."""
        if not (self.strategy.plan and batch.is_uniform()):
            return Selections.of([self.select(batch[n]) for n in range(len(batch))], batch.layout)
        plan = self.strategy.plan(batch, self.options)
        selections = greedy.select_all(batch, plan, self._field_read)
        if not (len(selections.blocked_by) and selections.lists["broken_rules"].any()):
            return selections
        each = [
            self._retry_at_same_length(batch[number], selection)
            if _may_gain_by_retry(selection, k)
            else selection
            for number, (selection, k) in enumerate(zip(selections, batch.layout["k"], strict=True))
        ]
        return Selections.of(each, batch.layout)

    def select(self, inputs: RankingInput) -> Selection:
        """Runs the strategy, and returns its list."""
        selection = self._select_once(inputs)
        if _may_gain_by_retry(selection, inputs.k):
            return self._retry_at_same_length(inputs, selection)
        return selection

    @property
    def _field_read(self) -> int:
        return self.field if self.strategy.reads == "field" else BY_SIMILARITY

    def _select_once(self, inputs: RankingInput) -> Selection:
        if self.strategy.select:
            return self.strategy.select(inputs._replace(field=self.field), self.options)
        assert self.strategy.plan
        return greedy.select(inputs, self.strategy.plan(inputs, self.options), self._field_read)

    def _retry_at_same_length(self, inputs: RankingInput, cut_short: Selection) -> Selection:
        """Tries once more where a hard rule ended the list early, and returns the better list.

        Quotas may have been waiting for slots that a hard rule then cut off. With the list's real
        length as k, they claim their slots in time.
        """
        length = len(cut_short.rows)
        retried = self._select_once(inputs._replace(k=length))
        if len(retried.rows) != length or retried.broken_rules >= cut_short.broken_rules:
            return cut_short
        # With its smaller k, the retry cannot see which rules the missing slots break.
        broken_rules = retried.broken_rules | inputs.rules.needing_more_than(length, inputs.k)
        if broken_rules > cut_short.broken_rules:
            return cut_short
        blocked_by = retried.blocked_by | cut_short.blocked_by
        blocked_by[retried.rows] = 0
        return retried._replace(
            broken_rules=broken_rules,
            ending_rules=cut_short.ending_rules,
            blocked_by=blocked_by,
        )


def _may_gain_by_retry(selection: Selection, k: int) -> bool:
    return bool(selection.broken_rules) and len(selection.rows) < min(k, selection.eligible)


SCORE_ORDER = Stage(STRATEGIES["relevance"], Options())


def run_stages(inputs: RankingInput, stages: Sequence[Stage]) -> Selection:
    """Returns the list that the last stage picks from what the earlier stages hand on.

    If an earlier stage's own list is fuller or keeps the rules better, that one is returned.
    """
    first, *later = stages
    if not later:
        return first.select(inputs)

    shortlist = first.select(inputs._replace(k=max(first.keep, inputs.k), rules=NO_RULES))
    handed_on = np.zeros(inputs.features.rows, np.bool_)
    handed_on[shortlist.rows] = True
    # The shortlist may lack the items that a pin or a quota needs. So this stage also makes a list
    # under the rules, and hands that on too.
    own_list = first.select(inputs) if len(inputs.rules.table) else None
    if own_list is not None:
        handed_on[own_list.rows] = True

    order = inputs.candidates.order
    candidates = inputs.candidates._replace(order=order[handed_on[order]])
    final = run_stages(inputs._replace(candidates=candidates), later)
    if own_list is not None:
        if _is_better(own_list, final, inputs):
            final = own_list
        # Only this stage knows which rules blocked the candidates that it did not hand on.
        final.blocked_by[~handed_on] = own_list.blocked_by[~handed_on]
    # Later stages saw only some of the candidates, and these two fields are about them all.
    no_features = shortlist.no_features and final.no_features
    return final._replace(eligible=shortlist.eligible, no_features=no_features)


def _is_better(one: Selection, other: Selection, inputs: RankingInput) -> bool:
    """Returns whether `one`, an earlier stage's list, is better than a later stage's.

    A full list that keeps the hard rules beats a short one. Otherwise the better list breaks only
    less important rules, or the same ones but is longer.
    """
    longer = one if len(one.rows) > len(other.rows) else other
    is_full = len(longer.rows) == min(inputs.k, one.eligible)
    keeps_hard_rules = not longer.broken_rules & inputs.rules.hard
    if len(one.rows) != len(other.rows) and is_full and keeps_hard_rules:
        return longer is one
    if one.broken_rules != other.broken_rules:
        return one.broken_rules < other.broken_rules
    return len(one.rows) > len(other.rows)
