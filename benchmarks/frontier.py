"""How much diversity rerank-worker and pyversity each buy for the same loss of nDCG.

Both get the same scores, features and values of `diversity`, and plain NumPy measures their lists.
A sweep is chosen on half of the users and measured on the other half, over many such splits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import orjson
import pyversity
import typer
from numpy.typing import NDArray

from benchmarks import options
from benchmarks.report import RESULTS, Report, target_cells
from rerank_schemas import CandidateList
from rerank_worker.config import Settings
from rerank_worker.config.profile import Profile
from rerank_worker.formats.files import read_events
from rerank_worker.pipeline.profile import CompiledProfile
from rerank_worker.pipeline.rank import rank
from rerank_worker.service.engine import Engine

Array = NDArray[Any]

TOP = 5
METRICS = ("ranked_ild", f"top {TOP}")
FLOORS = (0.98, 0.95)
SHARED_STRATEGIES = ("mmr", "msd", "dpp", "ssd", "cover")
NORMALIZATIONS = {"none": "raw", "minmax": "min-max", "rank": "rank"}
# Evenly spaced in log odds, from 0.002 to 0.99: the libraries' useful ranges lie far apart.
DIVERSITIES = [float(odds / (1 + odds)) for odds in np.geomspace(2.0**-9, 2.0**7, 25)]
MIN_KEPT = 0.88  # a sweep ends once it keeps less of the nDCG, well below every floor
SPLITS = 1000
MUST = 1.2
AIM = 2


@dataclass(frozen=True)
class User:
    event: CandidateList
    scores: dict[str, Array]  # by normalization
    vectors: Array
    grades: Array
    ideal_dcg: float

    def measure(self, picks: Array) -> list[float]:
        """nDCG, then the METRICS. An item with no features has no distance to any other."""
        vectors = self.vectors[picks][self.vectors[picks].any(axis=1)]
        to_earlier = np.tril(1 - vectors @ vectors.T, -1).sum(axis=1)[1:]
        earlier = np.arange(1, len(vectors))
        ranked_ild = np.average(to_earlier / earlier, weights=1 / np.log2(earlier + 2))
        top = to_earlier[: TOP - 1].sum() / earlier[: TOP - 1].sum()
        return [_dcg(self.grades[picks]) / self.ideal_dcg, ranked_ild, top]


Ranker = Callable[[list[User], str, str, float], list[Array]]


def load(events: Path, catalog: Path, features: str) -> Iterator[User]:
    items = [orjson.loads(line) for _, line in read_events(catalog)]
    embeddings = {item["id"]: item["embedding"] for item in items}
    names = sorted({name for item in items for name in item["categories"]})
    for _, line in read_events(events):
        event = orjson.loads(line)
        candidates = event["candidates"]
        labels = event["labels"]
        genres = [[name in each["categories"] for name in names] for each in candidates]
        rows = genres if features == "genres" else [embeddings[each["id"]] for each in candidates]
        vectors = np.array(rows, np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)
        for candidate, vector in zip(candidates, vectors.tolist(), strict=True):
            candidate["embedding"] = vector
        raw = np.array([each["score"] for each in candidates])
        ranks = np.unique(raw, return_inverse=True)[1]
        yield User(
            CandidateList.model_validate(event),
            {"none": raw, "minmax": (raw - raw.min()) / np.ptp(raw), "rank": ranks / ranks.max()},
            vectors,
            np.array([labels.get(each["id"], 0) for each in candidates]),
            _dcg(np.array(sorted(labels.values(), reverse=True)[: event["k"]])),
        )


def ours(users: list[User], strategy: str, normalize: str, diversity: float) -> list[Array]:
    chosen = {"strategy": strategy, "diversity": diversity, "normalize": normalize}
    profile = Profile.model_validate(chosen | {"similarity": {"embedding": 1}})
    compiled = CompiledProfile("default", profile, {})
    engine = Engine(Settings())
    return [rank(engine.prepare_one(user.event, compiled)).selections.rows for user in users]


def theirs(users: list[User], strategy: str, normalize: str, diversity: float) -> list[Array]:
    """pyversity has no option to normalise scores, so that is done for it."""
    return [
        pyversity.diversify(
            user.vectors, user.scores[normalize], user.event.k, strategy, diversity
        ).indices
        for user in users
    ]


def sweeps(users: list[User], rank: Ranker, normalize: str) -> Iterator[Array]:
    """For each strategy: its steps × users × figures, from score order on."""
    by_score = [np.argsort(-u.scores["none"], kind="stable")[: u.event.k] for u in users]
    baseline = _measured(users, by_score)
    for strategy in SHARED_STRATEGIES:
        steps = [baseline]
        for diversity in DIVERSITIES:
            steps.append(_measured(users, rank(users, strategy, normalize, diversity)))
            if steps[-1][:, 0].sum() < MIN_KEPT * baseline[:, 0].sum():
                break
        yield np.array(steps)


def gains_at(floor: float, sweep: Array, included: Array) -> Array:
    """For each split, the gain in each metric where the sweep's nDCG first falls to the floor."""
    totals = np.einsum("xu,suf->xsf", included, sweep, optimize=True)
    ratios = totals / totals[:, :1]
    splits = np.arange(len(included))
    below = ratios[:, :, 0] < floor
    step = below.argmax(axis=1).clip(min=1)
    inside = ratios[splits, step - 1]
    outside = ratios[splits, step]
    share = (inside[:, :1] - floor) / (inside[:, :1] - outside[:, :1]).clip(min=1e-12)
    crossing = inside + share * (outside - inside)
    at_floor: Array = np.where(below.any(axis=1, keepdims=True), crossing, ratios[:, -1])
    return at_floor[:, 1:] - 1


