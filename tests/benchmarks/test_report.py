from xml.etree import ElementTree

import pytest

from benchmarks.kafka.chart import draw
from benchmarks.kafka.throughput import PYTHON_TABLE, STREAMS_TABLE, judge
from benchmarks.report import Report, summary, target_cells
from benchmarks.workloads import TARGETED


def test_a_summary_is_the_median_and_half_the_range():
    assert summary([900, 1000, 1300]) == "1,000 ±20%"


def test_a_ratio_just_short_of_a_target_misses_it():
    assert target_cells(4.999, must=3, aim=5) == {"Must": "3× met", "Aim": "5× **missed**"}


def test_each_kind_of_peer_has_its_own_verdicts_and_the_mean_comes_last(tmp_path):
    report = Report(tmp_path, "race")
    judge(report, TARGETED["feed"], {PYTHON_TABLE: 4, STREAMS_TABLE: 0.5})
    judge(report, TARGETED["avro"], {STREAMS_TABLE: 18})
    assert "| `feed` | **4.00×** | 3.5× met | 5× **missed** |\n" in report.markdown()
    assert report.markdown().endswith(
        "| `feed` | **0.50×** | 0.7× **missed** | 1× **missed** |\n"
        "| `avro` | **18.00×** |  | 1× met |\n"
        "| Geometric mean | **3.00×** |  | 2× met |\n"
    )


def test_a_row_measured_again_replaces_only_itself(tmp_path):
    earlier = Report(tmp_path, "race")
    earlier.add("Speed", {"Workload": "feed", "Rate": "1"})
    earlier.add("Speed", {"Workload": "wide", "Rate": "2"})
    Report(tmp_path, "race").add("Speed", {"Workload": "feed", "Rate": "3"})
    assert (tmp_path / "race.md").read_text().endswith("| feed | 3 |\n| wide | 2 |\n")


def test_the_chart_draws_bars_in_proportion():
    rates = {"rerank-worker": [400], "Kafka Streams": [600], "aiokafka": [50], "FastStream": [100]}
    rates["floor"] = [900]
    svg = ElementTree.fromstring(draw({"`feed`": {"data": {"per_cpu_second": rates}}}))
    ours, java, slowest, best = (float(bar.get("width")) for bar in svg.findall("{*}rect")[-4:])
    assert (ours / best, java / best, slowest / best) == pytest.approx((4, 6, 0.5), rel=0.01)
    assert "400 (4.0×)" in svg.itertext()
