"""One event on its way from candidates to picks."""

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.config.settings import Settings
from rerank_worker.pipeline import cost, scoring
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.rules import MatchedRules
from rerank_worker.ranking.bitsets import BEGIN
from rerank_worker.ranking.candidates import Candidates, reordered
from rerank_worker.ranking.constraints import NO_RULES
from rerank_worker.ranking.metrics import Measures, measure
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import non_negative
from rerank_worker.ranking.stages import SCORE_ORDER, Stage, run_stages
from rerank_worker.ranking.strategy import RankingInput, Selection

_FALLBACK_SHARES = (1 / 2, 1 / 4, 1 / 8)  # of diversity, which min_relevance tries in turn
_NO_RULES = MatchedRules(NO_RULES, {}, [])


class Request:
    """Making one checks the event against the limits and prepares it; `run` does the ranking."""

    def __init__(
        self,
        event: CandidateList,
        profile: CompiledProfile,
        catalog: Catalog | None,
        settings: Settings,
        experiment: str | None = None,
    ) -> None:
        self.event, self.profile, self.experiment = event, profile, experiment
        self.warnings = scoring.Warnings()
        config, limits = profile.config, settings.limits
        k = min(config.k, limits.max_k) if event.k is None else event.k
        limits.check("max_candidates", len(event.candidates["id"]), "items", ("candidates",))
        limits.check("max_k", k, "items", ("k",))
        if event.history:
            limits.check("max_history", len(event.history["id"]), "items", ("history",))
        self.items = items = Items(event, profile, catalog, limits)
        features = items.features()
        self.stages = profile.stages(event.diversity)
        self.work = cost.ranking_work(
            features, items.count, k, self.stages, len(config.rules), limits
        )
        if config.min_relevance:
            self.work *= 1 + len(_FALLBACK_SHARES)
        limits.check_work(self.work)
        if profile.text_weight:
            self.work += cost.text_work(items.texts())

        drop_unknown = settings.catalog.unknown_items == "drop"
        self.by_score, scores = scoring.score_order(items, config, drop_unknown, self.warnings)
        candidates, self.rules = self.by_score, _NO_RULES
        if profile.rules:
            unknown = items.lookup.unknown if items.lookup else None
            self.rules = profile.rules.apply(features, candidates, items.count, unknown)
        if not profile.plain_relevance:
            relevance = scoring.relevance(items, config, candidates, scores, self.warnings)
            candidates = self._ranked_by(relevance)
        elif self.rules.boosts:
            candidates = self._ranked_by(candidates.relevance)
        target = self._target() if event.target else None
        self.ranking_input = RankingInput(
            features, candidates, k, self.rules.slot_rules, target, event.request_id
        )

    def run(self) -> tuple[Selection, Measures]:
        selection, measures = self._attempt(self.ranking_input, self.stages)
        floor = self.profile.config.min_relevance
        if floor and measures.relevance_kept < floor:
            selection, measures = self._fall_back(floor)
        self._warn(selection)
        return selection, measures

    def _attempt(self, given: RankingInput, stages: list[Stage]) -> tuple[Selection, Measures]:
        selection = run_stages(given, stages)
        if self.profile.config.order == "score":
            selection = selection.in_order_of(self.by_score.order)
        return selection, measure(given.features, self.by_score, selection.rows)

    def _fall_back(self, floor: float) -> tuple[Selection, Measures]:
        for share in _FALLBACK_SHARES:
            stages = self.profile.stages(self.event.diversity, share)
            attempt = self._attempt(self.ranking_input, stages)
            if attempt[1].relevance_kept >= floor:
                return attempt
        by_score = self.ranking_input._replace(candidates=self._ranked_by(self.by_score.relevance))
        selection, measures = self._attempt(by_score, [SCORE_ORDER])
        return selection._replace(no_features=attempt[0].no_features), measures

    def _ranked_by(self, relevance: Array) -> Candidates:
        if self.profile.multiplies_relevance:
            relevance = non_negative(relevance, self.by_score.order)
        return reordered(self.by_score, self.rules.boosted(relevance))

    def _target(self) -> Array:
        """The event's target by value code. Its categories are the last cells."""
        sets, shares = self.items.sets, list((self.event.target or {}).values())
        target = np.zeros(sets.width)
        target[sets.codes[sets.spans[-len(shares) :, BEGIN]]] = shares
        return target

    def _warn(self, selection: Selection) -> None:
        warnings, rules = self.warnings, self.profile.rules
        if selection.no_features and (reads := self.profile.reads) and selection.eligible:
            warnings["no_features"] = f"no candidate has {reads}, so they are in score order"
        if missing := self.rules.missing_fields:
            warnings["rule_field_missing"] = f"no candidate has {', '.join(missing)}"
        if rules and (relaxed := rules.names(selection.broken_rules & ~rules.hard)):
            warnings["rule_relaxed"] = f"{', '.join(relaxed)} gave way"
        returned, possible = len(selection.rows), min(self.ranking_input.k, selection.eligible)
        if returned < possible:
            warnings["short_list"] = f"only {returned} of {possible} slots could be filled"
        elif rules and (unmet := rules.names(selection.broken_rules & rules.hard)):
            warnings["short_list"] = f"too few candidates to keep {', '.join(unmet)}"
        if selection.over_budget:
            warnings["budget_exceeded"] = (
                "no set within the budget was found; this is the least similar"
            )
