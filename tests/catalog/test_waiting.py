"""Look-ups go on while work that grows with the catalog is under way."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_equal

from rerank_worker.catalog import growth, store
from rerank_worker.catalog.interner import Interner
from rerank_worker.catalog.json_fields import JsonFields
from rerank_worker.catalog.readings import PartialReading, Reading
from rerank_worker.config.budget import Budget
from rerank_worker.config.limits import Limits
from rerank_worker.errors import InputError
from rerank_worker.ranking.native import scanner
from tests.catalog.support import Shop, ids, scored

TIMEOUT_S = 20


def shop_with(prices, **types):
    """Returns a shop in which item N has the Nth price, the payload N and the embedding [N, 1]."""
    shop = Shop({"fields": {"attributes.price": "price"}}, types=types, strategy="relevance")
    for number, price in enumerate(prices):
        shop.put({"id": number, "price": price, "payload": number, "embedding": [number, 1]})
    # This loads the kernels, so that no test's time limit has to allow for compiling them.
    shop.catalog.compact()
    shop.payloads(0)
    return shop


def left_by(shop, numbers, **comparison):
    """Returns the items that a request's ban on such prices leaves."""
    ban = {"type": "exclude", "where": {"price": comparison}}
    return ids(shop.answer(scored(*numbers), rules=[ban]))


def vectors(shop, numbers):
    with shop.catalog.lookup(scanner.write([numbers])) as lookup:
        return lookup.vectors(None, Budget(Limits())).tolist()


@contextmanager
def held_in(monkeypatch, owner, name, work):
    """Runs `work` on a thread, and holds it at its first call of a method during the block.

    The block gets a function that runs another on a thread, and fails if that has to wait.
    """
    is_held = threading.Event()
    may_go_on = threading.Event()
    method = getattr(owner, name)

    def holding(*arguments):
        if not is_held.is_set():
            is_held.set()
            may_go_on.wait()
        return method(*arguments)

    monkeypatch.setattr(owner, name, holding)
    with ThreadPoolExecutor() as threads:
        done = threads.submit(work)
        try:
            assert is_held.wait(TIMEOUT_S)
            yield lambda *call: threads.submit(*call).result(TIMEOUT_S)
        finally:
            may_go_on.set()
        done.result()


@pytest.mark.parametrize(("owner", "name"), [(Interner, "subset"), (JsonFields, "compacted")])
def test_a_look_up_completes_while_a_compaction_is_held(monkeypatch, owner, name):
    shop = shop_with(range(6))
    shop.catalog.delete([1, 2])
    with held_in(monkeypatch, owner, name, shop.catalog.compact) as at_once:
        assert at_once(shop.payloads, 5, 2, 3) == [5, None, 3]
        assert at_once(lambda: left_by(shop, [5, 4, 3], gt=4)) == [4, 3]
    assert shop.payloads(5, 2, 3) == [5, None, 3]


def test_a_change_during_a_compaction_is_not_lost(monkeypatch):
    shop = shop_with(range(6))
    shop.catalog.delete([1])
    writer = threading.Thread(target=shop.put, args=[{"id": 5, "payload": "new"}])
    with held_in(monkeypatch, JsonFields, "compacted", shop.catalog.compact):
        writer.start()
        writer.join(0.05)
    writer.join()
    assert shop.payloads(5, 4) == ["new", 4]


def test_a_look_up_finds_its_embeddings_between_any_two_steps_of_their_move(monkeypatch):
    shop = shop_with(range(9))
    shop.catalog.delete([0, 4])
    numbers = list(range(10))
    expected = [[0, 0] if number in (0, 4, 9) else [number, 1] for number in numbers]
    seen = []
    monkeypatch.setattr(growth, "_BYTES_PER_STEP", 16)
    monkeypatch.setattr(store, "sleep", lambda _: seen.append(vectors(shop, numbers)))
    shop.catalog.compact()
    assert len(seen) >= 4
    assert seen == [expected] * len(seen)
    assert vectors(shop, numbers) == expected


def test_a_look_up_completes_while_a_table_of_ids_grows(monkeypatch):
    shop = shop_with(range(3))
    more = [{"id": number} for number in range(3, 100)]
    with held_in(monkeypatch, Interner, "subset", lambda: shop.put(*more)) as at_once:
        assert at_once(shop.payloads, 2, 1) == [2, 1]


@pytest.mark.parametrize(
    ("prices", "bound"),
    [(["1.5", "20", "3e2"], 10), (["2026-01-01", "31/01/2026", "2026-03-01"], "2026-01-15")],
    ids=["numbers", "dates"],
)
def test_a_new_comparison_reads_only_its_own_values_if_they_are_clear(monkeypatch, prices, bound):
    shop = shop_with(prices)
    monkeypatch.delattr(Reading, "add")
    assert left_by(shop, [0, 1], gt=bound) == [0]
    shop.put({"id": 3, "price": prices[0]}, {"id": 4, "price": "unheard of"})
    assert left_by(shop, [3, 2, 1], gt=bound) == [3]
    with pytest.raises(InputError, match="'unheard of' is not a"):
        left_by(shop, [4, 0], gt=bound)
    shop.catalog.delete([0, 3])
    shop.catalog.compact()
    assert left_by(shop, [1, 2], lt=bound) == [1, 2]


@pytest.mark.parametrize(
    ("prices", "bound"),
    [
        (["1,234", "2", "0,5"], 1.5),
        (["1.234", "2000", "1.000,5"], 1500),
        (["03/01/2026", "2026-02-01", "31/01/2026"], "2026-01-15"),
    ],
    ids=["decimal comma", "thousands point", "day first"],
)
def test_a_look_up_completes_while_a_whole_column_settles_a_value(monkeypatch, prices, bound):
    shop = shop_with(prices)
    left = []

    def first_comparison():
        left.extend(left_by(shop, [0, 1], gt=bound))

    with held_in(monkeypatch, Reading, "add", first_comparison) as at_once:
        assert at_once(shop.payloads, 2, 1) == [2, 1]
    assert left == [0]


def test_a_second_currency_is_refused_even_if_a_request_sees_no_other():
    shop = shop_with(["$5", "€7"])
    with pytest.raises(InputError, match="one currency"):
        left_by(shop, [1], gt=6)


def test_a_field_that_has_a_type_never_needs_its_whole_column(monkeypatch):
    shop = shop_with(["$1,234.50", 1.234], price="number")
    monkeypatch.delattr(Reading, "add")
    assert left_by(shop, [0, 1], gt=2) == [1]


@pytest.mark.parametrize("kind", ["number", "amount", "date", "flag", "if number", "if date"])
def test_a_value_that_is_read_alone_is_what_any_whole_column_would_make_of_it(kind):
    numbers = ["7", "007", "-2.5", "1e3", "1.234", "1,234", "0,5", "1.000,5", "1,000.5", "$5", "€6"]
    others = ["2026-01-31", "01/02/2026", "31/01/2026", "01/31/2026", "1 Feb 2026", "yes", "none"]
    values = Interner()
    _, codes = values.add(scanner.write([numbers + others]), are_ids=False)
    compared = 0
    for code, neighbour in product(codes, codes):
        alone = PartialReading(kind, len(values), is_standard=False)
        if alone.try_to_add(values, np.array([code])):
            whole = Reading(kind)
            whole.add(values, np.unique([neighbour, code]))
            assert_equal(alone.by_code[code], whole.by_code[code], values.name(code))
            compared += 1
    assert compared > 100
