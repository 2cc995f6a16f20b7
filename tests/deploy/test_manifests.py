"""The deployment files agree with the worker and with each other."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml

from rerank_worker.config import Settings, load_settings
from rerank_worker.http import server
from rerank_worker.kafka.worker.session import DRAIN_TIMEOUT_S

DEPLOY = Path(__file__).parents[2] / "deploy"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


SERVICES = read("compose.yaml")["services"]


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_compose_mounts_only_what_exists():
    volumes = [volume for service in SERVICES.values() for volume in service.get("volumes", [])]
    sources = {volume.split(":")[0] for volume in volumes} - set(read("compose.yaml")["volumes"])
    assert {(DEPLOY / source).exists() for source in sources} == {True}


def test_compose_gives_its_workers_one_volume_for_working_copies():
    assert read("compose.yaml")["volumes"] == {"temporary": None}
    for name in "worker", "server":
        assert "temporary:/tmp" in SERVICES[name]["volumes"]


def test_a_pod_has_a_volume_on_disk_for_working_copies():
    pod = read("kubernetes/base/deployment.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert {"name": "temporary", "mountPath": "/tmp"} in container["volumeMounts"]
    assert {"name": "temporary", "emptyDir": {}} in pod["volumes"]


def test_grace_periods_outlast_a_drain():
    pod = read("kubernetes/base/deployment.yaml")["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] > DRAIN_TIMEOUT_S
    assert int(SERVICES["worker"]["stop_grace_period"].removesuffix("s")) > DRAIN_TIMEOUT_S


def test_keda_watches_the_group_and_topic_that_the_base_serves():
    settings = load_settings(DEPLOY / "kubernetes/base/rerank.toml")
    (trigger,) = read("kubernetes/keda/scaling.yaml")["spec"]["triggers"]
    assert trigger["metadata"]["bootstrapServers"] == settings.kafka.bootstrap_servers
    assert trigger["metadata"]["consumerGroup"] == settings.kafka.group_id
    assert trigger["metadata"]["topic"] == settings.topics.input


def test_kedas_address_resolves_from_another_namespace():
    (trigger,) = read("kubernetes/keda/scaling.yaml")["spec"]["triggers"]
    assert re.fullmatch(r"[\w-]+\.[\w-]+\.svc:\d+", trigger["metadata"]["bootstrapServers"])


def test_the_example_overlay_lacks_only_the_name_that_its_secret_gives(monkeypatch):
    path = DEPLOY / "kubernetes/example/rerank.toml"
    with pytest.raises(ValueError, match="sasl_username"):
        Settings.model_validate(tomllib.loads(path.read_text()))
    monkeypatch.setenv("RERANK_KAFKA__SASL_USERNAME", "worker")
    assert load_settings(path).kafka.uses_tls


def test_serve_finds_its_tokens_and_has_time_to_drain():
    pod = read("kubernetes/serve/deployment.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    tokens = load_settings(DEPLOY / "kubernetes/serve/rerank.toml").http.token_file
    assert str(tokens.parent) == container["volumeMounts"][0]["mountPath"]
    base = read("kubernetes/base/deployment.yaml")["spec"]["template"]["spec"]
    pause_s = int(container["lifecycle"]["preStop"]["exec"]["command"][-1])
    assert base["terminationGracePeriodSeconds"] > pause_s + server.DRAIN_TIMEOUT_S
