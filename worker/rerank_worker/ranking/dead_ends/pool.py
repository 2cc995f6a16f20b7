"""The candidates that a search tries, and which of them are the same to the rules.

Rows of one *kind* have the same groups and matches, so either can stand in for the other. A search
over 200 candidates from three sellers thus has three choices for a slot, and not 200.
"""

from typing import NamedTuple

import numpy as np

from rerank_worker.ranking.constraints import DEDUPE, PIN, Rules, bit_of, rules_of_kind
from rerank_worker.ranking.native.jit import Array, allocating, inline, subroutine
from rerank_worker.ranking.rule_checks import groups_of

NO_ROW = -1
# This is 2⁶⁴ over the golden ratio, as a signed integer. It spreads similar numbers far apart.
_HASH_FACTOR = -7046029254386353131
# Rows in more groups than this are tried last, in no order but that of relevance.
_MAX_SORTED_GROUPS = 16


class Pool(NamedTuple):
    """What a search has to choose from."""

    # The rows to try, in order. Those in few groups come first, as they leave most room for others.
    rows: Array
    # By row: the first row of its kind.
    kinds: Array
    # By row: the row of its kind that comes just before it, or NO_ROW.
    twins: Array
    # By row: 1 if it is in the list that the search is trying, and otherwise 0.
    is_listed: Array


@allocating
def new_pool(rules: Rules, binding: int, eligible: Array, length: int) -> Pool:
    """Returns the pool for a list of `length` that must keep the rules in the mask `binding`.

    `eligible` has the rows that may be picked, most relevant first.
    """
    row_count = len(rules.amounts)
    kinds = np.full(row_count, NO_ROW, np.int64)
    twins = np.full(row_count, NO_ROW, np.int64)
    # By row: how many rows of its kind come before it.
    places = np.zeros(row_count, np.int64)
    # This is a hash table that holds the latest row of each kind.
    latest = np.full(2 * len(eligible) + 1, NO_ROW, np.int64)
    # Any pin counts, because an item that serves one excuses a later pin on the same position.
    telling = binding | rules_of_kind(rules, PIN)
    # A dedupe may tell any two rows apart.
    has_dedupe = rules_of_kind(rules, DEDUPE) != 0
    for row in eligible:
        kinds[row] = row
        if has_dedupe:
            continue
        entry = _entry_of(rules, telling, latest, row)
        twin = latest[entry]
        latest[entry] = row
        if twin != NO_ROW:
            kinds[row] = kinds[twin]
            twins[row] = twin
            places[row] = places[twin] + 1

    rows = np.empty(len(eligible), np.int64)
    count = _fill_in_order(rules, binding, eligible, places, length, rows)
    return Pool(rows[:count], kinds, twins, np.zeros(row_count, np.int64))


@subroutine
def _fill_in_order(
    rules: Rules, binding: int, eligible: Array, places: Array, length: int, rows: Array
) -> int:
    """Writes the rows to try to `rows`, those in the fewest groups first, and counts them."""
    count = 0
    wanted = 0
    while wanted <= _MAX_SORTED_GROUPS:
        next_wanted = _MAX_SORTED_GROUPS + 1
        for row in eligible:
            # No list has room for more than `length` rows of one kind.
            if places[row] >= length:
                continue
            groups = min(_count_groups(rules, binding, row), _MAX_SORTED_GROUPS)
            if groups == wanted:
                rows[count] = row
                count += 1
            elif groups > wanted:
                next_wanted = min(next_wanted, groups)
        wanted = next_wanted
    return count


@inline
def _count_groups(rules: Rules, binding: int, row: int) -> int:
    """Returns how many groups the binding caps count a row in."""
    count = 0
    for rule in range(len(rules.table)):
        if binding & bit_of(rules, rule):
            count += rules.groups[row, rule, 1]
    return count


@subroutine
def _entry_of(rules: Rules, telling: int, latest: Array, row: int) -> int:
    """Returns the entry of the hash table `latest` that holds a row's kind, or is free for it."""
    hashed = 0
    for rule in range(len(rules.table)):
        if telling & bit_of(rules, rule):
            hashed = _mix(hashed, _amount_bits(rules, rule, row))
            for group in groups_of(rules, rule, row):
                hashed = _mix(hashed, group + 1)
    entry = hashed % len(latest)
    while latest[entry] != NO_ROW and not _are_alike(rules, telling, latest[entry], row):
        entry = (entry + 1) % len(latest)
    return entry


@inline
def _mix(hashed: int, number: int) -> int:
    product = (hashed ^ number) * _HASH_FACTOR
    return product ^ (product >> 32)


@inline
def _amount_bits(rules: Rules, rule: int, row: int) -> int:
    """Returns the bits of a row's amount. Unlike NaN itself, its bits are equal to themselves."""
    return int(np.float64(rules.amounts[row, rule]).view(np.int64))


@subroutine
def _are_alike(rules: Rules, telling: int, one: int, other: int) -> bool:
    """Returns whether two rows have the same amounts and groups under the rules in `telling`."""
    for rule in range(len(rules.table)):
        if not telling & bit_of(rules, rule):
            continue
        if _amount_bits(rules, rule, one) != _amount_bits(rules, rule, other):
            return False
        one_groups = groups_of(rules, rule, one)
        other_groups = groups_of(rules, rule, other)
        if len(one_groups) != len(other_groups):
            return False
        for index in range(len(one_groups)):
            if one_groups[index] != other_groups[index]:
                return False
    return True
