"""A finished job as a diversified list and a metric event."""

from typing import Any

from rerank_worker.pipeline.request import Request
from rerank_worker.ranking.metrics import Measures, Variety
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.strategy import Selection
from rerank_worker.ranking.text import distinct_n

Document = dict[str, Any]


def _heading(job: Request) -> Document:
    """What the list and its metric event both start with."""
    plan = job.plan
    fields = {
        "schema_version": 1,
        "request_id": job.event.request_id,
        "profile": plan.name,
        "strategy": plan.strategy,
        "config_version": plan.version,
    }
    if job.experiment is not None:
        fields.update(experiment=job.experiment, variant=plan.name)
    return fields


def diversified_list(
    job: Request, ranking: tuple[Selection, Measures], explain: bool = False
) -> Document:
    selection, measures = ranking
    event, rows = job.event, selection.rows.tolist()
    ids = event.candidates["id"]
    scores = event.candidates.get("score") or [None] * len(ids)
    items = [
        {"id": ids[row], "score": scores[row], "rank": rank, "original_rank": original}
        for rank, row, original in zip(
            range(1, len(rows) + 1), rows, measures.original_ranks.tolist(), strict=True
        )
    ]
    if payloads := job.items.field("payload", rows):
        for item, payload in zip(items, payloads, strict=True):
            if payload is not None:
                item["payload"] = payload
    result = _heading(job)
    if event.user_id is not None:
        result["user_id"] = event.user_id
    result["items"] = items
    result["warnings"] = [{"code": code, "message": text} for code, text in job.warnings.items()]
    if event.context is not None:
        result["context"] = event.context
    if explain:
        _explain(job, selection, result)
    return result


def _explain(job: Request, selection: Selection, result: Document) -> None:
    """Adds to each item its relevance, its gain, and the rules that decided it."""
    rulebook = job.plan.rulebook
    picks = zip(result["items"], selection.rows, selection.gains, selection.deciders, strict=True)
    for item, row, gain, deciders in picks:
        rules = rulebook.names(int(deciders)) if rulebook else []
        rules += [name for name, (_, rows) in job.rules.boosts.items() if rows[row]]
        relevance = float(job.problem.pool.relevance[row])
        item["explain"] = {
            "relevance": round(relevance, 6),
            "gain": round(float(gain), 6),
            "rules": rules,
        }


def metric_event(job: Request, ranking: tuple[Selection, Measures]) -> Document:
    selection, measures = ranking
    metric = {
        **_heading(job),
        "outcome": "ok",
        "candidates": job.items.count,
        "returned": len(selection.rows),
        "before": _variety(job, measures.before, measures.top),
        "after": _variety(job, measures.after, selection.rows),
        "relevance_kept": measures.relevance_kept,
        "overlap": measures.overlap,
        "warnings": list(job.warnings),
    }
    if found := job.items.found:
        unknown = found.unknown
        metric["unknown_items"] = 0 if unknown is None else int(unknown[: job.items.count].sum())
    return metric


def _variety(job: Request, variety: Variety, rows: Array) -> Document:
    coverage, entropy, gini, ild, max_similarity = variety
    paired = ild == ild  # not NaN
    figures: Document = {
        "coverage": coverage or None,
        "entropy": entropy if coverage else None,
        "gini": gini if coverage else None,
        "ild": ild if paired else None,
        "max_similarity": max_similarity if paired else None,
    }
    if n := job.plan.profile.distinct_n:
        figures["distinct_n"] = distinct_n(job.items.field("text", rows.tolist()) or (), n)
    return figures
