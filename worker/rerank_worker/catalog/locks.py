"""Locks that are free in a forked child, such as a worker under gunicorn's preload.

A child has none of its parent's other threads, so a lock that one of them held would never be
released. A fork therefore waits for each lock, which also gives the child a catalog that is whole.
"""

import os
from threading import Lock
from weakref import WeakKeyDictionary

# This is a set that keeps its order.
_locks = WeakKeyDictionary[Lock, None]()
_held_for_fork: list[Lock] = []
# This guards both of those.
_registry_lock = Lock()


def fork_safe_lock() -> Lock:
    """Returns a new lock. The thread that holds it must not fork, or make another.

    A fork takes the locks in the order in which they were made, and so must any other thread.
    """
    lock = Lock()
    with _registry_lock:
        _locks[lock] = None
    return lock


def _before_fork() -> None:
    _registry_lock.acquire()
    for lock in list(_locks):
        lock.acquire()
        _held_for_fork.append(lock)


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
