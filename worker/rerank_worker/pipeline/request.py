"""One event on its way from candidates to picks."""

from typing import NamedTuple

import numpy as np

from rerank_schemas import CandidateList
from rerank_worker.catalog import Catalog
from rerank_worker.config import prices
from rerank_worker.config.budget import Budget
from rerank_worker.config.settings import Settings
from rerank_worker.formats.sent import SentEvent
from rerank_worker.pipeline import cost, scoring
from rerank_worker.pipeline.cells import UnusableValue
from rerank_worker.pipeline.constraints import DedupeSources, as_arrays
from rerank_worker.pipeline.history import caps_without_history
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.request_rules import check_exclusions, with_request_rules
from rerank_worker.pipeline.rules import Matches
from rerank_worker.ranking.bitsets import BEGIN, SIZE
from rerank_worker.ranking.candidates import Candidates, reordered
from rerank_worker.ranking.constraints import NO_RULES, Rules
from rerank_worker.ranking.metrics import Measures, measure
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import non_negative
from rerank_worker.ranking.similarity import NO_MATRIX, Features, assemble_features, checked_matrix
from rerank_worker.ranking.stages import SCORE_ORDER, Stage, run_stages
from rerank_worker.ranking.strategy import RankingInput, Selection
from rerank_worker.ranking.text import edit_similarities

_FALLBACK_SHARES = (1 / 2, 1 / 4, 1 / 8)  # of diversity, which min_relevance tries in turn


class Ranking(NamedTuple):
    selection: Selection
    measures: Measures


class Request:
    """Making one checks the event and turns it into arrays. `run` does all that can take long."""

    def __init__(
        self,
        event: CandidateList,
        sent: SentEvent,
        profile: CompiledProfile,
        catalog: Catalog | None,
        settings: Settings,
        experiment: str | None = None,
        budget: Budget | None = None,
        explain: bool = False,
    ) -> None:
        self.event, self.profile, self.experiment = event, profile, experiment
        config, limits = profile.config, settings.limits
        self.budget = budget = budget or Budget(limits)
        self.explains = explain or bool(event.explain)
        k = min(config.k, limits.max_k) if event.k is None else event.k
        limits.check("max_k", k, "items", ("k",))
        self.rules = with_request_rules(profile, event) if event.rules else profile.rules
        try:
            self.items = items = Items(event, sent, self.rules.reads, catalog, budget)
        except UnusableValue as error:
            error.bans = [ban.label for ban in self.rules.bans if error.field in ban.where.tests]
            raise
        self.blind_caps = caps_without_history(self.rules.constraints, items)
        if event.rules and catalog:
            check_exclusions(event.rules, items, catalog, settings)

        features, self.stages = self._features(), profile.stages(event.diversity)
        self._ranks_by_text = bool(profile.text_weight) and event.similarity is None
        self.texts = items.texts() if self._ranks_by_text or self.rules.reads.texts else []
        budget.pay(prices.RULE_ON_A_ROW, len(self.rules.rules) * items.rows)
        cost.pay_for_answer(items, k, self.explains)
        self.scores = scoring.Scores(items, config, settings.catalog.unknown_items == "drop")
        self.by_score = candidates = self.scores.by_score
        self.matches = Matches(self.rules, items, candidates)
        if not profile.plain_relevance:
            candidates = self._ranked_by(self.scores.relevance())
        elif self.matches.boosted:
            candidates = self._ranked_by(candidates.relevance)
        rules = self._rule_arrays(k) if self.rules.constraints else NO_RULES
        target = self._target(event.target) if event.target else None
        self.ranking_input = RankingInput(features, candidates, k, rules, target, event.request_id)

        work, memory = cost.ranking_cost(features, items, k, profile, self.rules, self.explains)
        attempts = 1 + len(_FALLBACK_SHARES) if config.min_relevance else 1
        budget.reserve(work * attempts, memory)
        if any(self.texts):
            limits.check_all_pairs(items.count)
            budget.reserve(*cost.text_cost(self.texts))

    def run(self) -> Ranking:
        if any(self.texts):
            matrix = edit_similarities(self.texts)
            features = self.ranking_input.features._replace(text_matrix=matrix)
            if self._ranks_by_text:
                features = features._replace(matrix=matrix, matrix_weight=self.profile.text_weight)
            self.ranking_input = self.ranking_input._replace(features=features)
        ranking = self._attempt(self.ranking_input, self.stages)
        floor = self.profile.config.min_relevance
        if floor and ranking.measures.relevance_kept < floor:
            return self._fall_back(floor)
        return ranking

    def _attempt(self, given: RankingInput, stages: list[Stage]) -> Ranking:
        selection = run_stages(given, stages)
        if self.profile.config.order == "score":
            selection = selection.in_order_of(self.by_score.order)
        return Ranking(selection, measure(given.features, self.by_score, selection.rows))

    def _fall_back(self, floor: float) -> Ranking:
        for share in _FALLBACK_SHARES:
            stages = self.profile.stages(self.event.diversity, share)
            attempt = self._attempt(self.ranking_input, stages)
            if attempt.measures.relevance_kept >= floor:
                return attempt
        by_score = self.ranking_input._replace(candidates=self._ranked_by(self.by_score.relevance))
        selection, measures = self._attempt(by_score, [SCORE_ORDER])
        return Ranking(selection._replace(no_features=attempt.selection.no_features), measures)

    def _features(self) -> Features:
        items, profile, matrix = self.items, self.profile, None
        if (given := self.event.similarity) is not None:
            ragged = any(len(row) != items.count for row in given)
            matrix = NO_MATRIX if ragged or not given else np.array(given)
            checked_matrix(matrix, items.count)
        set_weights, vector_weight = profile.set_weights, profile.vector_weight
        return assemble_features(
            items.rows, items.sets, set_weights, items.vectors, vector_weight, matrix
        )

    def _ranked_by(self, relevance: Array) -> Candidates:
        order, multiplies = self.by_score.order, self.profile.multiplies_relevance
        if multiplies or self.matches.multiplies:
            relevance = non_negative(relevance, order)
        relevance = self.matches.boost(relevance)
        if multiplies:  # again, as a boost may have added less than 0
            relevance = non_negative(relevance, order)
        return reordered(self.by_score, relevance)

    def _rule_arrays(self, k: int) -> Rules:
        similarity_is_set = self.profile.similarity_is_set or self.event.similarity is not None
        sources = DedupeSources(self.rules.reads.sets, similarity_is_set)
        constraints = self.rules.constraints
        return as_arrays(constraints, self.items, k, self.scores.earlier, sources)

    def _target(self, shares: dict[str, float]) -> Array:
        """The event's target by value code. Its categories are the last cells."""
        sets = self.items.sets
        spans = sets.spans[len(sets.spans) - len(shares) :]
        # A blank name is no category, and two spellings of one add up.
        is_named = spans[:, SIZE] > 0
        target = np.zeros(sets.width)
        np.add.at(
            target, sets.codes[spans[is_named, BEGIN]], np.array([*shares.values()])[is_named]
        )
        return target
