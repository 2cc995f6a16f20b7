"""How much diversity rerank-worker and pyversity each buy for the same loss of nDCG.

Both get the same scores and the same matrix of features, and plain NumPy judges their lists. A
setting is chosen on half of the users and measured on the other half, over many such splits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
import pyversity
import typer
from numpy.typing import NDArray

from benchmarks import options
from benchmarks.report import RESULTS, Report, verdict
from rerank_schemas import CandidateList
from rerank_worker.config import Settings
from rerank_worker.config.profile import Profile
from rerank_worker.formats.files import read_events
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.request import Request

Array = NDArray[Any]
Figures = dict[str, Array]  # for each setting, a row for each user: nDCG, then the METRICS

METRICS = ("mean distance", "least distance", "coverage")
FLOORS = (0.98, 0.95)
SHARED_STRATEGIES = ("mmr", "msd", "dpp", "ssd", "cover")
# Finer at both ends, where pyversity's msd and dpp have their useful range.
DIVERSITIES = (0.01, 0.02, 0.03, 0.04, 0.075, *(n / 20 for n in range(1, 20)), 0.98)
SPLITS = 1000
AIM = 1.5


@dataclass(frozen=True)
class Case:
    event: CandidateList
    relevance: Array
    vectors: Array
    genres: Array
    grades: Array
    ideal_dcg: float

    def judge(self, picks: Array) -> list[float]:
        """An item with no features has no distance to any other."""
        vectors = self.vectors[picks][self.vectors[picks].any(axis=1)]
        distances = 1 - (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        ndcg = _dcg(self.grades[picks]) / self.ideal_dcg
        return [ndcg, distances.mean(), distances.min(), self.genres[picks].any(axis=0).sum()]

    def sorted(self, picks: Array) -> Array:
        return picks[np.argsort(-self.relevance[picks], kind="stable")]


def load(events: Path, catalog: Path, features: str) -> Iterator[Case]:
    items = [orjson.loads(line) for _, line in read_events(catalog)]
    embeddings = {item["id"]: item["embedding"] for item in items}
    names = sorted({name for item in items for name in item["categories"]})
    for _, line in read_events(events):
        event = orjson.loads(line)
        candidates, labels = event["candidates"], event["labels"]
        genres = np.array([[name in each["categories"] for name in names] for each in candidates])
        rows = genres if features == "genres" else [embeddings[each["id"]] for each in candidates]
        vectors = np.array(rows, np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)
        for candidate, vector in zip(candidates, vectors.tolist(), strict=True):
            candidate["embedding"] = vector
        scores = np.array([each["score"] for each in candidates])
        yield Case(
            CandidateList.model_validate(event),
            (scores - scores.min()) / np.ptp(scores),
            vectors,
            genres,
            np.array([labels.get(each["id"], 0) for each in candidates]),
            _dcg(np.array(sorted(labels.values(), reverse=True)[: event["k"]])),
        )


def ours(cases: list[Case], features: str) -> Figures:
    """In both orders. `novelty` reads genres, so it runs only where they are the features."""
    strategies = (*SHARED_STRATEGIES, "novelty") if features == "genres" else SHARED_STRATEGIES
    figures, settings = {}, Settings()
    for strategy, diversity, order in product(strategies, DIVERSITIES, ("pick", "score")):
        chosen = {"strategy": strategy, "diversity": diversity, "order": order}
        plan = CompiledProfile(
            "default", Profile.model_validate(chosen | {"similarity": {"embedding": 1}})
        )
        lists = [Request(case.event, plan, None, settings).run()[0].rows for case in cases]
        figures[f"{strategy} {diversity:g} {order}"] = _judged(cases, lists)
    return figures


def theirs(cases: list[Case]) -> tuple[Figures, Figures]:
    """pyversity's lists as it returns them, and sorted by score, which it has no option for."""
    returned, resorted = {}, {}
    for strategy, diversity in product(SHARED_STRATEGIES, DIVERSITIES):
        lists = [
            pyversity.diversify(
                case.vectors, case.relevance, case.event.k, strategy=strategy, diversity=diversity
            ).indices
            for case in cases
        ]
        name = f"{strategy} {diversity:g}"
        returned[name] = _judged(cases, lists)
        resorted[f"{name} sorted"] = _judged(cases, list(map(Case.sorted, cases, lists)))
    return returned, returned | resorted


