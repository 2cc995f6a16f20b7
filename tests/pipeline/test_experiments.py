"""Choosing a profile, by name or by experiment."""

import json
import os
import subprocess
import sys

import pytest

from tests.pipeline.serving import server, tagged

EVENT = tagged("x x y", k=2)
PROFILES = {"control": {"strategy": "relevance"}, "varied": {"diversity": 0.9}}
USERS = [f"u-{number}" for number in range(1000)]


def experiments(**variants_by_name):
    tables = {name: {"variants": variants} for name, variants in variants_by_name.items()}
    return server(profiles=PROFILES, experiments=tables)


def variants(handle, experiment, users=USERS, **fields):
    events = (EVENT | {"profile": experiment, "user_id": user} | fields for user in users)
    return [handle(event).result["variant"] for event in events]


def even_split(users):
    return variants(experiments(home={"control": 1, "varied": 1}), "home", users)


def test_an_event_names_its_profile():
    served = server(profiles=PROFILES)(EVENT | {"profile": "varied"})
    assert (served.result["profile"], served.ids) == ("varied", ["a", "c"])
    assert "variant" not in served.result


def test_the_variant_is_served_and_reported():
    handle, lists = experiments(home={"control": 1, "varied": 1}), {}
    for user in USERS[:20]:
        served = handle(EVENT | {"profile": "home", "user_id": user})
        variant = served.result["variant"]
        lists[variant] = served.ids
        for output in (served.result, served.metric):
            assert (output["experiment"], output["profile"]) == ("home", variant)
            assert output["variant"] == variant
    assert lists == {"control": ["a", "b"], "varied": ["a", "c"]}


@pytest.mark.parametrize(("control", "varied"), [(1, 1), (90, 10), (0.25, 0.75)])
def test_users_are_split_by_weight(control, varied):
    chosen = variants(experiments(home={"control": control, "varied": varied}), "home")
    share = chosen.count("control") / len(chosen)
    assert share == pytest.approx(control / (control + varied), abs=0.05)


def test_experiments_split_independently():
    handle = experiments(home={"control": 1, "varied": 1}, search={"control": 1, "varied": 1})
    pairs = zip(variants(handle, "home"), variants(handle, "search"), strict=True)
    assert sum(a == b for a, b in pairs) / len(USERS) == pytest.approx(0.5, abs=0.05)


def test_a_user_keeps_a_variant_across_requests_and_forms_of_the_id():
    handle = experiments(home={"control": 1, "varied": 1})
    as_text = [str(number) for number in range(40)]
    assert variants(handle, "home", range(40), request_id="r-2") == even_split(as_text)


def test_a_user_keeps_a_variant_in_another_process():
    script = f"from {__name__} import *; print(json.dumps(even_split(USERS[:40])))"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert json.loads(printed) == even_split(USERS[:40])


def test_an_event_without_a_user_is_served_the_same_on_replay():
    first, second = even_split([None, None])
    assert first == second
