"""The patches leave aiokafka's own modules alone, and go no further than it needs."""

import subprocess
import sys

import pytest
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.transaction import TxnOffsetCommitRequest


@pytest.mark.parametrize(
    ("request_type", "version"),
    [
        (MetadataRequest, 10),
        (FetchRequest, 13),
        (OffsetFetchRequest, 7),
        (HeartbeatRequest, 3),
        (OffsetCommitRequest, 6),
        (TxnOffsetCommitRequest, 2),
    ],
)
def test_aiokafka_lacks_the_versions_that_the_worker_needs(request_type, version):
    assert max(each.API_VERSION for each in request_type._CLASSES) < version


SNAPSHOT = """
import importlib, pkgutil, sys, aiokafka, aiokafka.admin
def snapshot():
    modules = [module for name, module in sys.modules.items() if name.startswith("aiokafka")]
    classes = [each for m in modules for each in vars(m).values() if isinstance(each, type)]
    return {(owner, name): id(it) for owner in modules + classes
            for name, it in vars(owner).items()}
before = snapshot()
import rerank_worker.kafka as ours
for module in pkgutil.walk_packages(ours.__path__, "rerank_worker.kafka."):
    importlib.import_module(module.name)
after = snapshot()
print([key for key in before if "aiokafka" in repr(key[0]) and before[key] != after[key]])
"""


def test_importing_the_kafka_code_changes_nothing_in_aiokafka():
    assert subprocess.check_output([sys.executable, "-c", SNAPSHOT], text=True) == "[]\n"