def score_order(cases: list[Case]) -> Array:
    return _judged(cases, [c.sorted(np.arange(len(c.relevance)))[: c.event.k] for c in cases])


def held_out(figures: Figures, baseline: Array, metric: int, floor: float) -> tuple[Array, Array]:
    """For each split, the gain and the nDCG kept on the users that had no say in the choice."""
    table = np.array([baseline, *figures.values()])
    choosing = np.random.default_rng(0).permuted(
        np.tile(np.arange(len(baseline)) % 2, (SPLITS, 1)), axis=1
    )

    def ratios(users: Array, column: int) -> Array:
        sums = users @ table[:, :, column].T
        return np.asarray(sums / sums[:, :1].clip(min=1e-9))

    merit = np.where(ratios(choosing, 0) >= floor, ratios(choosing, metric), -np.inf)
    chosen = np.arange(SPLITS), merit.argmax(axis=1)
    return ratios(1 - choosing, metric)[chosen] - 1, ratios(1 - choosing, 0)[chosen]


def compare(report: Report, features: str, cases: list[Case]) -> None:
    baseline = score_order(cases)
    sides = ours(cases, features), *theirs(cases)
    for (column, metric), floor in product(enumerate(METRICS, 1), FLOORS):
        # Ratios to a figure that is nearly 0, as the least distance of genres is, say nothing.
        level = baseline[:, column].mean()
        show: Callable[[float], str] = "{:+.1%}".format if level > 0.05 else "{:+.3f}".format
        scale = 1 if level > 0.05 else level
        (gain, kept), (rival, rival_kept), (helped, _) = (
            held_out(side, baseline, column, floor) for side in sides
        )
        low, high = np.quantile(gain - rival, (0.025, 0.975)) * scale
        ratio = gain.mean() / rival.mean()
        cells = {
            "Gain in": f"{metric}, at {floor:.0%}",
            "rerank-worker (nDCG kept)": f"{show(gain.mean() * scale)} ({kept.mean():.1%})",
            "pyversity (nDCG kept)": f"{show(rival.mean() * scale)} ({rival_kept.mean():.1%})",
            "Difference, 95% of splits": f"{show(low)} to {show(high)}",
            "Ratio": f"**{ratio:.2f}×**",
            "Must": f"no worse {verdict(high >= 0)}",
            "Aim": f"{AIM}× {verdict(ratio >= AIM)}",
            "pyversity, then sorted": show(helped.mean() * scale),
        }
        report.add(f"Frontier on {features}", cells)


def _judged(cases: list[Case], lists: list[Array]) -> Array:
    return np.array(list(map(Case.judge, cases, lists)))


def _dcg(grades: Array) -> float:
    return float(grades @ (1 / np.log2(np.arange(len(grades)) + 2)))


def main(
    folder: Annotated[
        Path, typer.Argument(exists=True, help="What examples/movielens.py wrote its files to.")
    ],
    features: Annotated[str | None, typer.Option(help="Of embeddings,genres.")] = None,
    out: options.Out = RESULTS,
) -> None:
    """Compare the frontiers of relevance and diversity with pyversity's, on MovieLens."""
    report = Report(out, "frontier")
    for kind in options.choose(features, {name: name for name in ("embeddings", "genres")}):
        cases = load(folder / "events.jsonl.gz", folder / "catalog.jsonl.gz", kind)
        compare(report, kind, list(cases))
    print(report.markdown())


if __name__ == "__main__":
    typer.run(main)
