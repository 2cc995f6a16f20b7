"""One event on its way from candidates to picks."""

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.config.settings import Settings
from rerank_worker.pipeline import cost, scoring
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.rules import Applied
from rerank_worker.ranking.bitsets import BEGIN
from rerank_worker.ranking.candidates import Candidates, reordered
from rerank_worker.ranking.constraints import NO_RULES
from rerank_worker.ranking.metrics import Measures, measure
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import non_negative
from rerank_worker.ranking.stages import SCORE_ORDER, Ranker, run_stages
from rerank_worker.ranking.strategy import Problem, Selection

_RETREAT = (1 / 2, 1 / 4, 1 / 8)  # the shares of diversity that min_relevance tries
_NO_RULES = Applied(NO_RULES, {}, [])


class Request:
    """Making one checks the event against the limits and prepares it; `run` does the ranking."""

    def __init__(
        self,
        event: CandidateList,
        plan: CompiledProfile,
        catalog: Catalog | None,
        settings: Settings,
        experiment: str | None = None,
    ) -> None:
        self.experiment = experiment
        self.event, self.plan, self.warnings = event, plan, scoring.Warnings()
        profile, bounds = plan.profile, settings.limits
        k = min(profile.k, bounds.max_k) if event.k is None else event.k
        bounds.check("max_candidates", len(event.candidates["id"]), "items", ("candidates",))
        bounds.check("max_k", k, "items", ("k",))
        if event.history:
            bounds.check("max_history", len(event.history["id"]), "items", ("history",))
        self.items = items = Items(event, plan, catalog, bounds)
        features = items.features()
        self.stages = plan.choosers(event.diversity)
        self.work = cost.ranking_work(
            features, items.count, k, self.stages, len(profile.rules), bounds
        )
        if profile.min_relevance:
            self.work *= 1 + len(_RETREAT)
        bounds.check_work(self.work)
        if plan.text_weight:
            self.work += cost.text_work(items.texts())

        drop_unknown = settings.catalog.unknown_items == "drop"
        self.by_score, scores = scoring.score_order(items, profile, drop_unknown, self.warnings)
        pool, self.rules = self.by_score, _NO_RULES
        if plan.rulebook:
            unknown = items.found.unknown if items.found else None
            self.rules = plan.rulebook.apply(features, pool, items.count, unknown)
        if not plan.plain_relevance:
            pool = self._ranked_by(scoring.relevance(items, profile, pool, scores, self.warnings))
        elif self.rules.boosts:
            pool = self._ranked_by(pool.relevance)
        target = self._target() if event.target else None
        self.problem = Problem(features, pool, k, self.rules.slot_rules, target, event.request_id)

    def run(self) -> tuple[Selection, Measures]:
        selection, measures = self._attempt(self.problem, self.stages)
        floor = self.plan.profile.min_relevance
        if floor and measures.relevance_kept < floor:
            selection, measures = self._retreat(floor)
        self._warn(selection)
        return selection, measures

    def _attempt(self, problem: Problem, stages: list[Ranker]) -> tuple[Selection, Measures]:
        selection = run_stages(problem, stages)
        if self.plan.profile.order == "score":
            selection = selection.in_order_of(self.by_score.order)
        return selection, measure(problem.features, self.by_score, selection.rows)

    def _retreat(self, floor: float) -> tuple[Selection, Measures]:
        for share in _RETREAT:
            attempt = self._attempt(self.problem, self.plan.choosers(self.event.diversity, share))
            if attempt[1].relevance_kept >= floor:
                return attempt
        by_score = self.problem._replace(pool=self._ranked_by(self.by_score.relevance))
        selection, measures = self._attempt(by_score, [SCORE_ORDER])
        return selection._replace(no_features=attempt[0].no_features), measures

    def _ranked_by(self, relevance: Array) -> Candidates:
        if self.plan.needs_non_negative:
            relevance = non_negative(relevance, self.by_score.order)
        return reordered(self.by_score, self.rules.boosted(relevance))

    def _target(self) -> Array:
        """The event's target by value code. Its categories are the last cells."""
        sets, shares = self.items.sets, list((self.event.target or {}).values())
        target = np.zeros(sets.width)
        target[sets.codes[sets.spans[-len(shares) :, BEGIN]]] = shares
        return target

    def _warn(self, selection: Selection) -> None:
        warnings, rulebook = self.warnings, self.plan.rulebook
        if selection.no_features and self.plan.reads and selection.eligible:
            warnings["no_features"] = (
                f"no candidate has {self.plan.reads}, so they are in score order"
            )
        if self.rules.missing_fields:
            warnings["rule_field_missing"] = (
                f"no candidate has {', '.join(self.rules.missing_fields)}"
            )
        if rulebook and (relaxed := rulebook.names(selection.unkept & ~rulebook.hard)):
            warnings["rule_relaxed"] = f"{', '.join(relaxed)} gave way"
        returned, possible = len(selection.rows), min(self.problem.k, selection.eligible)
        if returned < possible:
            warnings["short_list"] = f"only {returned} of {possible} slots could be filled"
        elif rulebook and (unmet := rulebook.names(selection.unkept & rulebook.hard)):
            warnings["short_list"] = f"too few candidates to keep {', '.join(unmet)}"
        if selection.over_budget:
            warnings["budget_exceeded"] = (
                "no set within the budget was found; this is the least similar"
            )
