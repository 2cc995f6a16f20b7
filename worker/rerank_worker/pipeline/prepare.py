"""From a checked batch to the arrays that a strategy ranks. Every refusal is made here."""

from dataclasses import dataclass

from rerank_worker.catalog import Catalog
from rerank_worker.config import Settings, prices
from rerank_worker.config.budget import Budget
from rerank_worker.formats.events import Event, EventBatch
from rerank_worker.pipeline import cost
from rerank_worker.pipeline.cells import UnusableValue
from rerank_worker.pipeline.constraints import DedupeSources, as_arrays
from rerank_worker.pipeline.features import Texts, features_of, with_texts
from rerank_worker.pipeline.history import caps_without_history
from rerank_worker.pipeline.items import Items
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.request_rules import check_exclusions, with_request_rules
from rerank_worker.pipeline.rows import Rows
from rerank_worker.pipeline.rules import CompiledRules, Matches
from rerank_worker.pipeline.scoring import Scores
from rerank_worker.ranking.batch import Batch
from rerank_worker.ranking.candidates import Candidates, reordered
from rerank_worker.ranking.layout import lay_out
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.relevance import Scale


@dataclass(slots=True)
class Prepared:
    """A batch that has passed every check, with all that is needed to rank and to report on it.

    Attributes:
        texts: Each event's texts, if anything compares them.
        blind_caps: For each event, the soft caps that cannot count an item of its history.
        explains: Whether all the lists are explained, and not just those of events that ask.
    """

    profile: CompiledProfile
    rules: CompiledRules
    items: Items
    scores: Scores
    matches: Matches
    batch: Batch
    texts: Texts
    blind_caps: dict[int, list[str]]
    explains: bool

    @property
    def events(self) -> list[Event]:
        return self.items.batch.events


def prepare(
    events: EventBatch,
    profile: CompiledProfile,
    catalog: Catalog | None,
    settings: Settings,
    budget: Budget,
    explains: bool = False,
) -> Prepared:
    """Reads the items, scores them and matches the rules, having paid for that and for ranking.

    The events must have one `batch_key`. Raises `InputError` or `FieldError` if any is at fault.
    """
    first = events.events[0].envelope
    rules = with_request_rules(profile, events.events) if first.rules else profile.rules
    rows = _rows_of(events, profile, rules, budget)
    items = _read_items(events, rows, rules, catalog, budget)
    blind_caps = caps_without_history(rules.constraints, items) if rows.shown else {}
    if first.rules and catalog:
        check_exclusions(items, catalog, settings)
    budget.pay(prices.RULE_ON_A_ROW, len(rules.rules) * rows.count)

    features, targets = features_of(items, profile, rules.reads)
    scores = Scores(items, profile.config, settings.catalog.unknown_items == "drop")
    matches = Matches(rules, items, scores.by_score)
    candidates = _by_relevance(profile, rows, scores, matches)
    largest = cost.largest_of(rows, events.events, explains)
    batch = Batch(
        rows.layout,
        features,
        candidates,
        items=largest.rows,
        slots=largest.remembered + min(largest.k, largest.candidates),
        targets=targets,
        request_ids=[event.envelope.request_id for event in events.events],
    )
    if rules.constraints:
        similarity_is_set = profile.similarity_is_set or first.similarity is not None
        sources = DedupeSources(rules.reads.sets, similarity_is_set)
        batch.rules = as_arrays(rules.constraints, items, features.sets, sources)

    ranks_by_text = bool(profile.text_weight) and first.similarity is None
    texts = Texts.of(items) if ranks_by_text or rules.reads.texts else Texts()
    cost.pay_for_the_rest(largest, features, items, texts, profile, rules)
    if texts:
        batch.features = with_texts(features, texts, rows, profile.text_weight * ranks_by_text)
    return Prepared(profile, rules, items, scores, matches, batch, texts, blind_caps, explains)


def _rows_of(
    events: EventBatch, profile: CompiledProfile, rules: CompiledRules, budget: Budget
) -> Rows:
    config = profile.config
    limits = budget.limits
    default_k = min(config.k, limits.max_k)
    sizes = []
    for event in events.events:
        k = event.envelope.k
        if k is None:
            k = default_k
        elif k > limits.max_k:
            limits.check("max_k", k, "items", ("k",))
        sizes.append((event.count, event.shown, k))
    mask_below = -config.mask_above if config.lower_is_better else config.mask_below
    layout = lay_out(sizes, mask_below, rules.reads.lookback, config.history_window)
    shown = len(events.history["id"]) if events.history else 0
    return Rows(layout, len(events.candidates["id"]), shown)


def _read_items(
    events: EventBatch, rows: Rows, rules: CompiledRules, catalog: Catalog | None, budget: Budget
) -> Items:
    try:
        return Items(events, rows, rules.reads, catalog, budget)
    except UnusableValue as error:
        error.bans = [ban.label for ban in rules.bans if error.field in ban.where.tests]
        raise


def _by_relevance(
    profile: CompiledProfile, rows: Rows, scores: Scores, matches: Matches
) -> Candidates:
    """Returns the candidates in order of their normalised, blended and boosted relevance."""
    if profile.plain_relevance and not matches.boosted:
        return scores.by_score
    scale = Scale(rows.layout, scores.by_score)
    relevance = scores.by_score.relevance if profile.plain_relevance else scores.relevance(scale)
    return boosted(profile, rows, scores, matches, scale, relevance)


def boosted(
    profile: CompiledProfile,
    rows: Rows,
    scores: Scores,
    matches: Matches,
    scale: Scale,
    relevance: Array,
) -> Candidates:
    """Returns the candidates in order of this relevance, once the boosts have acted on it."""
    if profile.multiplies_relevance or matches.multiplies:
        relevance = scale.non_negative(relevance)
    relevance = matches.boost(relevance, rows)
    if profile.multiplies_relevance:
        # A boost may have added less than 0.
        relevance = scale.non_negative(relevance)
    return reordered(rows.layout, scores.by_score, relevance)
