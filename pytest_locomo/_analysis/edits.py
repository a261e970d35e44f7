"""What a stored report states, though it does not follow from the report's questions."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from .._model import PASS_MARK
from .limits import Ceiling, Check, Threshold
from .scores import MEASURES, METRICS, Entry
from .statistics import SIGNIFICANCE

if TYPE_CHECKING:
    from .report import Report

_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]\d+)?"
_FLOOR = re.compile(rf"(.+)\.(\w+) >= ({_NUMBER})")
_CEILING = re.compile(rf"({'|'.join(MEASURES)})\.(mean|p50|p95) <= ({_NUMBER})")
_PRINTED = 1e-6  # A gate's name has its limit to six digits at least.
_NOT_IN_FIRST_RELEASE = "overall.task_averaged"


def false_totals(stated: object, computed: object, place: str = "") -> Iterator[str]:
    """A total that was deleted is one too, or else rows could be edited unseen."""
    if isinstance(stated, tuple) and isinstance(computed, tuple):
        stated, computed = dict(enumerate(stated)), dict(enumerate(computed))
    if isinstance(stated, Mapping) and isinstance(computed, Mapping):
        for key in {**stated, **computed}:
            within = f"{place}.{key}" if place else key
            yield from false_totals(stated.get(key), computed.get(key), within)
    elif isinstance(stated, float) and isinstance(computed, float):
        if not math.isclose(stated, computed, rel_tol=1e-9, abs_tol=1e-9):
            yield f"{place} says {stated:.6g}, and the questions give {computed:.6g}"
    elif isinstance(stated, Mapping):
        yield f"{place} has no questions"
    elif stated is None:
        if computed not in (None, {}) and place != _NOT_IN_FIRST_RELEASE:
            yield f"{place} is missing"
    elif stated != computed:
        yield f"{place} says {stated}, and the questions give {computed}"


def reset_false_marks(entries: Sequence[Entry]) -> list[str]:
    """Where a mark contradicts its verdict, the verdict stands."""
    false = [
        entry
        for entry in entries
        if entry.score is not None and entry.correct == (entry.score < PASS_MARK)
    ]
    for entry in false:
        entry.score = float(bool(entry.correct))
    more = f" and {len(false) - 1:,} more" * (len(false) > 1)
    return [f"score contradicts correct in {entry.id}{more}" for entry in false[:1]]


def false_gates(report: Report) -> Iterator[str]:
    for check in report.gates:
        if check.passed and (report.mixed or not report.complete or not _holds(check, report)):
            yield f"the gate {check.gate} says passed ({check.detail}), which they do not bear out"


def _holds(check: Check, report: Report) -> bool:
    if check.gate.startswith("no drop from "):
        return _shows_no_drop(report)
    if (floor := _FLOOR.fullmatch(check.gate)) and floor[2] in (*METRICS, "task_averaged"):
        again = Threshold(floor[1], floor[2], float(floor[3]) - _PRINTED).check(report)
    elif ceiling := _CEILING.fullmatch(check.gate):
        again = Ceiling(ceiling[1], ceiling[2], float(ceiling[3]) + _PRINTED).check(report)
    else:
        return False
    return again.passed and _figure(again) == _figure(check)


def _figure(check: Check) -> str:
    return re.split("[ ;]", check.detail)[0]


def _shows_no_drop(report: Report) -> bool:
    """The baseline's own questions are not in the report, so this goes by the stored tests."""
    if report.baseline is None:
        return False
    tests = list(report.baseline.metrics.values()) or [report.baseline]
    # The gate's p-value is one-sided, so half of the one that is stored.
    return not any(t.difference < 0 and t.p_value / 2 * len(tests) < SIGNIFICANCE for t in tests)
