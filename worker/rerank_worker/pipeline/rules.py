"""Applies a profile's rules to one event's candidates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from rerank_worker.config.rules import Boost, Cap, Exclude, Pin, Rule, SlotRule, fields_of
from rerank_worker.ranking.bitsets import ABSENT, SIZE, overlapping
from rerank_worker.ranking.candidates import EXCLUDED, Candidates
from rerank_worker.ranking.constraints import CAP, PIN, QUOTA, Rules
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import LARGEST
from rerank_worker.ranking.similarity import Features


class MatchedRules(NamedTuple):
    slot_rules: Rules
    boosts: dict[str, tuple[float, Array]]  # by name: the factor, and the rows that it applies to
    missing_fields: list[str]

    def boosted(self, relevance: Array) -> Array:
        for factor, rows in self.boosts.values():
            relevance = np.where(rows, np.minimum(relevance * factor, LARGEST), relevance)
        return relevance


class CompiledRules:
    def __init__(self, rules: Sequence[Rule], fields: Sequence[str]) -> None:
        self._rules, self._fields = rules, fields
        self._used = {field: fields.index(field) for rule in rules for field in fields_of(rule)}
        # What each `where` asks for is coded with the event's own values, as cells after theirs.
        wanted: list[Any] = []
        self._clauses: list[list[tuple[int, int]]] = []
        for rule in rules:
            where = {} if isinstance(rule, Cap) else rule.where
            self._clauses.append(
                [(self._used[key], len(wanted) + at) for at, key in enumerate(where)]
            )
            wanted += where.values()
        self.wanted = orjson.Fragment(orjson.dumps(wanted))

        ranked = [(number, rule) for number, rule in enumerate(rules) if isinstance(rule, SlotRule)]
        ranked.sort(key=lambda entry: not entry[1].hard)
        self._ranked = [number for number, _ in ranked]
        self._table = np.array([self._row(rule) for _, rule in ranked], np.int64).reshape(-1, 4)
        self.hard = sum(1 << at for at, (_, rule) in enumerate(reversed(ranked)) if rule.hard)

    def _row(self, rule: SlotRule) -> tuple[int, int, int, int]:
        if isinstance(rule, Cap):
            return CAP, rule.max, self._used[rule.field], rule.window or 0
        return (PIN, rule.position, 0, 0) if isinstance(rule, Pin) else (QUOTA, rule.min, 0, 0)

    def apply(
        self, features: Features, candidates: Candidates, count: int, unknown: Array | None
    ) -> MatchedRules:
        """Marks excluded rows in `candidates`. `unknown` has the rows that the catalog lacks."""
        matches = np.zeros((len(self._ranked), features.rows), np.bool_)
        boosts = {}
        for number, rule in enumerate(self._rules):
            if isinstance(rule, Exclude):
                candidates.status[self._matching(features, number, unknown)] = EXCLUDED
            elif isinstance(rule, Boost):
                boosts[self._name(number)] = rule.factor, self._matching(features, number)
            elif not isinstance(rule, Cap):
                matches[self._ranked.index(number)] = self._matching(features, number)
        missing = [
            name
            for name, field in self._used.items()
            if count and not np.count_nonzero(_spans(features, field)[:count, SIZE])
        ]
        return MatchedRules(Rules(self._table, matches, self.hard), boosts, missing)

    def _matching(self, features: Features, number: int, unknown: Array | None = None) -> Array:
        """An `unknown` row that lacks a field is taken to match on it: exclusion fails closed."""
        matched = np.ones(features.rows, np.bool_)
        for field, wanted in self._clauses[number]:
            cell = len(self._fields) * features.rows + wanted
            lookup = overlapping(features.sets, field * features.rows, features.rows, cell)
            if unknown is not None:
                lookup |= unknown & (_spans(features, field)[:, ABSENT] != 0)
            matched &= lookup
        return matched

    def names(self, mask: int) -> list[str]:
        count = len(self._ranked)
        return [self._name(n) for at, n in enumerate(self._ranked) if mask & 1 << (count - 1 - at)]

    def _name(self, number: int) -> str:
        return f"rules[{number}] ({self._rules[number].type})"


def _spans(features: Features, field: int) -> Array:
    return features.sets.spans[field * features.rows : (field + 1) * features.rows]
