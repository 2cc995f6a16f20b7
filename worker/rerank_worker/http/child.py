"""Serves one very large event in a child process, where it cannot hold the server's GIL.

The child is a fork, so it has the server's settings and catalog without loading anything.
"""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection

from rerank_worker.errors import Unavailable
from rerank_worker.service.outcome import Outcome, rejected

# An event takes seconds. A child that is silent for this long has hung.
_TIMEOUT_S = 600
_FIRST_FILE_AFTER_STDERR = 3


def in_a_child(serve: Callable[[], Outcome]) -> Outcome:
    """Returns what `serve` does, or raises its `Unavailable`. It blocks until then."""
    # Elsewhere, a process with threads cannot be forked safely.
    if sys.platform != "linux":
        return serve()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_answer, args=(serve, sender))
    with receiver:
        with sender:
            child.start()
        try:
            answer: Outcome | Unavailable | None = (
                receiver.recv() if receiver.poll(_TIMEOUT_S) else None
            )
        except EOFError, OSError:
            answer = None
        finally:
            child.kill()
            child.join()
    if isinstance(answer, Unavailable):
        raise answer
    return answer or rejected("internal_error", "the process that served the event died or hung")


def _answer(serve: Callable[[], Outcome], sender: Connection) -> None:
    # The child's copies of the sockets would keep open the connections that the server closes.
    signal.set_wakeup_fd(-1)
    os.closerange(_FIRST_FILE_AFTER_STDERR, sender.fileno())
    os.closerange(sender.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
    # The collector would write to every object, and so copy all the server's memory.
    gc.disable()
    try:
        sender.send(serve())
    except Unavailable as error:
        sender.send(error)
