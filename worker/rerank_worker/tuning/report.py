"""report.html: one file, which loads nothing else."""

from collections import defaultdict
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.tuning import wording
from rerank_worker.tuning.chart import frontier_chart
from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.study import Study
from rerank_worker.tuning.traffic import Case

SAMPLE_LISTS, SAMPLE_SLOTS, SAMPLE_LETTERS = 6, 20, 200
CATEGORIES = 16
_CARDS = ("coverage", "max_similarity", "ild", "catalog_coverage", "overlap")


def as_html(study: Study) -> str:
    pages = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(number=wording.number, change=wording.change, spread=wording.spread)
    goal = study.reported
    featured = study.recommended or max(study.eligible, key=study.choosing.assured)
    cards = dict.fromkeys([goal.metric, goal.relevance, *_CARDS])
    return pages.get_template("report.html").render(
        study=study,
        goal=goal,
        featured=featured,
        wording=wording,
        cards=[name for name in cards if name in study.metrics][:4],
        chart=frontier_chart(study),
        shares=_shares(study, featured),
        samples=_samples(study, featured),
    )


def _shares(study: Study, trial: Trial) -> list[tuple[str, float, float]]:
    """The largest categories, each with its share before and after."""
    before, after = defaultdict[str, float](float), defaultdict[str, float](float)
    baseline, cases = study.baseline, study.reported.cohort.cases
    profile = CompiledProfile(study.replay.name, baseline.setting.profile)
    for slots, each in (before, baseline), (after, trial):
        total = sum(len(each.rows(case)) for case in cases)
        for case in cases:
            items = study.replay.request(case, profile).items
            for names in items.categories(each.rows(case).tolist()):
                for name in names:  # an item spreads its slot evenly over its categories
                    slots[name] += 1 / len(names) / total
    rows = [(name, before.get(name, 0), after.get(name, 0)) for name in before | after]
    return sorted(rows, key=lambda row: -max(row[1:]))[:CATEGORIES]


def _samples(study: Study, featured: Trial) -> dict[str, Any]:
    """What the slider shows: a few held-out lists under every setting of every family."""
    cases = [case for case in study.reported.cohort.cases if len(study.baseline.rows(case))]
    cases = cases[:SAMPLE_LISTS]

    def step(trial: Trial) -> dict[str, Any]:
        setting, goal = trial.setting, study.reported
        gain = goal.cohort.ratio(trial, study.baseline, goal.metric)
        return {
            "label": setting.label,
            "effect": f"{goal.metric} {wording.change(gain)}, "
            f"{goal.relevance} {wording.change(goal.kept(trial))} on average",
            "featured": trial is featured,
            "lists": [trial.rows(case)[:SAMPLE_SLOTS].tolist() for case in cases],
        }

    families = groupby(study.eligible, lambda t: (t.setting.family or t.setting).label)
    return {
        "events": [_event(study, case) for case in cases],
        "before": step(study.baseline)["lists"],
        "families": [{"label": name, "steps": list(map(step, each))} for name, each in families],
    }


def _event(study: Study, case: Case) -> dict[str, Any]:
    rows = sorted({row for t in study.trials for row in t.rows(case)[:SAMPLE_SLOTS].tolist()})
    request = study.replay.request(
        case, CompiledProfile(study.replay.name, study.baseline.setting.profile)
    )
    texts = request.items.field("text", rows) or [None] * len(rows)
    names = request.items.categories(rows)
    ranks = {row: rank for rank, row in enumerate(request.by_score.order.tolist(), start=1)}
    ids, labels = case.event.candidates["id"], case.event.labels or {}
    items = {
        row: {
            "text": str(text or ids[row])[:SAMPLE_LETTERS],
            "categories": [name[:SAMPLE_LETTERS] for name in own[:3]],
            "rank": ranks[row],
            "labelled": labels.get(str(ids[row]), 0) > 0,
        }
        for row, text, own in zip(rows, texts, names, strict=True)
    }
    return {"request": str(case.event.request_id)[:SAMPLE_LETTERS], "items": items}
