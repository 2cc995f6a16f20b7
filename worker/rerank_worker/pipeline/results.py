"""A finished request as a diversified list and a metric event."""

from itertools import count
from typing import Any

from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.metrics import FIGURES, Diversity, Measures
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.strategy import Selection
from rerank_worker.ranking.text import distinct_n

Document = dict[str, Any]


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


def diversified_list(
    request: Request, ranking: tuple[Selection, Measures], explain: bool = False
) -> Document:
    selection, measures = ranking
    event, rows = request.event, selection.rows.tolist()
    ids = event.candidates["id"]
    scores = event.candidates.get("score") or [None] * len(ids)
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
    result["warnings"] = [
        {"code": code, "message": text} for code, text in request.warnings.items()
    ]
    if event.context is not None:
        result["context"] = event.context
    if explain:
        _explain(request, selection, result)
    return result


def _explain(request: Request, selection: Selection, result: Document) -> None:
    """Adds to each item its relevance, its gain, and the rules that decided it."""
    compiled = request.profile.rules
    picks = zip(
        result["items"], selection.rows, selection.gains, selection.deciding_rules, strict=True
    )
    for item, row, gain, deciding_rules in picks:
        rules = compiled.names(int(deciding_rules)) if compiled else []
        rules += [name for name, (_, rows) in request.rules.boosts.items() if rows[row]]
        relevance = float(request.ranking_input.candidates.relevance[row])
        item["explain"] = {
            "relevance": round(relevance, 6),
            "gain": round(float(gain), 6),
            "rules": rules,
        }


def metric_event(request: Request, ranking: tuple[Selection, Measures]) -> Document:
    selection, measures = ranking
    metric = {
        **_heading(request),
        "outcome": "ok",
        "candidates": request.items.count,
        "returned": len(selection.rows),
        "before": _diversity(request, measures.before, measures.top),
        "after": _diversity(request, measures.after, selection.rows),
        "relevance_kept": measures.relevance_kept,
        "overlap": measures.overlap,
        "warnings": list(request.warnings),
    }
    if lookup := request.items.lookup:
        unknown = lookup.unknown
        metric["unknown_items"] = (
            0 if unknown is None else int(unknown[: request.items.count].sum())
        )
    return metric


def _diversity(request: Request, diversity: Diversity, rows: Array) -> Document:
    # NaN, which is unequal to itself, stands for null.
    figures = {name: x if x == x else None for name, x in zip(FIGURES, diversity, strict=True)}
    figures["coverage"] = figures["coverage"] or None
    if n := request.profile.config.distinct_n:
        figures["distinct_n"] = distinct_n(request.items.field("text", rows.tolist()) or (), n)
    return figures