def held_out_gains(floor: float, tried: list[Array]) -> Array:
    """For each split, the gains of the sweep that had the most `ranked_ild` on the other users."""
    halves = np.tile(np.arange(tried[0].shape[1]) % 2.0, (SPLITS, 1))
    choosing = np.random.default_rng(0).permuted(halves, axis=1)
    chosen = np.argmax([gains_at(floor, sweep, choosing)[:, 0] for sweep in tried], axis=0)
    gains = np.array([gains_at(floor, sweep, 1 - choosing) for sweep in tried])
    return np.asarray(gains[chosen, np.arange(SPLITS)])


def compare(report: Report, features: str, users: list[User]) -> None:
    """On each form of the scores, and then with each library free to choose among them."""
    forms = {
        title: [list(sweeps(users, rank, normalize)) for rank in (ours, theirs)]
        for normalize, title in NORMALIZATIONS.items()
    }
    forms["any"] = [list(chain(*side)) for side in zip(*forms.values(), strict=True)]
    for floor, (form, sides) in product(FLOORS, forms.items()):
        gains, rival_gains = (held_out_gains(floor, tried) for tried in sides)
        for metric, gain, rival in zip(METRICS, gains.T, rival_gains.T, strict=True):
            low, high = np.quantile(gain - rival, (0.025, 0.975))
            ratio = gain.mean() / rival.mean()
            cells = {
                "Gain in": f"{metric}, at {floor:.0%}, on {form} scores",
                "rerank-worker": f"{gain.mean():+.1%}",
                "pyversity": f"{rival.mean():+.1%}",
                "Difference, 95% of splits": f"{low:+.1%} to {high:+.1%}",
                "Ratio": f"**{ratio:.2f}×**",
            }
            report.add(f"Frontier on {features}", cells | target_cells(ratio, MUST, AIM))


def _measured(users: list[User], lists: list[Array]) -> Array:
    return np.array(list(map(User.measure, users, lists, strict=True)))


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
        users = load(folder / "events.jsonl.gz", folder / "catalog.jsonl.gz", kind)
        compare(report, kind, list(users))
    print(report.markdown())


if __name__ == "__main__":
    typer.run(main)
