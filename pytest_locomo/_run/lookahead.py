"""How far a run works ahead of its tests."""

from dataclasses import dataclass
from typing import Self

from .plan import Plan

_WIDE = 16


@dataclass(frozen=True)
class Lookahead:
    workers: int
    questions_at_once: int
    linger: float
    """A test that had to wait waits up to this much more, so that the next ones need not."""

    @classmethod
    def of(cls, setup: Plan, workers: int | None, *, stops_early: bool) -> Self:
        """``workers`` is None without xdist, and ``stops_early`` is for -x."""
        calls = setup.settings.concurrency
        # A wide pool only stays full if questions are queuing for it, already searched.
        queuing = calls if calls >= _WIDE and setup.models and not stops_early else 0
        # With no network to wait for, the run and its tests would only fight for the interpreter.
        takes_turns = not (setup.models or workers or stops_early)
        return cls(workers or 1, calls + queuing, 10.0 if takes_turns else 0.02)
