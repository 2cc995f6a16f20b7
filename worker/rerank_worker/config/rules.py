"""What a list of rules reads, and where it contradicts itself or its profile."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rerank_schemas.conditions import Condition, Kind
from rerank_schemas.rules import Cap, Constraint, Exclude, Pin, Quota, Rule, Total

Fault = tuple[int, str]  # a rule's place in its list, and what is wrong with it

_COMPARISON_AS_TEXT = re.compile(r"\s*(<=|>=|<|>|!=|≤|≥)\s*([-+]?\.?[0-9][-+.:0-9TZe]*)\s*")
_KEYS = {"<": "lt", "<=": "lte", "≤": "lte", ">": "gt", ">=": "gte", "≥": "gte", "!=": "not"}


def label_of(rule: Rule, number: int, owner: str = "") -> str:
    """What warnings, explanations and metrics call a rule."""
    return rule.name or f"{owner}rules[{number}] ({rule.type})"


def matches_in(rules: Iterable[Rule]) -> Iterator[tuple[str, Any]]:
    """Each value, list and condition in the rules, after the name of the field that it tests."""
    for rule in rules:
        for field, match in (getattr(rule, "where", None) or {}).items():
            yield field, match
            while isinstance(match, Condition) and (match := match.not_) is not None:
                yield field, match


def fields_of(rules: Sequence[Rule]) -> list[str]:
    """Every field that the rules read."""
    counted = [field for rule in rules if isinstance(rule, Cap) for field in rule.fields]
    summed = [rule.field for rule in rules if isinstance(rule, Total)]
    return [*counted, *summed, *(field for field, _ in matches_in(rules))]


def numbers_of(rules: Sequence[Rule]) -> list[tuple[str, Kind]]:
    """The fields that the rules compare or add up, each with what its values must be."""
    numbers: list[tuple[str, Kind]] = [(r.field, "amount") for r in rules if isinstance(r, Total)]
    for field, match in matches_in(rules):
        if isinstance(match, Condition) and (compared := match.bounds())[1]:
            numbers.append((field, compared[0]))
    return numbers


def constraint_count(rules: Iterable[Rule]) -> int:
    """An exclusive pin is two constraints, as only one of its parts is always hard."""
    return sum(isinstance(rule, Constraint) + getattr(rule, "exclusive", False) for rule in rules)


def conflicts(rules: Sequence[Rule], by_score: bool, unconstrained: str | None) -> Iterator[Fault]:
    """Rules that cannot be kept, in a profile or in a request.

    `by_score` is whether the list gets sorted. `unconstrained` names a strategy that keeps none.
    """
    pinned = set()
    for number, rule in enumerate(rules):
        if unconstrained and isinstance(rule, Constraint):
            yield number, f"cannot be kept by strategy {unconstrained}"
        if by_score and (isinstance(rule, Pin) or (isinstance(rule, Cap) and rule.window)):
            yield number, 'is about position, which order = "score" would undo'
        if isinstance(rule, Pin):
            if rule.position in pinned:
                yield number, "has the position of an earlier pin"
            pinned.add(rule.position)


def mistakes(rules: Sequence[Rule], k: int | None) -> Iterator[Fault]:
    """Rules that a profile cannot have meant. In a request they may just be today's data."""
    excluded = [rule.where for rule in rules if isinstance(rule, Exclude)]
    for number, rule in enumerate(rules):
        if isinstance(rule, Pin | Quota) and rule.where in excluded:
            yield number, "asks for items that an exclude rule leaves out"
        if k is not None and isinstance(rule, Quota) and rule.min > k:
            yield number, "has a min of more than k"
        if k is not None and isinstance(rule, Pin) and rule.position > k and not rule.every:
            yield number, "has a position past k"
        for field, match in matches_in([rule]):
            if isinstance(match, str) and (text := _COMPARISON_AS_TEXT.fullmatch(match)):
                meant = f"{field} = {{{_KEYS[text[1]]} = {text[2]}}}"
                advice = f'write {meant} to compare, or {field} = ["{match}"] for that very text'
                yield number, f"has a comparison as text: {advice}"
