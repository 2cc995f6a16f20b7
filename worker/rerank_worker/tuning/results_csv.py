"""results.csv: a row for each setting.

No cell starts as a formula would, so a spreadsheet runs nothing in it.
"""

import csv
import io
import math

import orjson

from rerank_worker.tuning.replay import Trial
from rerank_worker.tuning.study import Study

_RENAMED = {"distinct_n": "distinct_n_size"}  # a metric has the option's name
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(study: Study) -> str:
    parts = [
        (_options(trial), _standing(study, trial) | _metrics(study, trial))
        for trial in study.trials
    ]
    # Strategies have different options, so the columns are those that any of them has.
    options = dict.fromkeys(name for row, _ in parts for name in row)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*options, *parts[0][1]], lineterminator="\n")
    writer.writeheader()
    writer.writerows(row | rest for row, rest in parts)
    return text.getvalue()


def _options(trial: Trial) -> dict[str, object]:
    """All but the rules, defaults included. Tables and lists are written as JSON."""
    profile = trial.setting.profile
    options = profile.options.model_dump(mode="json") | profile.model_dump(
        mode="json", exclude={"strategy", "rules", "objectives"}
    )
    return {
        "setting": trial.setting.label,
        "strategy": "+".join(stage.strategy for stage in profile.pipeline()),
        "diversity": None,
        **{_RENAMED.get(name, name): _cell(value) for name, value in options.items()},
        **{f"weight:{name}": weight for name, weight in profile.objectives.items()},
    }


def _cell(value: object) -> object:
    if isinstance(value, dict | list):
        return orjson.dumps(value).decode() if value else None
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _standing(study: Study, trial: Trial) -> dict[str, object]:
    return {
        "config_version": trial.setting.profile.version(),
        "recommended": trial is study.recommended,
        "pareto": trial in study.frontier,
        "us_per_list": round(trial.microseconds, 1),
    }


def _metrics(study: Study, trial: Trial) -> dict[str, object]:
    kept = [1 + change for change in study.change(trial, study.held_out.relevance)]
    groups = {"vs_score_order": (*kept, study.choosing.kept(trial))}
    held_out, choosing = study.held_out.cohort.estimates(trial), study.choosing.cohort.means(trial)
    groups |= {name: (*held_out[name], choosing[name]) for name in study.metrics}
    values = {"assured": study.choosing.kept_lower_bound(trial)}
    for name, group in groups.items():
        headings = name, f"{name}_low", f"{name}_high", f"{name}_choosing"
        values |= dict(zip(headings, group, strict=True))
    values |= {f"{name}_all": study.everyone.means(trial)[name] for name in study.metrics}
    return {name: None if math.isnan(v) else round(v, 6) for name, v in values.items()}
