"""Floors on scores, and ceilings on size and time. One that could not be tested never passes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel

from .._benchmarks.base import Benchmark
from .._errors import SetupError, unknown
from .scores import (
    ABSTENTION,
    LEVELLED_METRICS,
    MEASURES,
    METRICS,
    SIZES,
    SOURCED_METRICS,
    metric_name,
)

if TYPE_CHECKING:
    from .report import Report

ROUNDING = 1e-9
_TASK_AVERAGED = "task_averaged"
_NEARLY_ALL = 0.9
_STATISTICS = ("mean", "p50", "p95")


class Check(BaseModel):
    gate: str
    passed: bool
    detail: str


def parse_fraction(text: str) -> float:
    value = _number(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    if not 0 <= value <= 1:
        raise SetupError(f"{text!r} is not a score. Write a fraction like 0.7, or 70%.")
    return value


def level_of(report: Report, metric: str) -> str | None:
    """As "by turn", for a metric that means something else at another level."""
    if metric not in LEVELLED_METRICS or not report.retrieval_level:
        return None
    return "model-judged" if report.retrieval_level == "model" else f"by {report.retrieval_level}"


def reach_of(report: Report, metric: str, scope: str = "overall") -> str | None:
    """What a gate's line must add if many of the graded questions have no such score."""
    graded = [entry for entry in report.questions if entry.correct is not None]
    within = {
        "overall": [entry for entry in graded if report.counts(entry.category)],
        ABSTENTION: [entry for entry in graded if entry.abstention],
    }.get(scope, [entry for entry in graded if entry.category == scope])
    if metric not in METRICS:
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
    if metric not in SOURCED_METRICS:
        return why
    if report.overall.session_recall is not None and report.overall.recall is None:
        return f"{why}, since the evidence names only sessions: gate session_recall"
    if not any(entry.evidence for entry in report.questions):
        return f"{why}: add evidence to the questions, or gate coverage"
    if report.retrieval_level in (None, "model"):
        return f"{why}: give the memories sources, or gate coverage"
    return why


def doubt_about(report: Report, metrics: Iterable[str]) -> str | None:
    """What a gate's line must add if it rests on sources that promise more than their text has."""
    if report.sources_overstate and not set(metrics).isdisjoint(SOURCED_METRICS):
        return f"{report.facts_lost:.0%} of the cited evidence is not in the text"
    return None


@dataclass(frozen=True)
class Threshold:
    scope: str
    metric: str
    minimum: float

    @classmethod
    def parse(cls, text: str, benchmark: Benchmark) -> Self:
        """``[CATEGORY.][METRIC=]VALUE``"""
        target, _, value = text.replace(">=", "=").rpartition("=")
        scope, _, metric = map(_name, target.rpartition("."))
        scopes, metrics = ("overall", *benchmark.categories), (*METRICS, "score", _TASK_AVERAGED)
        if benchmark.abstentions_alone:
            scopes += (ABSTENTION,)
        if "." not in target and metric not in metrics:
            if metric and metric not in scopes:
                raise unknown("category or metric", metric, [*scopes, *METRICS])
            scope, metric = metric, "judge"
        if (scope := scope or "overall") not in scopes:
            raise unknown("category", scope, scopes)
        if (scope, metric) != ("overall", _TASK_AVERAGED):
            metric = metric_name(metric)
        return cls(scope, metric, parse_fraction(value))

    def check(self, report: Report) -> Check:
        gate = f"{self.scope}.{self.metric} >= {self.minimum:g}"
        rows = {"overall": report.overall, ABSTENTION: report.abstentions, **report.categories}
        scores = rows.get(self.scope)
        if scores is None or not scores.count:
            return Check(gate=gate, passed=False, detail="none of its questions were selected")
        if (value := getattr(scores, self.metric)) is None:
            return Check(gate=gate, passed=False, detail=why_unmeasured(report, self.metric))
        figure = " ".join(filter(None, [f"{value:.4f}", level_of(report, self.metric)]))
        remarks = [reach_of(report, self.metric, self.scope), doubt_about(report, [self.metric])]
        detail = "; ".join(filter(None, [figure, *remarks]))
        return Check(gate=gate, passed=value >= self.minimum - ROUNDING, detail=detail)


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
                f"context_characters=2000. The measures are: {', '.join(MEASURES)}."
            )
        measure, _, statistic = map(_name, target.partition("."))
        if measure not in MEASURES:
            raise unknown("measure", measure, MEASURES)
        if (statistic := statistic or "mean") not in _STATISTICS:
            raise unknown("statistic", statistic, _STATISTICS)
        if not 0 <= (maximum := _number(value)) < math.inf:
            raise SetupError(
                f"{value.strip()!r} is no limit for {measure}. Write a number from 0 up, like "
                "2000 or 0.5, with no unit or separator."
            )
        return cls(measure, statistic, maximum)

    def check(self, report: Report) -> Check:
        gate = f"{self.measure}.{self.statistic} <= {self.maximum:.10g}"
        if (spread := report.measures.get(self.measure)) is None:
            return Check(gate=gate, passed=False, detail=f"{self.measure} was not measured")
        if self.measure in SIZES and (unshown := report.unshown):
            detail = f"{self.measure} was not measured, as the agent gave no memories with"
            return Check(gate=gate, passed=False, detail=f"{detail} {unshown:,} of its answers")
        value = getattr(spread, self.statistic)
        return Check(gate=gate, passed=value <= self.maximum + ROUNDING, detail=f"{value:,.6g}")


def _name(text: str) -> str:
    """As "Multi-hop" is typed for multi_hop."""
    return re.sub(r"\W+", "_", text.lower()).strip("_")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
