"""What a batch could cost to rank and to answer. A unit of work is about a nanosecond."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rerank_worker.config import prices
from rerank_worker.config.prices import Price
from rerank_worker.formats.events import Event
from rerank_worker.formats.typed.columns import as_list
from rerank_worker.pipeline.features import Texts
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import FALLBACK_SHARES, CompiledProfile
from rerank_worker.pipeline.rows import Rows
from rerank_worker.pipeline.rules import CompiledRules
from rerank_worker.ranking.constraints import CAP, ONLY_AT, PIN, QUOTA, TOTAL
from rerank_worker.ranking.dead_ends import effort
from rerank_worker.ranking.rule_checks import steps_to_compare
from rerank_worker.ranking.similarity import Features
from rerank_worker.ranking.stages import Stage
from rerank_worker.ranking.strategy import Size, comparisons_ns

# These kinds of rule, if hard, can end a list in a way that starts a search.
_SEARCHED_KINDS = (CAP, PIN, ONLY_AT, QUOTA)
_NUMBER_BYTES = 8
# A strategy that compares all pairs holds up to this many matrices at once.
_ALL_PAIRS_MATRICES = 7
# Edit distance takes 64 letters of one text at a time, against each letter of the other. It finds a
# Latin-1 letter in a table, and any other in a hash table whose keys may collide.
_LETTERS_AT_A_TIME = 64
_LATIN_STEP_NS = 6
_OTHER_STEP_NS = 40
_PAIR_OF_TEXTS_NS = 100
# Its tables take this much for each letter of the text that it is comparing.
_TABLE_BYTES_PER_LETTER = 80


class Largest(NamedTuple):
    """The most that any event of a batch has of each thing. Every event is charged for that."""

    candidates: int
    rows: int
    remembered: int
    k: int
    explains: bool


def largest_of(rows: Rows, events: Sequence[Event], explains: bool) -> Largest:
    layout = rows.layout
    candidates = max(layout["candidates"].tolist())
    recent = max(layout["recent"].tolist()) if rows.recent else 0
    remembered = max(layout["remembered"].tolist()) if recent else 0
    explains = explains or any(event.envelope.explain for event in events)
    return Largest(candidates, candidates + recent, remembered, max(layout["k"].tolist()), explains)


def pay_for_the_rest(
    largest: Largest,
    features: Features,
    items: Items,
    texts: Texts,
    profile: CompiledProfile,
    rules: CompiledRules,
) -> None:
    """Pays for answering, ranking and comparing texts, before any of them is done."""
    budget = items.budget
    events = len(items.batch.events)
    _pay_for_answers(items, largest.k * events, largest.explains)
    work, memory = _ranking_cost(largest, features, items, profile, rules)
    attempts = 1 + len(FALLBACK_SHARES) if profile.config.min_relevance else 1
    budget.pay_for_ranking(work * attempts * events, memory)
    for own in texts.values():
        budget.limits.check_all_pairs(largest.candidates)
        budget.pay_for_ranking(*_text_cost(own))
    if texts and events > 1:
        budget.pay_for_ranking(0, items.rows.count * largest.rows * _NUMBER_BYTES)


def _text_cost(texts: Sequence[str | None]) -> Price:
    """Returns the cost of comparing every text with every other."""
    lengths = [len(text) for text in texts if text]
    letters = sum(lengths)
    latin_letters = sum(len(text.encode("latin-1", "ignore")) for text in texts if text)
    pass_ns = latin_letters * _LATIN_STEP_NS + (letters - latin_letters) * _OTHER_STEP_NS
    passes = letters / _LETTERS_AT_A_TIME + len(texts)
    pairs = len(texts) ** 2
    # Each pair is compared once, and not both ways.
    work = passes * pass_ns / 2 + pairs * _PAIR_OF_TEXTS_NS
    return Price(work, pairs * _NUMBER_BYTES + max(lengths) * _TABLE_BYTES_PER_LETTER)


def _pay_for_answers(items: Items, picks: int, explains: bool) -> None:
    """Pays for what the answers may hold beyond the events' own bytes."""
    if items.lookup and picks and len(sizes := items.lookup.json_sizes()):
        items.budget.pay(prices.STORED_JSON_BYTE, np.sort(sizes)[-picks:].sum())
    if explains:
        batch = items.batch
        ids = as_list(batch.candidates["id"]) + (batch.history["id"] if batch.history else [])
        longest_id = max(map(len, map(str, ids)), default=0)
        items.budget.pay(prices.EXPLAINED_ROW, items.rows.candidates)
        # Every entry may name the same pick as the one that it is similar to.
        items.budget.pay(prices.EXPLAINED_ID_LETTER, items.rows.candidates * longest_id)


