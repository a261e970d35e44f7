"""How the process ends: on SIGTERM as on Ctrl-C, and at all when a backend's call never does."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import pytest

from .._private_apis import before_threads_are_joined

_SECONDS_TO_EXIT = 3


def interrupt_on_sigterm(config: pytest.Config) -> None:
    """CI ends a job that way. A handler of the user's own stays."""
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        config.add_cleanup(partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))  # type: ignore[arg-type]


class ForcedExit:
    """Python waits at exit for a call that is stuck in an executor, as in ``asyncio.to_thread``."""

    def __init__(self, is_stuck: Callable[[], bool]) -> None:
        self._is_stuck = is_stuck

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        def leave_soon_after(exiting: threading.Event) -> None:
            exiting.wait()
            time.sleep(_SECONDS_TO_EXIT)
            sys.stdout.flush()
            os._exit(session.exitstatus)

        if self._is_stuck():
            # The thread starts now, since none can once Python is shutting down.
            before_threads_are_joined((exiting := threading.Event()).set)
            threading.Thread(target=leave_soon_after, args=[exiting], daemon=True).start()
