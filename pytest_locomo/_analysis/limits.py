"""Floors on scores, and ceilings on size and time. One that could not be tested never passes."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Self

from .._errors import SetupError, unknown
from .._inputs.rows import plain_name
from .checks import CeilingCheck, FloorCheck
from .metrics import LEVELLED_METRICS, METRICS, SOURCED_METRICS, metric_name
from .report import Report
from .scores import ABSTENTION, LEAKS, MEASURES, OVERALL, SIZES

ROUNDING = 1e-9
_TASK_AVERAGED = "task_averaged"
_NEARLY_ALL = 0.9
_STATISTICS = ("mean", "p50", "p95")


def parse_fraction(text: str) -> float:
    value = _number(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    if not 0 <= value <= 1:
        raise SetupError(f"{text!r} is not a score. Write a fraction like 0.7, or 70%.")
    return value


def level_of(report: Report, metric: str) -> str | None:
    """As "by turn" or "by session". None for a metric that has no such levels."""
    if metric not in LEVELLED_METRICS or not report.retrieval_level:
        return None
    return "model-judged" if report.retrieval_level == "model" else f"by {report.retrieval_level}"


def reach_of(report: Report, metric: str, scope: str = OVERALL) -> str | None:
    """A remark for a gate's line, if over a tenth of the graded questions lack this metric."""
    graded = [entry for entry in report.questions if entry.correct is not None]
    within = {
        OVERALL: [entry for entry in graded if report.counts(entry.category)],
        ABSTENTION: [entry for entry in graded if entry.abstention],
    }.get(scope, [entry for entry in graded if entry.category == scope])
    if metric not in METRICS or metric == "clean":  # Only some questions forbid anything.
        return None
    scored = sum(entry.value(metric) is not None for entry in within)
    if scored >= _NEARLY_ALL * len(within):
        return None
    reach = f"only {scored:,} of {len(within):,} questions have {metric}"
    if metric in LEVELLED_METRICS and sum(e.session_recall is not None for e in within) > scored:
        reach += ", since others name only sessions as evidence: gate session_recall too"
    return reach


def why_unmeasured(report: Report, metric: str) -> str:
    why = f"{metric} was not measured"
    if metric == "clean":
        return f"{why}, since nothing is forbidden: give the questions a column 'forbidden'"
    if metric not in SOURCED_METRICS:
        return why
    if report.overall.session_recall is not None and report.overall.recall is None:
        return f"{why}, since the evidence names only sessions: gate session_recall"
    if not any(entry.evidence for entry in report.questions):
        return f"{why}: add evidence to the questions, or gate coverage"
    if report.retrieval_level in (None, "model"):
        return f"{why}: give the memories sources, or gate coverage"
    return why


@dataclass(frozen=True)
class Threshold:
    scope: str
    metric: str | None
    """None for the run's headline, which only its report can tell."""
    minimum: float

    @classmethod
    def parse(cls, text: str, scopes: Collection[str]) -> Self:
        """``[CATEGORY.][METRIC=]VALUE``"""
        target, _, value = text.replace(">=", "=").rpartition("=")
        scope, _, metric = map(plain_name, target.rpartition("."))
        if "." not in target and metric not in (*METRICS, _TASK_AVERAGED):
            if metric and metric not in scopes:
                raise unknown("category or metric", metric, [*scopes, *METRICS])
            scope, metric = metric, ""
        if (scope := scope or OVERALL) not in scopes:
            raise unknown("category", scope, scopes)
        if metric and (scope, metric) != (OVERALL, _TASK_AVERAGED):
            metric = metric_name(metric)
        return cls(scope, metric or None, parse_fraction(value))

    def check(self, report: Report) -> FloorCheck:
        scores = report.rows_by_scope.get(self.scope)
        # Questions with no answer have no recall, so their category is gated on the judge.
        measured = (m for m in report.leading_metrics if getattr(scores, m, None) is not None)
        metric = self.metric or next(measured, report.headline)
        gate = f"{self.scope}.{metric} >= {self.minimum:g}"
        fields = asdict(replace(self, metric=metric))
        check = FloorCheck(gate=gate, passed=False, detail="", **fields)
        if scores is None or not scores.count:
            check.void("none of its questions were selected")
        elif (value := getattr(scores, metric)) is None:
            check.void(why_unmeasured(report, metric))
        else:
            check.value, check.passed = value, value >= self.minimum - ROUNDING
            check.detail = " ".join(filter(None, [f"{value:.4f}", level_of(report, metric)]))
            check.remark(reach_of(report, metric, self.scope))
        return check


@dataclass(frozen=True)
class Ceiling:
    measure: str
    statistic: str
    maximum: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """``MEASURE[.p50|.p95]=VALUE``"""
        target, equals, value = text.replace("<=", "=").partition("=")
        if not equals:
            raise SetupError(
                f"{text!r} is not a ceiling. Write a measure and its most, as in "
                f"context_characters=2000. The measures are: {', '.join([*MEASURES, LEAKS])}."
            )
        measure, _, statistic = map(plain_name, target.partition("."))
        if measure not in (*MEASURES, LEAKS):
            raise unknown("measure", measure, (*MEASURES, LEAKS))
        statistics = ("total",) if measure == LEAKS else _STATISTICS
        if (statistic := statistic or statistics[0]) not in statistics:
            raise unknown("statistic", statistic, statistics)
        if not 0 <= (maximum := _number(value)) < math.inf:
            raise SetupError(
                f"{value.strip()!r} is no limit for {measure}. Write a number from 0 up, like "
                "2000 or 0.5, with no unit or separator."
            )
        return cls(measure, statistic, maximum)

    def check(self, report: Report) -> CeilingCheck:
        name = LEAKS if self.measure == LEAKS else f"{self.measure}.{self.statistic}"
        check = CeilingCheck(
            gate=f"{name} <= {self.maximum:.10g}", passed=False, detail="", **asdict(self)
        )
        unmeasured = f"{self.measure} was not measured"
        spread = report.measures.get(self.measure)
        value = report.leaks if self.measure == LEAKS else getattr(spread, self.statistic, None)
        if value is None:
            check.void(unmeasured)
        elif self.measure in SIZES and (unshown := report.unshown):
            why = f"the agent gave no memories with {unshown:,} of its answers"
            check.void(f"{unmeasured}, as {why}")
        else:
            check.value = float(value)
            check.passed, check.detail = value <= self.maximum + ROUNDING, f"{value:,.6g}"
        return check


NO_LEAKS = Ceiling(LEAKS, "total", 0)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
