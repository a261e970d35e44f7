"""How far the run is: a live line on a terminal, and a plain one now and then elsewhere."""

import os
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TextIO

import pytest

from .._errors import RunStopped
from .._render.figures import dollars, percent
from .._render.terms import label
from .._run.command import IN_SWEEP
from .._run.engine import Engine
from .._run.status import Status

_FIRST_LINE_SECONDS = 5.0
_LONGEST_SILENCE = 60.0
_REDRAW_SECONDS = 0.5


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
    if status.score is not None:
        parts.append(f"{label(status.metric)} so far {percent(status.score)}%")
    return f"locomo: {', '.join(parts)}"


class Progress:
    def __init__(self, config: pytest.Config, engine: Engine) -> None:
        self._engine = engine
        self._writer = config.get_terminal_writer()
        # A sweep hides pytest's own output, and shows only this.
        self._is_alone = os.environ.get(IN_SWEEP, "1") != "1"
        self._stream = _uncaptured(int(os.environ[IN_SWEEP]) if self._is_alone else None)
        plain = os.environ.get("CI") or os.environ.get("TERM", "dumb") == "dumb"
        self._live = self._stream.isatty() and not plain and not config.getoption("usepdb", False)
        self._status = ""
        self._lock = threading.RLock()
        self._ended = threading.Event()
        if self._live:
            config.pluginmanager.register(_MakingWay(self), "locomo-making-way")

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        ticker = threading.Thread(target=self._tick, name="locomo", daemon=True)
        ticker.start()
        try:
            return (yield)
        finally:
            self._ended.set()
            ticker.join()
            self._erase()

    @contextmanager
    def aside(self) -> Iterator[None]:
        with self._lock:
            self._erase()
            yield
            self._draw()

    def pytest_unconfigure(self) -> None:
        if self._stream is not sys.stdout:
            with suppress(OSError):
                self._stream.close()

    def _tick(self) -> None:
        pause = _LONGEST_SILENCE if self._is_alone else _FIRST_LINE_SECONDS
        pause = _REDRAW_SECONDS if self._live else pause
        while not self._ended.wait(pause):
            if not (status := self._describe()):
                continue
            with self._lock:
                if self._live:
                    self._status = status[: self._writer.fullwidth - 1]
                    self._draw()
                else:
                    self._write(f"\n{status}\n" if self._column() else f"{status}\n")
                    pause = min(2 * pause, _LONGEST_SILENCE)

    def _describe(self) -> str:
        # The run may be ending, or too busy to say.
        with suppress(RunStopped, TimeoutError, CancelledError):
            if status := self._engine.status().result(_FIRST_LINE_SECONDS):
                return describe(status)
        return ""

    def _draw(self) -> None:
        """Draws on the line below pytest's, and moves back to where pytest writes."""
        if self._status:
            self._write(f"\n\x1b[K{self._status}\x1b[A\x1b[{self._column() + 1}G")

    def _column(self) -> int:
        return 0 if self._is_alone else self._writer.width_of_current_line

    def _erase(self) -> None:
        if self._status:
            self._write("\x1b[J")

    def _write(self, text: str) -> None:
        with suppress(OSError):
            self._stream.write(text)
            self._stream.flush()


class _MakingWay:
    """Takes the live line away whenever pytest may write."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self) -> Generator[None, object, object]:
        with self._progress.aside():
            return (yield)

    pytest_runtest_logstart = pytest_runtest_logfinish = pytest_runtest_logreport


def _uncaptured(descriptor: int | None) -> TextIO:
    """While a test waits for its result, pytest is capturing the usual output."""
    try:
        return os.fdopen(os.dup(descriptor or sys.stdout.fileno()), "w", encoding="utf-8")
    except (OSError, ValueError):
        return sys.stdout
