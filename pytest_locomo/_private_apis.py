"""What the run needs of execnet's and Python's private names. A test fails if one moves."""

import threading
from collections.abc import Callable
from typing import Any


def lock_sending(gateway: Any) -> None:
    """execnet has no lock of its own, and two threads' writes to a socket can interleave."""
    lock, send = threading.RLock(), gateway._send

    def send_in_turn(*arguments: Any, **keywords: Any) -> None:
        with lock:
            send(*arguments, **keywords)

    gateway._send = send_in_turn


def before_threads_are_joined(callback: Callable[[], object]) -> None:
    """At exit. ``atexit`` is too late: Python first waits for the threads of every executor."""
    threading._register_atexit(callback)  # type: ignore[attr-defined]
