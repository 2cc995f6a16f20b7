"""Events that are built to cost the most: a number of candidates, a profile, and some parts.

A part adds one costly thing to an event. It is told its `size`, from 0 to 1, where 1 is about all
that the default limits allow.
"""

import random
from collections.abc import Callable
from itertools import count, islice
from typing import Any, NamedTuple

import orjson

from rerank_worker.ranking.strategies import STRATEGIES

Event = dict[str, Any]
_ROOM = 16 * 2**20 - 2**19
_CONTAINERS = 2**20 - 2**17
CATALOG_ITEMS = 20
_HAN = 0x4E00

PROFILES = {name: f'strategy = "{name}"' for name in STRATEGIES} | {
    "budget": 'strategy = "budget"\nbudget = 0.1',
    "text": "similarity = {text = 1}",
    "shadowed": 'shadow = "dpp"',
    "floored": "min_relevance = 0.9999\ndiversity = 0.9",
    "remembering": 'strategy = "cover"\nhistory_window = 10000',
}
CONFIG = '[catalog]\npath = "catalog.jsonl"\n[types]\ndue = "date"\n' + "".join(
    f'[profiles.{name}]\nif_missing = "keep"\n{settings}\n' for name, settings in PROFILES.items()
)


def catalog() -> bytes:
    """Returns a few very large items, which an event can name again and again."""
    items = (
        {
            "id": f"stored-{number}",
            "categories": [f"c{value}" for value in range(number, number + 2000)],
            "embedding": [1.0 + number] * 4096,
            "text": "stored text " * 2000,
        }
        for number in range(CATALOG_ITEMS)
    )
    return b"\n".join(map(orjson.dumps, items))


