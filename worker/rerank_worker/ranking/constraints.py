"""Caps, pins, quotas, dedupes and totals, as arrays that a kernel can read.

`rule_checks` uses them to say which candidates may fill a slot.

Rules come in order of rank, most important first. A set of rules is a bit mask whose highest bit
is the first rule, so the smaller of two masks is the better one to break.
"""

from typing import Any, NamedTuple

import numpy as np

from rerank_worker.ranking.native.jit import Array, allocating, inline, separate

# The kinds of rule.
CAP = 0
PIN = 1
# An exclusive pin adds a rule of this kind, which keeps its matches out of other positions.
ONLY_AT = 2
QUOTA = 3
DEDUPE = 4
TOTAL = 5

# The columns of `Rules.table`.
KIND = 0
# The max of a cap or a total, the min of a quota, or the similarity of a dedupe.
LIMIT = 1
# A cap's window, or 0 if it has none.
WINDOW = 2
# A dedupe's source of similarity, as `similarity_by` takes it.
SOURCE = 3

# A mask has a bit for each rule, and must fit in a signed 64-bit integer.
MAX_CONSTRAINTS = 62


def _mask(flags: Array) -> int:
    """Returns the mask of the rules whose flag is set."""
    return sum(1 << bit for bit, is_set in enumerate(flags[::-1].tolist()) if is_set)


class Rules(NamedTuple):
    """The constraints of one event.

    A batch has one for all its events, from which `rules_of` cuts each event's own. There, `table`
    and `positions` have one more dimension, which comes first and is by event.
    """

    # By rule: its KIND, LIMIT, WINDOW and SOURCE.
    table: Array
    # By row and rule: 1 or 0 for whether the row matches a pin or a quota, or what it adds to a
    # total.
    amounts: Array
    # By rule and position in the list: whether the pin is about that position.
    positions: Array
    # By row and rule: where in `codes` the row's groups for a cap begin, and how many there are.
    groups: Array
    # The codes of those groups. A group is what a cap counts: a value, a combination of values,
    # or all of the cap's matches.
    codes: Array
    # The rows of the history before its remembered part, for windowed caps to look back on.
    earlier: Array
    # A column for each rule: for a total, the rows in order of what they add to it, least first.
    # The array is empty unless there is a quota too.
    cheapest_first: Array
    # Every group's code is below this.
    group_count: int
    # The mask of the hard rules.
    hard: int

    def bit(self, rule: int) -> int:
        """Returns the mask that holds only this rule."""
        return 1 << (len(self.table) - 1 - rule)

    def mask_of(self, kind: int) -> int:
        """Returns the mask of all the rules of one kind."""
        mask = 0
        for rule in range(len(self.table)):
            mask = 2 * mask + int(self.table[rule, KIND] == kind)
        return mask

    def needing_more_than(self, length: int, k: int) -> int:
        """Returns the mask of the pins and quotas that need over `length` of a list's k slots."""
        kinds = self.table[:, KIND]
        pins = (kinds == PIN) & self.positions[:, length:k].any(axis=1)
        quotas = (kinds == QUOTA) & (self.table[:, LIMIT] > length)
        return _mask(pins | quotas)

    def about_position(self) -> bool:
        """Returns whether a rule depends on the list's order, as a pin or a windowed cap does."""
        return bool(self.mask_of(PIN) or self.table[:, WINDOW].any())


NO_RULES = Rules(
    table=np.zeros((0, 4)),
    amounts=np.zeros((0, 0)),
    positions=np.zeros((0, 0), np.bool_),
    groups=np.zeros((0, 0, 2), np.int32),
    codes=np.zeros(0, np.int32),
    earlier=np.zeros(0, np.int64),
    cheapest_first=np.zeros((0, 0), np.int64),
    group_count=0,
    hard=0,
)
NO_BATCH_RULES = NO_RULES._replace(table=NO_RULES.table[None], positions=NO_RULES.positions[None])


def rules_of(batch: Rules, history: Array, event: Any, number: int) -> Rules:
    """Returns one event's part of a batch's rules. `history` is that of the batch's candidates."""
    first_row = event["first_row"]
    end_row = first_row + event["rows"]
    first_recent = event["first_recent"]
    # With no rules, all events share one empty entry.
    entry = min(number, len(batch.table) - 1)
    return Rules(
        batch.table[entry],
        batch.amounts[first_row:end_row],
        batch.positions[entry],
        batch.groups[first_row:end_row],
        batch.codes,
        history[first_recent : first_recent + event["recent"] - event["remembered"]],
        batch.cheapest_first[first_row:end_row],
        batch.group_count,
        batch.hard,
    )


@inline
def has_rules(rules: Rules) -> bool:
    return len(rules.table) > 0


# These are the same functions, compiled for kernels to call.
compiled_rules_of = allocating(rules_of)
bit_of = inline(Rules.bit)
rules_of_kind = separate(Rules.mask_of)


@separate
def lasting_rules(rules: Rules) -> int:
    """Returns the hard rules that keep a candidate out of every slot if they keep it out of one."""
    lasting = rules_of_kind(rules, DEDUPE) | rules_of_kind(rules, TOTAL)
    for rule in range(len(rules.table)):
        if rules.table[rule, KIND] == CAP and not rules.table[rule, WINDOW]:
            lasting |= bit_of(rules, rule)
    return lasting & rules.hard
