"""The figures of a metric event."""

import math
from collections import Counter
from itertools import combinations
from statistics import fmean

from tests.reference.items import by_score, normalized


def before(problem, picks):
    return by_score(problem.eligible)[: len(picks)]


def figures(problem, items):
    """The diversity figures that are defined for a list."""
    found = {}
    if counts := Counter(category for item in items for category in item.values("categories")):
        total = counts.total()
        offered = set().union(*(item.values("categories") for item in problem.items))
        spread = sum(abs(counts[a] - counts[b]) for a in offered for b in offered)
        found["coverage"] = len(counts)
        found["entropy"] = -sum(n / total * math.log2(n / total) for n in counts.values())
        found["gini"] = spread / (2 * len(offered) * total)
    if len(items) > 1 and any(map(problem.has_features, items)):
        similarities = [problem.sim(a, b) for a, b in combinations(items, 2)]
        found["ild"] = 1 - sum(similarities) / len(similarities)
        found["max_similarity"] = max(similarities)
        discounts = {rank: 1 / math.log2(rank + 1) for rank in range(2, len(items) + 1)}
        found["ranked_ild"] = sum(
            discount * fmean(1 - problem.sim(items[rank - 1], above) for above in items[: rank - 1])
            for rank, discount in discounts.items()
        ) / sum(discounts.values())
    return found


def relevance_kept(problem, picks):
    scores = normalized([item.score for item in problem.items])
    gain = dict(zip(problem.items, scores, strict=True))

    def dcg(items):
        return sum(gain[item] / math.log2(rank + 1) for rank, item in enumerate(items, 1))

    best = dcg(before(problem, picks))
    return dcg(picks) / best if best else 1.0


def overlap(problem, picks):
    return len(set(before(problem, picks)) & set(picks)) / len(picks)
