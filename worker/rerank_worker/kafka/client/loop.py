"""The way to run Kafka's asynchronous clients from synchronous code."""

import asyncio
import traceback
from collections.abc import Coroutine
from typing import Any

import structlog
from aiokafka import errors

from rerank_worker.kafka.client.errors import Interruption, Replaced, StreamError
from rerank_worker.observability.logs import show_client_logs
from rerank_worker.service.event_loop import run_loop

# A client that has failed is abandoned, and aiokafka says this as each part of it is collected.
_UNCLOSED = {
    "Unclosed AIOKafkaConsumer",
    "Unclosed AIOKafkaProducer",
    "Unclosed AIOKafkaConnection",
}

log = structlog.get_logger()


def run_clients[T](main: Coroutine[Any, Any, T], *, client_logs: bool | None = False) -> T:
    """Runs `main` on an event loop of its own, and raises Kafka's failures as `StreamError`.

    A client that has failed cannot be stopped, as it retries for ever. Ending its loop ends it.

    Args:
        main: The coroutine that uses the clients. Its result is returned.
        client_logs: Whether to show aiokafka's logs. That holds for the whole process, so a second
            thread passes None, which leaves them as they are.
    """
    if client_logs is not None:
        show_client_logs(client_logs)
    try:
        return run_loop(_run_and_cancel_the_rest(main))
    except BaseException as error:
        raise _translate(error) from None


async def _run_and_cancel_the_rest[T](main: Coroutine[Any, Any, T]) -> T:
    """Awaits `main`, and then cancels every other task on the loop."""
    asyncio.get_running_loop().set_exception_handler(_report)
    try:
        return await main
    finally:
        # aiokafka's tasks outlive the first cancellation.
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=0.01)


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Logs an error that reached no caller, unless it is the noise of an abandoned client."""
    if _is_noise(context):
        return
    if not structlog.is_configured():
        # A command or a library has no log of its own, and structlog would print on stdout.
        loop.default_exception_handler(context)
        return
    error = context.get("exception")
    if error is None:
        log.error("a background task hit a bug", error=context["message"])
        return
    # The messages are left out, as they may quote an event.
    bug = error.__cause__ or error
    frames = "".join(traceback.format_tb(bug.__traceback__))
    log.error("a background task hit a bug", error=type(bug).__name__, frames=frames)


def _is_noise(context: dict[str, Any]) -> bool:
    """Returns whether a report only repeats that one of aiokafka's clients has failed."""
    if context["message"] in _UNCLOSED:
        return True
    # aiokafka gives a failure to every future that waits on the client, and only one is awaited.
    # It also wraps bugs in a KafkaError, so the cause is what counts.
    error = context.get("exception")
    is_from_kafka = error is not None and isinstance(error.__cause__ or error, errors.KafkaError)
    return is_from_kafka and context["message"].endswith("exception was never retrieved")


def _translate(error: BaseException) -> BaseException:
    """Returns the `StreamError` for a failure of Kafka's, and any other error unchanged."""
    match error:
        case BaseExceptionGroup():
            return _translate(error.exceptions[0])
        case TimeoutError() | errors.KafkaTimeoutError():
            return Interruption("Kafka did not acknowledge in time")
        case asyncio.CancelledError():
            # aiokafka lets the cancellation of its own tasks escape.
            return Interruption("the connection to Kafka was lost")
        case errors.ProducerFenced():
            return Interruption("another producer took over, or a transaction timed out")
        case errors.FencedInstanceIdError():
            return Replaced("another worker has joined with this kafka.group_instance_id")
        case errors.InvalidSessionTimeoutError():
            return StreamError("the broker does not allow this kafka.session_timeout_ms")
        case errors.KafkaError(__cause__=errors.KafkaError() | StreamError() as cause):
            return _translate(cause)
        case errors.IllegalOperation():
            return StreamError(f"a transaction failed: {error}")
        case errors.KafkaError() if error.retriable:
            return Interruption(f"Kafka reports {error}")
        case errors.KafkaError():
            return StreamError(f"Kafka reports {error}")
        case _:
            return error
