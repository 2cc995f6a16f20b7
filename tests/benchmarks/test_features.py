import pytest

from benchmarks.checks import checker_for, handler_for
from benchmarks.features.cases import FEATURES
from benchmarks.reference import WrongOutput


@pytest.mark.parametrize("name", [name for name in FEATURES if len(FEATURES[name].interfaces) > 1])
def test_a_features_events_have_all_that_its_settings_read(name, tmp_path):
    workload = FEATURES[name].workload(name, 200, tmp_path)
    metric = handler_for(workload).handle(workload.event(0)).metric
    assert (metric["outcome"], metric["candidates"]) == ("ok", 200)
    assert set(metric["warnings"]) <= {"short_list"}


def test_a_list_that_ignores_the_feature_fails_the_check(tmp_path):
    capped = FEATURES["A cap"].workload("", 40, tmp_path)
    plain = FEATURES["Attributes that nothing reads"].workload("", 40, tmp_path)
    checker = checker_for(capped, uses_pyversity=False)
    checker.check(0, handler_for(capped).handle(capped.event(0)).result)
    with pytest.raises(WrongOutput, match="another list"):
        checker.check(0, handler_for(plain).handle(capped.event(0)).result)
