"""Random events and profiles, drawn from small pools so that ties and overlaps are common."""

from typing import Literal, get_args, get_origin

from hypothesis import strategies as st

from rerank_worker.ranking.strategies import STRATEGIES
from tests.pipeline.serving import event_of

# Hypothesis steers and shrinks the first kind of generator; the second spreads more evenly.
RANDOMS = st.randoms(use_true_random=False) | st.randoms(use_true_random=True)


def variants(name):
    """A strategy as it comes, and with each option that chooses another method."""
    options = STRATEGIES[name].options
    plain = {"strategy": name, **options.required_examples()}
    yield name, plain
    for option, field in options.model_fields.items():
        if get_origin(field.annotation) is Literal:
            others = [value for value in get_args(field.annotation) if value != field.default]
            yield from ((f"{name}-{value}", plain | {option: value}) for value in others)
        elif field.default is None and field.examples:
            yield f"{name}-{option}", plain | {option: field.examples[0]}


def lacking(option):
    return {name for name, each in STRATEGIES.items() if option not in each.options.model_fields}


GREEDY, WHOLE_SET = {}, {}
for name, strategy in STRATEGIES.items():
    (WHOLE_SET if strategy.picks_a_set else GREEDY).update(variants(name))
PIPELINES = {"stages": {"stages": [{"strategy": "mmr", "keep": 7}, {"strategy": "dpp"}]}}
EVERY = GREEDY | WHOLE_SET | PIPELINES

BY_CATEGORY = STRATEGIES.keys() - lacking("field")
BY_SIMILARITY = [
    name
    for name, made in (GREEDY | WHOLE_SET).items()
    if STRATEGIES[made["strategy"]].reads == "similarity"
]
WITHOUT_DIVERSITY, WITHOUT_WINDOW = lacking("diversity"), lacking("window")
WITHOUT_CONSTRAINTS = {name for name, each in STRATEGIES.items() if not each.keeps_constraints}
OPTIONS = {
    name: {
        option: field.examples
        for option, field in strategy.options.model_fields.items()
        if field.examples and field.default is not None
    }
    for name, strategy in STRATEGIES.items()
}
BLENDS = [
    {"categories": 1},
    {"embedding": 1},
    {"author": 1},
    {"text": 1},
    {"categories": 3, "embedding": 1},
    {"categories": 1, "author": 2, "tags": 0.5},
    {"categories": 1, "embedding": 2, "author": 1, "text": 1},
]
CATEGORIES = ["news", "News", "体育", "tech", 12, "12"]
AUTHORS = ["ann", "bo", "cy"]
TAGS = ["new", "sale", "local"]
PRICES = [5, 10.0, "10", 19.9, 20, 30, 45.5]
DATES = ["2025-12-31", "2026-03-01T10:00:00", "2026-03-01T06:00:00-05:00", "2026-07-01"]
KINDS = ("cap", "pin", "quota", "boost", "exclude", "dedupe", "total")
TEXTS = ["red shoe", "red shoes", "blue shoe", "红色的鞋", "红色的帽子", "hat 🎩"]
WHERES = [
    {"author": "ann"},
    {"author": ["bo", "cy"]},
    {"tags": "sale"},
    {"categories": "news"},
    {"categories": ["tech", 12], "author": "bo"},
    {"id": ["i1", "i4"]},
    {"price": {"lt": 20}},
    {"price": {"gte": 10, "lte": "30"}, "author": {"not": "cy"}},
    {"price": {"not": {"gt": 10}}},
    {"added": {"gt": "2026-03-01T12:00:00+02:00"}},
    {"tags": {"exists": False}},
    {"categories": {"exists": True, "not": ["news", 12.0]}},
    {"score": {"gte": 0.03}},
    {"id": {"not": ["i0", "i2", "i3"]}},
]


def one_in(rng, n):
    return rng.randrange(n) == n - 1


def some(rng, pool, most):
    return [rng.choice(pool) for _ in range(rng.randint(1, most))]


