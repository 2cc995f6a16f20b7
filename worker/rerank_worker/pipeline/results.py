"""A ranked batch as two documents for each event: its diversified list, and its metric event."""

from collections.abc import Sequence
from itertools import islice, repeat
from typing import Any

from rerank_worker.formats.typed.columns import take
from rerank_worker.pipeline.explanations import add_explanation, rule_counts
from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.pipeline.rank import Ranking
from rerank_worker.pipeline.warnings import Warnings
from rerank_worker.ranking.metrics import AFTER, BEFORE, OVERLAP, RELEVANCE_KEPT
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.text import distinct_n

Document = dict[str, Any]


def headings(prepared: Prepared, experiments: Sequence[str | None]) -> list[Document]:
    """Returns what each event's list and metric event both start with."""
    profile = prepared.profile
    documents = []
    for request_id, experiment in zip(prepared.batch.request_ids, experiments, strict=True):
        heading = {
            "schema_version": 1,
            "request_id": request_id,
            "profile": profile.name,
            "strategy": profile.strategy,
            "config_version": profile.version,
        }
        if experiment is not None:
            heading["experiment"] = experiment
            heading["variant"] = profile.name
        documents.append(heading)
    return documents


def diversified_lists(
    prepared: Prepared, ranking: Ranking, headings: list[Document], warnings: list[Warnings]
) -> list[Document]:
    """Returns each event's list. Only its picks become Python objects."""
    selections, measures = ranking
    picked = measures.picked
    returned = prepared.scores.returned
    ids = iter(take(prepared.items.batch.candidates["id"], picked))
    scores = iter(take(returned, picked)) if returned else repeat(None)
    original_ranks = iter(measures.original_ranks.tolist())
    payloads = iter(prepared.items.field("payload", picked) or ())
    has_payloads = "payload" in prepared.items.batch.candidates or prepared.items.lookup

    lists = []
    lengths = selections.lists["length"].tolist()
    for event, heading, own_warnings, length in zip(
        prepared.events, headings, warnings, lengths, strict=True
    ):
        # The range comes first, so that its end takes nothing from the other events' picks.
        picks = zip(range(1, length + 1), ids, scores, original_ranks, strict=False)
        items = [
            {"id": item, "score": score, "rank": rank, "original_rank": original_rank}
            for rank, item, score, original_rank in picks
        ]
        if has_payloads:
            for item, payload in zip(items, payloads, strict=False):
                if payload is not None:
                    item["payload"] = payload
        envelope = event.envelope
        result = heading.copy()
        if envelope.user_id is not None:
            result["user_id"] = envelope.user_id
        result["items"] = items
        result["warnings"] = [
            {"code": code, "message": text} for code, text in own_warnings.items()
        ]
        if envelope.context is not None:
            result["context"] = envelope.context
        lists.append(result)

    if prepared.explains or any(event.envelope.explain for event in prepared.events):
        for number, selection in enumerate(selections):
            if prepared.explains or prepared.events[number].envelope.explain:
                add_explanation(lists[number], prepared, number, selection)
    return lists


def metric_events(
    prepared: Prepared, ranking: Ranking, headings: list[Document], warnings: list[Warnings]
) -> list[Document]:
    """Returns each event's metric event, less its time and what only Kafka knows."""
    selections, measures = ranking
    lengths = selections.lists["length"].tolist()
    each = zip(prepared.events, headings, warnings, lengths, measures.figures.tolist(), strict=True)
    metrics = [
        {
            **heading,
            "outcome": "ok",
            "candidates": event.count,
            "returned": length,
            "before": _diversity(*figures[BEFORE]),
            "after": _diversity(*figures[AFTER]),
            "relevance_kept": figures[RELEVANCE_KEPT],
            "overlap": figures[OVERLAP],
            "warnings": list(own_warnings),
        }
        for event, heading, own_warnings, length, figures in each
    ]
    if prepared.profile.config.distinct_n:
        _add_distinct_n(metrics, "before", prepared, measures.top)
        _add_distinct_n(metrics, "after", prepared, measures.picked)
    if prepared.items.lookup:
        for metric, count in zip(metrics, prepared.scores.unknown_counts, strict=True):
            metric["unknown_items"] = count
    if prepared.rules.rules:
        for metric, counts in zip(metrics, rule_counts(prepared, selections), strict=True):
            metric["rules"] = counts
    return metrics


def _diversity(
    coverage: float,
    entropy: float,
    gini: float,
    ild: float,
    max_similarity: float,
    ranked_ild: float,
) -> Document:
    # Only NaN differs from itself.
    has_pairs = ild == ild
    return {
        "coverage": int(coverage) or None,
        "entropy": entropy if coverage else None,
        "gini": gini if coverage else None,
        "ild": ild if has_pairs else None,
        "max_similarity": max_similarity if has_pairs else None,
        "ranked_ild": ranked_ild if has_pairs else None,
    }


def _add_distinct_n(metrics: list[Document], stage: str, prepared: Prepared, rows: Array) -> None:
    size = prepared.profile.config.distinct_n
    assert size
    texts = iter(prepared.items.field("text", rows) or ())
    for metric in metrics:
        metric[stage]["distinct_n"] = distinct_n(list(islice(texts, metric["returned"])), size)
