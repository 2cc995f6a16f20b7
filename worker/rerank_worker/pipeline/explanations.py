"""Why each item was picked, and why each other candidate was not."""

from typing import Any

import numpy as np

from rerank_worker.formats.typed.columns import take
from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.ranking.batch import Selections
from rerank_worker.ranking.candidates import EXCLUDED, SHOWN
from rerank_worker.ranking.constraints import DEDUPE, KIND, SOURCE
from rerank_worker.ranking.masks import count_blocked, count_ranked
from rerank_worker.ranking.native.jit import Array
from rerank_worker.ranking.similarity import BY_SIMILARITY, most_similar
from rerank_worker.ranking.stages import Stage
from rerank_worker.ranking.strategy import RankingInput, Selection

Document = dict[str, Any]


def rule_counts(prepared: Prepared, selections: Selections) -> list[dict[str, int]]:
    """Returns, by event and rule's name, how many candidates the rule excluded or blocked."""
    layout = selections.layout
    rules = prepared.rules
    order = prepared.scores.by_score.order
    columns = [
        (label, count_ranked(layout, order, rows).tolist())
        for label, rows in prepared.matches.excluded
    ]
    if rules.constraints:
        blocked = count_blocked(layout, selections.blocked_by, len(rules.constraints))
        columns += zip([each.label for each in rules.constraints], blocked.T.tolist(), strict=True)
    zeros = dict.fromkeys([each.label for each in rules.rules], 0)
    all_counts = [zeros.copy() for _ in range(len(layout))]
    for label, column in columns:
        for counts, count in zip(all_counts, column, strict=True):
            counts[label] += count
    return all_counts


def add_explanation(result: Document, prepared: Prepared, event: int, selection: Selection) -> None:
    """Adds to one event's list each pick's reasons, and an entry for each other candidate."""
    given = prepared.batch[event]
    own = prepared.items.rows.candidates_of(event)
    picks = zip(
        result["items"],
        selection.rows.tolist(),
        given.candidates.relevance[selection.rows].tolist(),
        selection.gains.tolist(),
        selection.deciding_rules.tolist(),
        strict=True,
    )
    boosts = [(label, matched[own]) for label, _, matched in prepared.matches.boosted]
    for item, row, relevance, gain, mask in picks:
        rules = prepared.rules.labels(mask) if mask else []
        rules += [label for label, matched in boosts if matched[row]]
        item["explain"] = {"relevance": round(relevance, 6), "gain": round(gain, 6), "rules": rules}
    result["passed_over"] = _passed_over(prepared, event, given, selection)


def _passed_over(
    prepared: Prepared, event: int, given: RankingInput, selection: Selection
) -> list[Document]:
    """Returns an entry for each candidate that is not in the list, in the order they were sent."""
    ids = _ids_by_row(prepared, event)
    count = prepared.events[event].count
    first = prepared.items.rows.candidates_of(event).start
    is_ranked = np.zeros(count, np.bool_)
    is_ranked[given.candidates.order] = True
    is_other = np.ones(count, np.bool_)
    is_other[selection.rows] = False
    others = is_other.nonzero()[0]
    rivals = _rivals(prepared.profile.stages(None)[-1], given, others, selection.rows).tolist()
    dedupes = given.rules.mask_of(DEDUPE)
    originals = _originals(given, selection) if dedupes else {}

    # These are lists, as NumPy is slow to give one value at a time.
    ranked = is_ranked.tolist()
    status = given.candidates.status.tolist()
    masks = selection.blocked_by.tolist() or [0] * count
    entries = []
    for row, rival in zip(others.tolist(), rivals, strict=True):
        entry = {"id": ids[row], "reason": "outranked"}
        if not ranked[row]:
            entry["reason"] = _why_unranked(prepared, event, first + row)
        elif status[row] == EXCLUDED:
            rule = next(label for label, rows in prepared.matches.excluded if rows[first + row])
            entry |= {"reason": "excluded", "rule": rule}
        elif status[row] == SHOWN:
            entry["reason"] = "history"
        elif mask := masks[row]:
            entry |= {"reason": "rule", "rule": prepared.rules.labels(mask & dedupes or mask)[0]}
            if originals.get(row, -1) >= 0:
                entry["similar_to"] = ids[originals[row]]
        elif rival >= 0:
            entry["similar_to"] = ids[rival]
        entries.append(entry)
    return entries


def _ids_by_row(prepared: Prepared, event: int) -> list[Any]:
    rows = prepared.items.rows
    batch = prepared.items.batch
    own = rows.of_event(event)
    count = prepared.events[event].count
    ids = take(batch.candidates["id"], own[:count])
    if batch.history:
        ids += take(batch.history["id"], rows.recent_places[own[count:] - rows.candidates])
    return ids


def _why_unranked(prepared: Prepared, event: int, candidate: int) -> str:
    scores = prepared.scores
    if scores.dropped is not None and scores.dropped[candidate]:
        return "unknown"
    if np.isnan(scores.values[candidate]):
        return "no_score"
    is_masked = scores.values[candidate] <= prepared.batch.layout["mask_below"][event]
    return "masked" if is_masked else "duplicate"


def _rivals(stage: Stage, given: RankingInput, rows: Array, picks: Array) -> Array:
    """Returns the pick that is most like each row, in the way that this stage sees items."""
    source = stage.field if stage.strategy.reads == "field" else BY_SIMILARITY
    others = picks[:0] if stage.strategy.reads == "nothing" else picks
    return most_similar(given.features, source, rows, others)


def _originals(given: RankingInput, selection: Selection) -> dict[int, int]:
    """Returns, by each row that a dedupe blocked, the pick or item of the history most like it.

    Where several dedupes blocked a row, the first one's source decides, as that rule is named.
    """
    table = given.rules.table
    kept = np.append(given.candidates.history, selection.rows)
    originals: dict[int, int] = {}
    for rule in np.flatnonzero(table[:, KIND] == DEDUPE).tolist():
        rows = np.flatnonzero(selection.blocked_by & given.rules.bit(rule))
        nearest = most_similar(given.features, int(table[rule, SOURCE]), rows, kept)
        originals = dict(zip(rows.tolist(), nearest.tolist(), strict=True)) | originals
    return originals