def features(rng, gaps):
    found = {
        "categories": some(rng, CATEGORIES, 3),
        "embedding": [rng.choice([1, 2, -1]), *(rng.randint(-2, 2) for _ in range(3))],
        "text": rng.choice(TEXTS),
        "attributes": {"author": rng.choice(AUTHORS), "tags": some(rng, TAGS, 2)},
        "price": rng.choice(PRICES),
    }
    found["attributes"]["added"] = rng.choice(DATES)
    if one_in(rng, 5):
        found["categories"] = {str(name): rng.choice([1, 3, 0.25]) for name in found["categories"]}
    if not gaps:
        return found
    if one_in(rng, 6):
        return rng.choice([{}, {"categories": [], "embedding": [0, 0, 0, 0]}])
    return {name: value for name, value in found.items() if not one_in(rng, 4)}


def event(rng, *, gaps=True, history=False, matrix=False, most=10):
    """A tidy event. With `gaps`, its candidates may lack some or all features."""
    gaps = gaps and one_in(rng, 2)
    low, high = rng.choice([(0, 64), (0, 4), (-40, 40)])
    candidates = [
        {"id": f"i{i}", "score": rng.randint(low, high) / 64} | features(rng, gaps)
        for i in range(rng.randint(1, most))
    ]
    made = event_of(candidates, k=rng.randint(1, 7))
    if history:
        shown = [candidate["id"] for candidate in candidates if one_in(rng, 4)]
        shown += [{"id": f"old{i}"} | features(rng, gaps) for i in range(rng.randint(0, 3))]
        shown += ["forgotten"] * one_in(rng, 4)
        rng.shuffle(shown)
        made["history"] = shown
    if matrix:
        made["similarity"] = [[rng.randint(-4, 8) / 8 for _ in candidates] for _ in candidates]
    return made


def profile(rng, name, *, window=False):
    made = EVERY[name] | {"normalize": rng.choice(["minmax", "none", "zscore", "rank"])}
    strategy = made.get("strategy")
    if strategy not in WITHOUT_DIVERSITY and name != "heap":
        made["diversity"] = rng.choice([0.4, 0.1, 0.5, 0.7, 0.9, 1] + [0] * ("kernel" not in made))
    made |= {
        option: rng.choice(values)
        for option, values in OPTIONS.get(strategy, {}).items()
        if one_in(rng, 3)
    }
    if strategy in BY_CATEGORY:
        made["field"] = rng.choice(["categories", "categories", "author", "tags"])
    elif strategy != "relevance" and not one_in(rng, 3):
        made["similarity"] = rng.choice(BLENDS)
    if window and name in GREEDY and strategy not in WITHOUT_WINDOW:
        made["window"] = rng.randint(2, 4)
    return made


def rules(rng, kinds=KINDS, most=3):
    positions = [1, 2, 3, 4, 6]
    rng.shuffle(positions)
    made = [rule(rng, kind, positions.pop()) for kind in some(rng, kinds, most)]
    # To ask for the very items that are excluded is a configuration error.
    excluded = [each["where"] for each in made if each["type"] == "exclude"]
    return [each for each in made if each["type"] == "exclude" or each.get("where") not in excluded]


def rule(rng, kind, position):
    if kind == "dedupe":
        return {"type": kind, "similarity": rng.choice([0.43, 0.77, 1])}
    if kind == "total":
        return {"type": kind, "field": "price", "max": rng.choice([29.9, 60, 100])}
    made = {"type": kind} | (cap(rng) if kind == "cap" else {"where": rng.choice(WHERES)})
    if kind == "pin":
        made["position"] = position
        made |= {"every": rng.randint(1, 4)} if one_in(rng, 3) else {}
        made |= {"exclusive": True} if one_in(rng, 3) else {}
    if kind == "quota":
        made["min"] = rng.randint(1, 3)
    if kind == "boost":
        made |= rng.choice([{"factor": 1.73}, {"factor": 0.41}, {"add": 0.37}, {"add": -0.59}])
    if kind in ("cap", "pin", "quota") and one_in(rng, 3):
        made["hard"] = True
    return made


def cap(rng):
    fields = ["author", "tags", "categories", ["author", "tags"], ["tags", "categories", "author"]]
    field, where = {"field": rng.choice(fields)}, {"where": rng.choice(WHERES)}
    made = rng.choice([field, field, where, field | where])
    made |= {"share": rng.choice([0.1, 0.4, 0.5])} if one_in(rng, 4) else {"max": rng.randint(1, 2)}
    return made | ({"window": rng.randint(2, 5)} if one_in(rng, 2) else {})
