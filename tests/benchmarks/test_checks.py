import orjson
import pytest

from benchmarks.checks import Checker
from benchmarks.reference import WrongOutput, overlap
from benchmarks.workloads import Workload

SCORES = {"A": 1.0, "B": 0.9, "C": 0.8, "D": 0.0}
EVENT = {
    "k": 2,
    "candidates": [
        {"id": item, "score": score, "categories": [category]}
        for (item, score), category in zip(SCORES.items(), "xxyz", strict=True)
    ],
}


def checker(strategy="mmr"):
    return Checker(Workload("one", "", lambda: [EVENT], strategy=strategy), uses_pyversity=False)


def result(ids, request_id="0", scores=SCORES):
    items = [{"id": item, "score": scores.get(item)} for item in ids]
    return orjson.dumps({"request_id": request_id, "items": items})


@pytest.mark.parametrize("strategy", ["mmr", "msd", "dpp", "ssd"])
def test_only_the_greedy_list_passes(strategy):
    # After A, its twin B gains nothing, and C gains as much as D with far more relevance.
    checker(strategy).check(0, result("AC"))
    for wrong in "AB", "AD", "CA":
        with pytest.raises(WrongOutput, match="slot"):
            checker(strategy).check(0, result(wrong))


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (result("A"), "k distinct"),
        (result("AA"), "k distinct"),
        (result("AZ"), "k distinct"),
        (result("AC", request_id="7"), "request 7"),
        (result("AC", scores={"A": 1.0, "C": 0.5}), "score"),
    ],
)
def test_a_malformed_list_fails(value, problem):
    with pytest.raises(WrongOutput, match=problem):
        checker().check(0, value)


def test_a_repeated_event_must_get_the_same_list():
    check = checker().check
    check(0, result("AC"))
    with pytest.raises(WrongOutput, match="another list"):
        check(1, result("AB", request_id="1"))


def test_peers_are_held_to_cosine_and_the_worker_to_jaccard():
    categories = [["x", "y"], ["y", "z"], []]
    assert overlap(categories, jaccard=True)(0).tolist() == pytest.approx([1, 1 / 3, 0])
    assert overlap(categories, jaccard=False)(0).tolist() == pytest.approx([1, 1 / 2, 0])
