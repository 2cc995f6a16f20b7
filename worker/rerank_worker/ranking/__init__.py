"""The ranking itself: it takes arrays of scores and features, and returns the rows to list.

Start at `strategies/mmr.py`, the simplest strategy that diversifies. Then read:

- `strategy` and `slate`, for what a strategy is given and what it must provide;
- `layout` and `batch`, for how the events of a batch share one set of arrays;
- `greedy`, the loop that most strategies share, with its helpers `scan` and `search`;
- `similarity` and `bitsets`, which say how alike two items are;
- `constraints` and `rule_checks`, which keep the business rules;
- `dead_ends`, which searches for a full list when the rules have ended one early;
- `stages`, which chains strategies, and `metrics`, which measures a list.

Much of this package is compiled by numba, with the decorators in `native/jit.py`. Compiled code
cannot assign to a field of a named tuple, so a number that changes is kept in an array. An array
that is described as "by row" has one entry for each row, and likewise "by item" or "by slot".
"""
