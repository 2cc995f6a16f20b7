"""A profile's rules and a request's, compiled together and then matched to a batch's items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rerank_schemas.rules import Boost, Cap, Dedupe, Exclude, IfMissing, Rule, Total
from rerank_worker.config.rules import label_of
from rerank_worker.pipeline.bans import Ban, refuse_unknown_fields
from rerank_worker.pipeline.conditions import CompiledWhere, compile_where
from rerank_worker.pipeline.constraints import Constraint, constraints_of
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.reads import Reads
from rerank_worker.pipeline.rows import Rows
from rerank_worker.ranking.candidates import EXCLUDED, Candidates
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import LARGEST


class CompiledRule(NamedTuple):
    label: str
    rule: Rule
    where: CompiledWhere | None


class CompiledRules(NamedTuple):
    reads: Reads
    if_missing: IfMissing | None  # the profile's
    rules: tuple[CompiledRule, ...] = ()  # as listed
    constraints: tuple[Constraint, ...] = ()  # in order of rank
    fields: tuple[str, ...] = ()  # those that the rules read
    bans: tuple[Ban, ...] = ()

    def extended(self, lists: Sequence[Sequence[Rule]], owner: str = "") -> CompiledRules:
        """Returns these rules and then some more, all of which rank below them.

        `lists` has the new rules of all the events, or those of each, which differ only in values.
        """
        rules = lists[0]
        reads, added, fields = self.reads.copy(), [], [*self.fields]
        bans = list(self.bans)
        for number, rule in enumerate(rules):
            label = label_of(rule, number, owner)
            where = getattr(rule, "where", None)
            compiled = None
            if where:
                wheres = [getattr(each[number], "where", None) or {} for each in lists]
                compiled = compile_where(wheres, reads)
            added.append(CompiledRule(label, rule, compiled))
            if compiled and isinstance(rule, Exclude):
                bans.append(Ban(label, compiled, rule.if_missing or self.if_missing))
            fields += where or ()
            if isinstance(rule, Cap | Dedupe):
                fields += rule.fields
                for field in rule.fields:
                    reads.add_set(field)
            if isinstance(rule, Cap):
                reads.lookback = max(reads.lookback, (rule.window or 1) - 1)
            elif isinstance(rule, Dedupe):
                reads.vectors |= rule.by == "embedding"
                reads.texts |= rule.by == "text"
            elif isinstance(rule, Total):
                reads.numbers[rule.field, "amount"] = None
                fields.append(rule.field)
        reads.has_rules = bool(self.rules or rules)
        constraints = (*self.constraints, *constraints_of(added))
        return self._replace(
            reads=reads,
            rules=(*self.rules, *added),
            constraints=constraints,
            fields=tuple(dict.fromkeys(fields)),
            bans=tuple(bans),
        )

    def dedupes(self) -> list[Dedupe]:
        """Returns the dedupes, in order of rank."""
        return [each.rule for each in self.constraints if isinstance(each.rule, Dedupe)]

    def labels(self, mask: int) -> list[str]:
        """The names of the constraints in one of ranking's masks."""
        last = len(self.constraints) - 1
        found = (each.label for at, each in enumerate(self.constraints) if mask >> (last - at) & 1)
        return list(dict.fromkeys(found))


class Matches:
    """The exclusions and boosts of a batch. Making it marks the excluded `candidates`."""

    def __init__(self, compiled: CompiledRules, items: Items, candidates: Candidates) -> None:
        # Each of these has a rule's name, and a mask of the rows that it matches, in column order.
        self.excluded: list[tuple[str, Array]] = []
        if compiled.bans:
            refuse_unknown_fields(compiled.bans, items)
            self.excluded = [(ban.label, ban.rows(items)) for ban in compiled.bans]
        self.boosted = [
            (label, rule, where.matches(items))
            for label, rule, where in compiled.rules
            if where and isinstance(rule, Boost)
        ]
        for _, rows in self.excluded:
            candidates.status[items.rows.in_event_order(rows)] = EXCLUDED

    @property
    def multiplies(self) -> bool:
        return any(boost.factor is not None for _, boost, _ in self.boosted)

    def boost(self, relevance: Array, rows: Rows) -> Array:
        """Returns each row's relevance after the boosts, in event order.

        Factors come before additions, so that the order of the rules makes no difference.
        """
        boosts = [(boost, rows.in_event_order(mask)) for _, boost, mask in self.boosted]
        for boost, mask in boosts:
            if boost.factor is not None:
                relevance = np.where(mask, np.minimum(relevance * boost.factor, LARGEST), relevance)
        for boost, mask in boosts:
            if boost.add is not None:
                relevance = relevance + mask * boost.add
        return relevance
