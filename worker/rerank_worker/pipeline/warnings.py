"""What the lists have to say for themselves."""

from collections.abc import Iterator

import numpy as np

from rerank_worker.pipeline.prepare import Prepared
from rerank_worker.ranking.batch import Selections
from rerank_worker.ranking.masks import count_ranked
from rerank_worker.ranking.similarity import featured

Warnings = dict[str, str]  # each code's message
# The name of something that a profile reads, and how many of each event's candidates have it.
type _Presence = tuple[str, list[int]]


def warnings_of(prepared: Prepared, selections: Selections) -> list[Warnings]:
    """Returns each event's warnings."""
    profile = prepared.profile
    rules = prepared.rules
    hard = prepared.batch.rules.hard
    sources = _sources(prepared) if profile.expects_every_source else []
    fields = list(_fields(prepared)) if rules.rules else []
    ks = selections.layout["k"].tolist()
    all_warnings = prepared.scores.warnings
    for number, figures in enumerate(selections.lists.tolist()):
        length, broken_rules, eligible, no_features, ending_rules, over_budget = figures
        warnings = all_warnings[number]
        has_candidates = prepared.events[number].count
        if no_features and profile.tells_apart_by and eligible:
            problem = f"no candidate has {profile.tells_apart_by}"
            warnings["no_features"] = f"{problem}, so they are in score order"
        elif sources and has_candidates and (missing := _missing(sources, number)):
            warnings["similarity_missing"] = f"no candidate has {missing}"
        if fields and has_candidates and (missing := _missing(fields, number)):
            warnings["rule_field_missing"] = f"no candidate has {missing}"
        if number in prepared.blind_caps:
            caps = ", ".join(prepared.blind_caps[number])
            warnings["history_unknown"] = f"{caps} could not count a history that has only ids"
        if relaxed := broken_rules & ~hard:
            warnings["rule_relaxed"] = f"{', '.join(rules.labels(relaxed))} gave way"

        possible = min(ks[number], eligible)
        if length < possible:
            cause = f", because of {', '.join(rules.labels(ending_rules))}" if ending_rules else ""
            warnings["short_list"] = f"only {length} of {possible} slots could be filled{cause}"
        elif ks[number] and not eligible and (bans := _bans_in(prepared, number)):
            warnings["short_list"] = f"no candidate is left after {bans}"
        elif unmet := broken_rules & hard:
            labels = ", ".join(rules.labels(unmet))
            warnings["short_list"] = f"too few candidates or slots to keep {labels}"
        if over_budget:
            problem = "no set within the budget was found"
            warnings["budget_exceeded"] = f"{problem}; this is the least similar"
    return all_warnings


def _missing(presences: list[_Presence], event: int) -> str:
    return ", ".join([name for name, counts in presences if not counts[event]])


def _sources(prepared: Prepared) -> list[_Presence]:
    if prepared.events[0].envelope.similarity is not None:
        return []
    return [(name, _counts_with(prepared, name)) for name in prepared.profile.sources]


def _counts_with(prepared: Prepared, source: str) -> list[int]:
    """Returns a number for each event, which is 0 only if no candidate has this source."""
    items = prepared.items
    if source == "embedding":
        _, scales = items.vectors
        return items.counts(scales > 0) if len(scales) else [0] * len(prepared.events)
    if source == "text":
        events = enumerate(prepared.events)
        return [any(prepared.texts.get(number, [])[: event.count]) for number, event in events]
    return items.counts(items.having_any(source))


def _fields(prepared: Prepared) -> Iterator[_Presence]:
    items = prepared.items
    for field in prepared.rules.fields:
        if field != "id":
            name = field if field.isprintable() and len(field) <= 64 else repr(field[:64])
            yield name, items.counts(items.having_any(field))
    # A dedupe's attribute is among the fields above.
    sources = [dedupe.by for dedupe in prepared.rules.dedupes() if not dedupe.fields]
    for source in dict.fromkeys(sources):
        if source is None:
            each = map(prepared.batch.__getitem__, range(len(prepared.batch)))
            counts = [
                np.count_nonzero(featured(one.features, one.candidates.order)) for one in each
            ]
            yield f"{' or '.join(prepared.profile.sources)} to dedupe by", list(map(int, counts))
        else:
            yield f"{source} to dedupe by", _counts_with(prepared, source)


def _bans_in(prepared: Prepared, event: int) -> str:
    """Returns the names of the bans that left out any of an event's candidates."""
    layout = prepared.batch.layout
    order = prepared.scores.by_score.order
    excluded = prepared.matches.excluded
    labels = [label for label, rows in excluded if count_ranked(layout, order, rows)[event]]
    return ", ".join(dict.fromkeys(labels))
