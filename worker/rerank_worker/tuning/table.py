"""results.csv: a row for each setting.

No cell starts with a user's text, so a spreadsheet finds no formula in it.
"""

import csv
import io
import math

from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.study import Study


def as_csv(study: Study) -> str:
    rows = [_setting(study, trial) | _figures(study, trial) for trial in study.trials]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _setting(study: Study, trial: Trial) -> dict[str, object]:
    setting, profile = trial.setting, trial.setting.profile
    weights = {f"weight:{n}": profile.objectives.get(n) for n in study.replay.profile.objectives}
    return {
        "setting": setting.label,
        "strategy": "+".join(stage.strategy for stage in profile.pipeline()),
        "diversity": getattr(profile.options, "diversity", None),
        "order": profile.order,
        **weights,
        "config_version": profile.version(),
        "recommended": trial is study.recommended,
        "pareto": trial in study.frontier,
        "us_per_list": round(trial.microseconds, 1),
    }


def _figures(study: Study, trial: Trial) -> dict[str, object]:
    figures = {"assured": study.choosing.assured(trial)}
    kept = study.against_score_order(trial, study.reported.relevance)
    columns = {"vs_score_order": (*kept, study.choosing.kept(trial))}
    for name in study.metrics:
        columns[name] = *study.estimates[trial][name], study.choosing.cohort.means(trial)[name]
    for name, values in columns.items():
        figures |= dict(zip(_headings(name), values, strict=True))
    figures |= {f"{name}_all": study.everyone.means(trial)[name] for name in study.metrics}
    return {name: None if math.isnan(v) else round(v, 6) for name, v in figures.items()}


def _headings(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high", f"{name}_choosing"]
