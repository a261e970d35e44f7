"""Reads a run's gates from its flags before anything is paid for, and applies them at its end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from .._benchmarks.base import Benchmark, Dataset
from .._errors import SetupError
from .._model import Question
from .baseline import Baseline
from .checks import AnyCheck
from .limits import NO_LEAKS, Ceiling, Threshold, parse_fraction
from .regression import NoDrop
from .report import Report
from .scores import ABSTENTION, LEAKS, OVERALL


@dataclass(frozen=True)
class Gates:
    benchmark: Benchmark
    limits: Sequence[Threshold | Ceiling]
    no_drop: NoDrop | None

    @classmethod
    def parse(
        cls,
        dataset: Dataset,
        fail_under: Sequence[str],
        fail_over: Sequence[str],
        baseline: Baseline | None,
        max_drop: str | None,
        metrics: Sequence[str],
        offline: bool,
    ) -> Self:
        benchmark = dataset.benchmark
        scopes = [OVERALL, *benchmark.categories]
        if benchmark.abstentions_alone:
            scopes.append(ABSTENTION)
        floors = [Threshold.parse(text, scopes) for text in fail_under]
        limits: list[Threshold | Ceiling] = [*floors, *map(Ceiling.parse, fail_over)]
        allowed = parse_fraction(max_drop) if max_drop else None
        if (metrics or max_drop) and not baseline:
            flag = "--locomo-metric" if metrics else "--locomo-max-drop"
            raise SetupError(f"{flag} needs --locomo-baseline. Give one, or leave it out.")
        no_drop = NoDrop.parse(baseline, dataset, metrics, allowed, offline) if baseline else None
        return cls(benchmark, limits, no_drop)

    def __bool__(self) -> bool:
        return bool(self.limits or self.no_drop)

    def require_overlap(self, questions: Sequence[Question]) -> None:
        """Refuse, before anything is paid for, a selection that the baseline cannot judge."""
        if self.no_drop:
            self.no_drop.require_overlap(list(filter(self.benchmark.counts, questions)))

    def apply(self, report: Report, obstacle: str | None) -> None:
        """Put their outcomes in the report. ``obstacle`` is a reason why none may pass."""
        checks: list[AnyCheck] = [limit.check(report) for limit in self.limits]
        if self.no_drop:
            report.notes += self.no_drop.notes()
            report.baseline = self.no_drop.change(report)
            checks.append(self.no_drop.check(report))
        if not report.complete:
            obstacle = obstacle or "the run is incomplete"
        if report.mixed:
            obstacle = obstacle or "the run's results are a mix"
        control = "a control" if report.settings.control else None
        for check in checks:
            if obstacle:
                check.void(obstacle)
            else:
                check.remark(report.subset, control, *(flaw.clause for flaw in report.flaws))
        allows_leaks = any(isinstance(own, Ceiling) and own.measure == LEAKS for own in self.limits)
        if report.leaks and not allows_leaks:
            checks.append(NO_LEAKS.check(report))
        report.gates = checks
