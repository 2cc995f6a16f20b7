"""Fills in the page's template, and gathers the data for its scripts."""

import math
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rerank_worker.tuning import wording
from rerank_worker.tuning.cohort import Estimate
from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.report.reasons import Reasons
from rerank_worker.tuning.report.samples import CHARTED_CATEGORIES, Samples, category_shares
from rerank_worker.tuning.study import Study
from rerank_worker.tuning.toml import profile_toml


def as_html(study: Study) -> str:
    pages = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(
        number=wording.number, percent=_percent, interval=_interval, tone=_tone, share=wording.share
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    reasons = Reasons(study)
    return pages.get_template("report.html").render(
        study=study,
        wording=wording,
        reasons=reasons,
        index={trial: number for number, trial in enumerate(study.trials)},
        shares=category_shares(study),
        charted=CHARTED_CATEGORIES,
        data=_data(study, reasons),
    )


def _data(study: Study, reasons: Reasons) -> dict[str, Any]:
    """The scripts know a setting by its place in `study.trials`."""
    goal, samples = study.held_out, Samples(study)
    rules: dict[str, int] = {}
    # There is no percentage of nothing, so then the chart shows the metric itself.
    relative = goal.value(study.baseline) != 0

    def setting(trial: Trial) -> dict[str, Any]:
        options, own_rules = profile_toml(study.replay.name, trial.setting.profile)
        option, written = trial.setting.option, trial.setting.profile.written_options
        mean, change = goal.cohort.means(trial)[goal.metric], study.change(trial, goal.metric).value
        x, y = 100 * goal.kept(trial), 100 * change if relative else mean
        return {
            "label": trial.setting.label,
            "point": [round(x, 4), round(y, 6)] if math.isfinite(x + y) else None,
            "reason": reasons.of(trial),
            "toml": options,
            "rules": rules.setdefault(own_rules, len(rules)),
            "option": option,
            "value": written.get(option or ""),
            "lists": samples.lists(trial),
        }

    sweeps = groupby(enumerate(study.trials), lambda t: (t[1].setting.sweep or t[1].setting).label)
    return {
        "settings": list(map(setting, study.trials)),
        "rules": list(rules),
        "sweeps": [{"label": label, "steps": [n for n, _ in steps]} for label, steps in sweeps],
        "marked": {
            role: study.trials.index(trial)
            for role, trial in (
                ("baseline", study.baseline),
                ("current", study.current),
                ("recommended", study.recommended),
            )
            if trial
        },
        "featured": study.trials.index(study.featured),
        "frontier": list(map(study.trials.index, study.frontier)),
        "floor": round(100 * goal.floor, 4),
        "unit": "%" if relative else "",
        "top": study.replay.top,
        "events": samples.events(),
        "listTitles": samples.titles(),
    }


def _percent(change: float) -> str:
    return wording.percent(change).replace("-", "−")


def _interval(change: Estimate) -> str:
    return wording.interval(change).replace("-", "−").replace("to ", "to\N{NO-BREAK SPACE}")


def _tone(change: Estimate, sign: int) -> str:
    """A change is coloured only if chance cannot explain it."""
    if change.low <= 0 <= change.high or not abs(change.value) >= 0.0005:
        return "level"
    return "better" if change.value * sign > 0 else "worse"
