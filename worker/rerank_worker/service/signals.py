"""SIGTERM, Ctrl-C and SIGHUP."""

import os
import signal
from collections.abc import Callable


def on_stop_signals(action: Callable[[], None]) -> None:
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: action())


def on_hangup(action: Callable[[], None]) -> None:
    if hasattr(signal, "SIGHUP"):  # Windows has none
        signal.signal(signal.SIGHUP, lambda *_: action())


def exit_on_stop_signals() -> None:
    """For start-up: there is nothing to drain yet, and compiling cannot be cut short."""
    on_stop_signals(lambda: os._exit(0))