def _many(item: bytes, size: float, most: int = _ROOM) -> orjson.Fragment:
    copies = int(min(_ROOM // (len(item) + 1), most) * size)
    return orjson.Fragment(b"[" + b",".join([item] * copies) + b"]")


def _names(how_many: float) -> list[str]:
    return [f"{number:x}" for number in range(int(how_many))]


def _han_names(how_many: float) -> list[str]:
    pairs = (divmod(number, 20_000) for number in range(int(how_many)))
    return [chr(_HAN + first) + chr(_HAN + second) for first, second in pairs]


def _dealt(event: Event, values: list[Any]) -> list[list[Any]]:
    """Returns the values as a list for each candidate."""
    rows = len(event["candidates"]["id"])
    return [values[row::rows] for row in range(rows)]


def _add_rules(event: Event, rule: Callable[[int], Event], how_many: float) -> None:
    rules = event.setdefault("rules", [])
    rules += islice(map(rule, count()), min(int(how_many) + 1, 100 - len(rules)))


def _texts(event: Event, size: float, alphabet: str) -> None:
    rows = len(event["candidates"]["id"])
    length = int(size * 300_000 / rows) + 1
    draw = random.Random(0)
    event["candidates"]["text"] = ["".join(draw.choices(alphabet, k=length)) for _ in range(rows)]
    _add_rules(event, lambda _: {"type": "dedupe", "by": "text", "similarity": 0.9}, 0)


def small_objects(event: Event, size: float) -> None:
    event["context"] = _many(b'{"a":"bc"}', size, _CONTAINERS)


def short_strings(event: Event, size: float) -> None:
    event["ignored"] = _many('"é€"'.encode(), size)


def echoed_numbers(event: Event, size: float) -> None:
    event["context"] = _many(b"1.1", size)


def many_keys(event: Event, size: float) -> None:
    event["target"] = dict.fromkeys(_names(size * 1_500_000), 1)


def wide_string(event: Event, size: float) -> None:
    event["candidates"]["id"][0] = "😀" + "a" * int(size * _ROOM)


def sparse_vectors(event: Event, size: float) -> None:
    rows = len(event["candidates"]["id"])
    vector = [1e20] * (int(size * 4095) + 1)
    event["candidates"]["embedding"] = [None if row % 500 else vector for row in range(rows)]


def history_with_a_vector(event: Event, size: float) -> None:
    rows = len(event["candidates"]["id"])
    vector = [1] * (int(size * 4095) + 1)
    event["candidates"]["embedding"] = [None if row % 100 else vector for row in range(rows)]
    event["history"] = [{"id": "seen", "embedding": vector}]


def long_history(event: Event, size: float) -> None:
    event["history"] = [
        {"id": f"seen-{name}", "text": name, "categories": name} for name in _names(size * 10_000)
    ]
    _add_rules(event, lambda _: {"type": "cap", "field": "categories", "max": 9, "window": 9999}, 0)


def stored_items(event: Event, size: float) -> None:
    ids = event["candidates"]["id"]
    for row in range(int(size * len(ids))):
        ids[row] = f"stored-{row % CATALOG_ITEMS}"


def repeated_categories(event: Event, size: float) -> None:
    event["candidates"]["categories"] = _dealt(event, [1] * int(size * _ROOM / 2))


def distinct_categories(event: Event, size: float) -> None:
    event["candidates"]["categories"] = _dealt(event, _names(size * _ROOM / 9))


def folded_categories(event: Event, size: float) -> None:
    event["candidates"]["categories"] = _dealt(event, _han_names(size * _ROOM / 9))


def accents(event: Event, size: float) -> None:
    pairs = int(size * _ROOM / 4)
    cell = "a" + "\u0301" * pairs + "\u0316" * pairs
    event["candidates"]["categories"] = _dealt(event, [cell])


def comparisons(event: Event, size: float) -> None:
    def boost(number: int) -> Event:
        return {"type": "boost", "add": 1, "where": {f"f{number}": {"gt": 1, "not": 5}}}

    _add_rules(event, boost, size * 99)


def comparisons_of_ids(event: Event, size: float) -> None:
    _add_rules(event, lambda n: {"type": "exclude", "where": {"id": {"lt": -n}}}, size * 99)


def prices(event: Event, size: float) -> None:
    amounts = [f"${number:,}.50" for number in range(int(size * 1_000_000))]
    event["candidates"]["price"] = _dealt(event, amounts)
    _add_rules(event, lambda n: {"type": "boost", "add": 1, "where": {"price": {"gt": n}}}, 9)


def typed_dates(event: Event, size: float) -> None:
    event["candidates"]["due"] = _dealt(event, ["1 Jan 2026"] * int(size * 1_000_000))
    _add_rules(event, lambda _: {"type": "cap", "field": "due", "max": 1}, 0)


def deep_paths(event: Event, size: float) -> None:
    event["candidates"]["tags"] = _dealt(event, [{"k0": 1}] * int(size * _CONTAINERS))
    _add_rules(event, lambda n: {"type": "boost", "add": 1, "where": {f"tags.k{n}": 1}}, 30)


def caps(event: Event, size: float) -> None:
    _add_rules(event, lambda n: {"type": "cap", "field": "categories", "max": n + 1}, size * 50)


def combinations(event: Event, size: float) -> None:
    rows = len(event["candidates"]["id"])
    values = _names((size * 10_000_000 / rows) ** 0.5 + 1)
    event["candidates"] |= {"brand": [values] * rows, "colour": [values] * rows}
    _add_rules(event, lambda _: {"type": "cap", "field": ["brand", "colour"], "max": 2}, 0)


def long_lists(event: Event, size: float) -> None:
    values = list(range(int(size * 99_000)))
    _add_rules(event, lambda _: {"type": "exclude", "where": {"categories": [-1, *values]}}, 0)


def matrix(event: Event, size: float) -> None:
    rows = len(event["candidates"]["id"])
    if rows**2 * 4 < _ROOM * size:
        event["similarity"] = [[0.5] * rows] * rows


def latin_texts(event: Event, size: float) -> None:
    _texts(event, size, "abcdefghijklmnopqrstuvwxyz")


def colliding_texts(event: Event, size: float) -> None:
    _texts(event, size, "".join(chr(_HAN + 128 * step) for step in range(150)))


def explained(event: Event, size: float) -> None:
    event["explain"] = True


type Part = Callable[[Event, float], None]
PARTS: tuple[Part, ...] = (
    small_objects,
    short_strings,
    echoed_numbers,
    many_keys,
    wide_string,
    sparse_vectors,
    history_with_a_vector,
    long_history,
    stored_items,
    repeated_categories,
    distinct_categories,
    folded_categories,
    accents,
    comparisons,
    comparisons_of_ids,
    prices,
    typed_dates,
    deep_paths,
    caps,
    combinations,
    long_lists,
    matrix,
    latin_texts,
    colliding_texts,
    explained,
)


class Shape(NamedTuple):
    """What an event is made of. Each part comes with its size."""

    candidates: int
    k: int
    profile: str
    parts: tuple[tuple[Part, float], ...]

    def event(self) -> bytes:
        ids = list(range(self.candidates))
        candidates = {"id": ids, "categories": [row % 50 for row in ids]}
        event = {"request_id": 1, "profile": self.profile, "k": self.k, "candidates": candidates}
        for part, size in self.parts:
            part(event, size)
        return orjson.dumps(event)

    def __str__(self) -> str:
        parts = ", ".join(f"{part.__name__} {size:.2g}" for part, size in self.parts)
        return f"{self.profile}, {self.k} of {self.candidates}: {parts}"


def first_shapes() -> list[Shape]:
    """Returns each part by itself: at its largest, at a middle size, and at a small one."""
    return [
        Shape(candidates, 10, "mmr", ((part, size),))
        for part in PARTS
        for candidates, size in ((25_000, 1), (1000, 0.4), (20, 0.03))
    ]


def mutated(shape: Shape, draw: random.Random) -> Shape:
    """Returns a shape that differs in one way."""
    scale = 2 ** draw.uniform(-1.5, 1.5)
    parts = list(shape.parts)
    match draw.randrange(6):
        case 0:
            return shape._replace(candidates=min(int(shape.candidates * scale) + 1, 50_000))
        case 1:
            return shape._replace(k=draw.choice([10, 100, 400, 1000]))
        case 2:
            return shape._replace(profile=draw.choice(list(PROFILES)))
        case 3:
            part, size = parts.pop(draw.randrange(len(parts)))
            parts.append((part, min(size * scale, 1)))
        case _:
            parts = [*parts[-3:], (draw.choice(PARTS), draw.random() ** 2)]
    return shape._replace(parts=tuple(parts))
