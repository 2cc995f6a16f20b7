"""How one strategy, or several in a row, make a list."""

from collections.abc import Sequence

import numpy as np

from rerank_worker.ranking.choice import Choice
from rerank_worker.ranking.constraints import NO_RULES
from rerank_worker.ranking.greedy import select
from rerank_worker.ranking.state import Workspace
from rerank_worker.ranking.strategies import relevance
from rerank_worker.ranking.strategies.registry import STRATEGIES
from rerank_worker.ranking.strategy import Problem, Selection

_NO_WORKSPACE = Workspace()


class Ranker:
    """A choice made ready to run. `field` is the number of the field that it names."""

    def __init__(self, choice: Choice, field: int = 0, keep: int | None = None) -> None:
        self.options, self.keep = choice, keep or 0
        self.strategy = strategy = STRATEGIES[choice.strategy]
        self.field = field if strategy.reads == "field" else -1
        method = strategy.method(choice) if strategy.method else relevance.METHOD
        self.method = method._replace(field=self.field, window=choice.window or method.window)

    def choose(self, problem: Problem) -> Selection:
        selection = self._choose(problem)
        if selection.unkept and len(selection.rows) < min(problem.k, selection.eligible):
            # Quotas were waiting for slots that a hard rule then cut off.
            shorter = self._choose(problem._replace(k=len(selection.rows)))
            if len(shorter.rows) == len(selection.rows) and shorter.unkept < selection.unkept:
                return shorter._replace(
                    unkept=shorter.unkept | selection.unkept & problem.rules.pins()
                )
        return selection

    def _choose(self, problem: Problem) -> Selection:
        strategy = self.strategy
        if strategy.choose:
            return strategy.choose(problem, self.options)
        workspace = strategy.workspace(problem, self.field) if strategy.workspace else _NO_WORKSPACE
        features, pool, k, rules, _, _ = problem
        return select(features, pool, rules, self.method, workspace, k)


SCORE_ORDER = Ranker(Choice(strategy="relevance"))


def run_stages(problem: Problem, stages: Sequence[Ranker]) -> Selection:
    first, *rest = stages
    if not rest:
        return first.choose(problem)
    narrowed = first.choose(problem._replace(k=max(first.keep, problem.k), rules=NO_RULES))
    # A list that keeps the rules is handed on too, so the next stage has what they need.
    ruled = first.choose(problem) if len(problem.rules.table) else narrowed
    handed = np.zeros(problem.features.rows, np.bool_)
    handed[narrowed.rows] = handed[ruled.rows] = True
    pool = problem.pool._replace(order=problem.pool.order[handed[problem.pool.order]])
    final = run_stages(problem._replace(pool=pool), rest)
    if ruled is not narrowed and final.unkept > ruled.unkept:
        final = ruled
    return final._replace(
        eligible=narrowed.eligible, no_features=narrowed.no_features and final.no_features
    )
