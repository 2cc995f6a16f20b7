import orjson
import pytest

from benchmarks.checks import Checker
from benchmarks.peers.options import Rules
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


def rules_checker(*, uses_pyversity):
    rows = [
        ("A", 1.0, "x", "ann", 5),
        ("B", 0.95, "y", "bob", 1),  # rated too low
        ("C", 0.9, "y", "cy", 5),  # excluded by the request
        ("D", 0.85, "y", "ann", 5),  # A's seller
        ("E", 0.8, "x", "eve", 2),
        ("F", 0.7, "z", "eve", 5),  # unlike A, but not its seller's best
        ("G", 0.0, "z", "gil", 5),
    ]
    event = {
        "k": 2,
        "candidates": [
            {"id": i, "score": s, "categories": [c], "attributes": {"seller": by, "rating": r}}
            for i, s, c, by, r in rows
        ],
        "rules": [{"type": "exclude", "where": {"id": ["C"]}}],
    }
    workload = Workload("one", "", lambda: [event], rules=Rules(min_rating=2, max_per_seller=1))
    check = Checker(workload, uses_pyversity=uses_pyversity).check
    return lambda ids: check(0, result(ids, scores={row[0]: row[1] for row in rows}))


@pytest.mark.parametrize("uses_pyversity", [False, True])
@pytest.mark.parametrize(
    ("ids", "problem"), [("AB", "excluded"), ("AC", "excluded"), ("AD", "cap")]
)
def test_everyone_must_obey_the_rules(ids, problem, uses_pyversity):
    with pytest.raises(WrongOutput, match=problem):
        rules_checker(uses_pyversity=uses_pyversity)(ids)


def test_the_greedy_list_is_the_best_that_the_rules_allow():
    # After A, F is worth 0.6 × 0.7 + 0.4 and E only 0.6 × 0.8.
    rules_checker(uses_pyversity=False)("AF")
    with pytest.raises(WrongOutput, match="slot 2"):
        rules_checker(uses_pyversity=False)("AE")


def test_pyversity_is_held_to_the_best_of_each_seller():
    # Of E and G, E is worth 0.6 × 0.8 and G only 0.4.
    rules_checker(uses_pyversity=True)("AE")
    for wrong, problem in ("AF", "seller's best"), ("AG", "slot 2"):
        with pytest.raises(WrongOutput, match=problem):
            rules_checker(uses_pyversity=True)(wrong)


def test_categories_are_compared_by_jaccard_or_by_cosine():
    categories = [["x", "y"], ["y", "z"], []]
    assert overlap(categories, jaccard=True)(0).tolist() == pytest.approx([1, 1 / 3, 0])
    assert overlap(categories, jaccard=False)(0).tolist() == pytest.approx([1, 1 / 2, 0])
