"""Thresholds. One that could not be tested never passes."""

import math
from dataclasses import dataclass
from typing import Self

from .._errors import SetupError, unknown
from .._model import CATEGORY_IDS
from .report import Check, Metrics, Report

_METRICS = ("judge", *Metrics.model_fields)
_SCOPES = ("overall", *CATEGORY_IDS)
ROUNDING = 1e-9


def parse_fraction(text: str) -> float:
    number = text.strip().removesuffix("%")
    try:
        value = float(number) / (100 if "%" in text else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise SetupError(f"{text!r} is not a score. Write a fraction like 0.7, or 70%.")
    return value


@dataclass(frozen=True)
class Threshold:
    scope: str
    metric: str
    minimum: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """``[CATEGORY.][METRIC=]VALUE``"""
        target, _, value = text.replace(">=", "=").rpartition("=")
        scope, dot, metric = target.strip().lower().replace("-", "_").partition(".")
        if not dot:
            if scope and scope not in (*_SCOPES, *_METRICS):
                raise unknown("category or metric", scope, [*_SCOPES, *_METRICS])
            scope, metric = ("overall", scope) if scope in _METRICS else (scope, "judge")
        if scope and scope not in _SCOPES:
            raise unknown("category", scope, _SCOPES)
        if metric not in _METRICS:
            raise unknown("metric", metric, _METRICS)
        return cls(scope or "overall", metric, parse_fraction(value))

    def check(self, report: Report) -> Check:
        gate = f"{self.scope}.{self.metric} >= {self.minimum:g}"
        scores = report.overall if self.scope == "overall" else report.categories.get(self.scope)
        if scores is None or not scores.count:
            return Check(gate=gate, passed=False, detail="none of its questions were selected")
        if (value := getattr(scores, self.metric)) is None:
            return Check(gate=gate, passed=False, detail=f"{self.metric} was not measured")
        return Check(gate=gate, passed=value >= self.minimum - ROUNDING, detail=f"{value:.4f}")


def void(check: Check, reason: str) -> Check:
    return Check(gate=check.gate, passed=False, detail=reason)
