"""Prints how far the run is: after a few seconds, then less often, and at last once a minute."""

import os
import sys
import threading
from collections.abc import Generator
from concurrent.futures import CancelledError
from contextlib import suppress
from datetime import timedelta
from typing import TextIO

import pytest

from .._errors import RunStopped
from .._render.figures import dollars, percent
from .._run.command import IN_SWEEP
from .._run.engine import Engine
from .._run.status import Status

_FIRST_LINE_SECONDS = 5.0
_LONGEST_SILENCE = 60.0


def describe(status: Status) -> str:
    parts = ["rate limited"] if status.is_limited else []
    if status.ingested < status.to_ingest:
        parts.append(f"ingested {status.ingested}/{status.to_ingest}")
    if status.selected and (status.finished or status.ingested == status.to_ingest):
        parts.append(f"questions {status.finished}/{status.selected}")
    if status.dollars:
        parts.append(f"{dollars(status.dollars)} spent")
    if status.seconds_left is not None:
        parts.append(f"{timedelta(seconds=round(status.seconds_left))} left")
    if status.accuracy is not None:
        parts.append(f"accuracy so far {percent(status.accuracy)}%")
    return f"locomo: {', '.join(parts)}"


class Progress:
    def __init__(self, config: pytest.Config, engine: Engine) -> None:
        self._engine = engine
        self._writer = config.get_terminal_writer()
        # A sweep hides pytest's own output, and names a file descriptor for these lines.
        self._in_sweep = os.environ.get(IN_SWEEP, "1") != "1"
        self._stream = _uncaptured(int(os.environ[IN_SWEEP]) if self._in_sweep else None)
        self._ended = threading.Event()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        printer = threading.Thread(target=self._print_until_ended, name="locomo", daemon=True)
        printer.start()
        try:
            return (yield)
        finally:
            self._ended.set()
            printer.join()

    def pytest_unconfigure(self) -> None:
        if self._stream is not sys.stdout:
            with suppress(OSError):
                self._stream.close()

    def _print_until_ended(self) -> None:
        pause = _LONGEST_SILENCE if self._in_sweep else _FIRST_LINE_SECONDS
        while not self._ended.wait(pause):
            # The run may be ending or too busy to answer, and the output may have been closed.
            with suppress(RunStopped, TimeoutError, CancelledError, OSError):
                if status := self._engine.status().result(_FIRST_LINE_SECONDS):
                    is_mid_line = self._writer.width_of_current_line and not self._in_sweep
                    opening = "\n" if is_mid_line else ""
                    print(opening + describe(status), file=self._stream, flush=True)
                    pause = min(2 * pause, _LONGEST_SILENCE)


def _uncaptured(descriptor: int | None) -> TextIO:
    """While a test waits for its result, pytest is capturing the usual output."""
    try:
        return os.fdopen(os.dup(descriptor or sys.stdout.fileno()), "w", encoding="utf-8")
    except (OSError, ValueError):
        return sys.stdout
