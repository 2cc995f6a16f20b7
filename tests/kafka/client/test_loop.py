import asyncio
import gc
import json
import subprocess
import sys

import pytest
import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors

from rerank_worker.kafka.client.loop import run_clients


def test_clients_run_where_there_is_no_uvloop():
    code = """
import asyncio, sys
sys.modules["uvloop"] = None
from rerank_worker.kafka.client.loop import run_clients
print(run_clients(asyncio.sleep(0, "ran")))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "ran\n"


def abandon_a_future(error):
    asyncio.get_running_loop().create_future().set_exception(error)


def abandon_a_task(error):
    async def fail():
        raise error

    asyncio.get_running_loop().create_task(fail())


def fail_in_a_callback(error):
    def fail():
        raise error

    asyncio.get_running_loop().call_soon(fail)


def wrapped_bug():
    """As aiokafka's background tasks raise it."""
    error = errors.KafkaError("Unexpected error during data retrieval")
    error.__cause__ = ZeroDivisionError()
    return error


def run(action):
    async def main():
        action()
        await asyncio.sleep(0.01)
        gc.collect()

    run_clients(main(), client_logs=None)


@pytest.fixture
def unconfigured_logs(monkeypatch):
    monkeypatch.setattr(structlog, "is_configured", lambda: False)


@pytest.mark.parametrize(
    ("fail", "make_error"),
    [
        (abandon_a_future, ZeroDivisionError),
        (abandon_a_task, ZeroDivisionError),
        (abandon_a_task, wrapped_bug),
        (fail_in_a_callback, ZeroDivisionError),
        (fail_in_a_callback, errors.KafkaConnectionError),
    ],
)
def test_an_error_that_nothing_awaits_is_reported(unconfigured_logs, caplog, fail, make_error):
    run(lambda: fail(make_error()))
    (record,) = caplog.records
    assert record.exc_info[0] is type(make_error())


def test_a_worker_reports_it_in_its_own_log_without_quoting_it():
    code = """
import asyncio
from rerank_worker.kafka.client.loop import run_clients
from rerank_worker.observability.logs import configure_logs
async def main():
    asyncio.get_running_loop().call_soon(lambda: int("private"))
    await asyncio.sleep(0.01)
configure_logs("info", as_json=True)
run_clients(main())
"""
    result = subprocess.run([sys.executable, "-"], input=code, capture_output=True, text=True)
    line = json.loads(result.stderr)
    assert (line["level"], line["error"]) == ("error", "ValueError")
    assert "<lambda>" in line["frames"]
    assert "invalid literal" not in result.stderr


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "noise",
    [
        AIOKafkaProducer,
        AIOKafkaConsumer,
        lambda: abandon_a_future(errors.ProducerFenced()),
        lambda: abandon_a_task(errors.KafkaConnectionError()),
    ],
)
def test_what_abandoned_clients_say_is_not_reported(unconfigured_logs, caplog, noise):
    async def on_a_plain_loop():
        noise()
        await asyncio.sleep(0.01)
        gc.collect()

    asyncio.run(on_a_plain_loop())
    assert [record.name for record in caplog.records] == ["asyncio"]
    caplog.clear()
    run(noise)
    assert caplog.records == []