def _ranking_cost(
    largest: Largest,
    features: Features,
    items: Items,
    profile: CompiledProfile,
    rules: CompiledRules,
) -> Price:
    """Returns one event's worst case, in which no candidate can ever be skipped."""
    count = largest.candidates
    k = min(largest.k, count)
    if not k:
        return Price(0, 0)
    remembered = largest.remembered
    sets = features.sets
    dedupes = rules.dedupes()
    # A dedupe may compare a set field that the similarity does not weigh.
    compared_fields = max(len(features.set_weights), 1 if dedupes else 0)
    widest = min(sets.max_size * compared_fields, len(sets.codes) / k)
    values = len(sets.codes) / items.rows.candidates + widest
    has_matrix = bool(len(features.matrix) or profile.text_weight)
    dimensions: int = features.vectors.shape[1]
    comparison = 15 + 3 * values + dimensions / 3 + 20 * has_matrix
    work = k * k * comparison
    step_ns = 5 + values
    may_search = False
    if rules.rules:
        kinds = [each.kind for each in rules.constraints]
        # At each slot, each quota may check every candidate to find its cheapest for each total.
        checks = len(kinds) * k * (1 + kinds.count(QUOTA) * kinds.count(TOTAL))
        work += (checks + len(rules.rules)) * largest.rows * step_ns
        may_search = any(each.hard and each.kind in _SEARCHED_KINDS for each in rules.constraints)
    # Each dedupe compares every candidate with every pick, and so does an explanation.
    passes = max(len(dedupes), 1 if largest.explains else 0)
    work += passes * 2 * count * (k + remembered) * comparison
    most_numbers = 0
    for stage in profile.stages(None):
        kept = min(max(stage.keep, k), count)
        size = Size(count + remembered, kept + remembered, comparison, sets.width)
        if stage.strategy.all_pairs:
            items.budget.limits.check_all_pairs(count)
            numbers = size.candidates * (size.candidates * _ALL_PAIRS_MATRICES + dimensions)
            most_numbers = max(most_numbers, numbers)
        elif stage.strategy.keeps_pairs:
            most_numbers = max(most_numbers, size.candidates * size.picks)
        stage_ns = stage.strategy.work_ns(size, stage.options)
        work += stage_ns
        if may_search:
            steps_per_check = len(rules.constraints) + len(dedupes) * steps_to_compare(dimensions)
            steps = effort.list_steps(count, k, steps_per_check)
            list_ns = _greedy_ns(stage, size, stage_ns) * (k + remembered) / size.picks
            work += stage.strategy.greedy_runs * _search_ns(k, steps, step_ns, list_ns)
        count = kept
    # The loop keeps a copy of each pick's embedding.
    most_numbers += (k + remembered) * dimensions
    return Price(work, most_numbers * _NUMBER_BYTES)


def _greedy_ns(stage: Stage, size: Size, stage_ns: float) -> float:
    """Returns how much of a stage's worst time, `stage_ns`, one run of the greedy loop takes."""
    if stage.strategy.picks_a_set:
        return comparisons_ns(size, stage.options)
    if stage.strategy.all_pairs:
        # The pairs are compared only once, before the loop.
        return stage_ns - stage.strategy.work_ns(size._replace(picks=0), stage.options)
    return stage_ns


def _search_ns(k: int, list_steps: int, step_ns: float, list_ns: float) -> float:
    """Returns the worst time of a search for a full list, and of making that list.

    One list takes the rules `list_steps` steps of `step_ns` each, and the strategy `list_ns`.
    """
    # A larger list is searched only once exclusions or a lower k have brought it to the limit.
    steps = min(list_steps, effort.MAX_LIST_STEPS)
    # One search finds a full list, and another the best. If the first finds none, both may run for
    # the list that is tried again at its own length. After that, each slot is checked twice more.
    rule_steps = 3 * effort.step_limit(steps) + 2 * steps
    # The strategy picks again after each refusal, and twice for each slot when those are used up.
    lists = 2 + effort.max_refusals(k) / k
    return rule_steps * step_ns + lists * list_ns * steps / list_steps
