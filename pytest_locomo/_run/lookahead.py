"""How far a run works ahead of its tests."""

from dataclasses import dataclass
from typing import Self

from .plan import Plan

_WIDE = 16


@dataclass(frozen=True)
class Lookahead:
    questions_at_once: int
    linger: float
    """A test that had to wait waits up to this much more, so that the next ones need not."""

    @classmethod
    def of(cls, plan: Plan, *, distributed: bool, stops_early: bool) -> Self:
        """``stops_early`` is for -x and --pdb."""
        calls, uses_models = plan.settings.concurrency, bool(plan.graders.models)
        # A wide pool only stays full if questions are queuing for it, already searched.
        queuing = calls if calls >= _WIDE and uses_models and not stops_early else 0
        # With no network to wait for, the run and its tests would only fight for the interpreter.
        takes_turns = not (uses_models or distributed or stops_early or plan.invocation.own_tests)
        return cls(calls + queuing, 10.0 if takes_turns else 0.02)
