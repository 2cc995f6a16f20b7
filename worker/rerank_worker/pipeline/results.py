"""A ranked request as two documents: the diversified list, and its metric event."""

from itertools import count
from typing import Any

import numpy as np

from rerank_worker.pipeline import explanations
from rerank_worker.pipeline.request import Ranking, Request
from rerank_worker.pipeline.warnings import Warnings
from rerank_worker.ranking.metrics import Diversity
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.text import distinct_n

Document = dict[str, Any]


def diversified_list(request: Request, ranking: Ranking, warnings: Warnings) -> Document:
    event, (selection, measures) = request.event, ranking
    ids, rows = event.candidates["id"], selection.rows.tolist()
    scores = request.scores.returned or [None] * len(ids)
    items = [
        {"id": ids[row], "score": scores[row], "rank": rank, "original_rank": original}
        for rank, row, original in zip(count(1), rows, measures.original_ranks.tolist())
    ]
    if payloads := request.items.field("payload", rows):
        for item, payload in zip(items, payloads, strict=True):
            if payload is not None:
                item["payload"] = payload
    result = _heading(request)
    if event.user_id is not None:
        result["user_id"] = event.user_id
    result["items"] = items
    result["warnings"] = [{"code": code, "message": text} for code, text in warnings.items()]
    if event.context is not None:
        result["context"] = event.context
    if request.explains:
        for item, reasons in zip(
            items, explanations.explain_picks(request, selection), strict=True
        ):
            item["explain"] = reasons
        result["passed_over"] = explanations.passed_over(request, selection)
    return result


def metric_event(request: Request, ranking: Ranking, warnings: Warnings) -> Document:
    items, (selection, measures) = request.items, ranking
    metric = {
        **_heading(request),
        "outcome": "ok",
        "candidates": items.count,
        "returned": len(selection.rows),
        "before": _diversity(request, measures.before, measures.top),
        "after": _diversity(request, measures.after, selection.rows),
        "relevance_kept": measures.relevance_kept,
        "overlap": measures.overlap,
        "warnings": list(warnings),
    }
    if items.lookup:
        unknown = () if items.unknown is None else items.unknown[: items.count]
        metric["unknown_items"] = int(np.count_nonzero(unknown)) if len(unknown) else 0
    if request.rules.rules:
        metric["rules"] = explanations.rule_counts(request, selection)
    return metric


def _heading(request: Request) -> Document:
    """What the list and its metric event both start with."""
    profile = request.profile
    fields = {
        "schema_version": 1,
        "request_id": request.event.request_id,
        "profile": profile.name,
        "strategy": profile.strategy,
        "config_version": profile.version,
    }
    if request.experiment is not None:
        fields.update(experiment=request.experiment, variant=profile.name)
    return fields


def _diversity(request: Request, diversity: Diversity, rows: Array) -> Document:
    coverage, entropy, gini, ild, max_similarity, ranked_ild = diversity
    paired = ild == ild  # not NaN
    figures: Document = {
        "coverage": coverage or None,
        "entropy": entropy if coverage else None,
        "gini": gini if coverage else None,
        "ild": ild if paired else None,
        "max_similarity": max_similarity if paired else None,
        "ranked_ild": ranked_ild if paired else None,
    }
    if n := request.profile.config.distinct_n:
        figures["distinct_n"] = distinct_n(request.items.field("text", rows.tolist()) or (), n)
    return figures
