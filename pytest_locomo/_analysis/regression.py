"""The gate that fails a run for a drop from its baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from .._errors import SetupError
from .._model import Question
from .._notes import Note
from .baseline import Baseline
from .comparison import recorded_by_both
from .limits import ROUNDING, Check, doubt_about, level_of, reach_of
from .pairing import BaselineChange, Change, Paired, Pairing, pair
from .report import Report
from .scores import FREE_METRICS, LEVELLED_METRICS, metric_name
from .statistics import SIGNIFICANCE, drop_p_value, holm

_FEWEST_PAIRS = 20
_HASHES = {
    **dict.fromkeys(("backend_source", "backend_code"), "the backend's code"),
    "question_set": "which questions were selected",
}
"""Settings whose values tell a reader nothing, and what each stands for."""
_MAKE_ANEW = "Run it again, and use: locomo export RUN --format baseline"


@dataclass(frozen=True)
class NoDrop:
    baseline: Baseline
    metrics: Sequence[str]
    max_drop: float | None = None
    untested: Sequence[str] = ()
    """The default metrics that the baseline lacks."""

    @classmethod
    def parse(
        cls, baseline: Baseline, metrics: Sequence[str], max_drop: float | None, offline: bool
    ) -> Self:
        if names := list(dict.fromkeys(map(metric_name, metrics))):
            if lacking := [name for name in names if not baseline.values(name)]:
                raise SetupError(
                    f"The baseline {baseline.run} has no {lacking[0]}: it is from an older "
                    "release, or did not measure it. Make it again, or test another metric."
                )
            return cls(baseline, names, max_drop)
        free = FREE_METRICS if offline else ()
        held = [name for name in free if baseline.values(name)]
        # A backend without sources has no recall, but any search has coverage.
        untested = [] if "coverage" in held else [name for name in free if name not in held]
        return cls(baseline, [*held, "judge"], max_drop, untested)

    def require_overlap(self, counted: Sequence[Question]) -> None:
        known = self.baseline.values("judge")
        shared = sum(question.id in known for question in counted)
        if len(counted) < _FEWEST_PAIRS:
            raise SetupError(
                f"Too little overlap: a baseline needs {_FEWEST_PAIRS} questions that count in "
                f"the overall score, and {len(counted)} are selected. Select more."
            )
        if shared < max(_FEWEST_PAIRS, len(counted) / 2):
            raise SetupError(
                f"Too little overlap: the baseline {self.baseline.run} has {shared} of the "
                f"{len(counted)} selected questions that count in the overall score, and needs "
                f"half of them and {_FEWEST_PAIRS} at least. Select the baseline's questions, or "
                "run the baseline again on all of these."
            )

    def notes(self, report: Report) -> Iterator[Note]:
        before, now = recorded_by_both(self.baseline.settings, report.settings)
        recorded = before.model_dump()  # An older release recorded less, which is no change.
        changes = before.differences(now, (name for name in recorded if name not in _HASHES))
        changes += dict.fromkeys(
            subject
            for name, subject in _HASHES.items()
            if name in recorded and before.differences(now, [name])
        )
        if changes:
            yield Note.remark(f"The baseline and this run differ in {'; '.join(changes)}.")
        if self.untested:
            lack = f"The baseline has no {' or '.join(self.untested)}"
            effect = f"so the gate tests only {' and '.join(self.metrics)}."
            if before.answerer in ("agent", "file"):
                yield Note.remark(f"{lack}, since its answers came without memories, {effect}")
            else:
                yield Note.remark(
                    f"{lack}, which older releases did not store, {effect} {_MAKE_ANEW}"
                )
        if mismatches := self.baseline.mismatches:
            yield Note.warning(
                "edited baseline",
                "the baseline's report was edited, and its totals do not match its "
                f"questions: {mismatches[0]}. The gate uses its questions.",
            )

    def change(self, report: Report) -> BaselineChange | None:
        overall: dict[str, Pairing] = {}
        categories: dict[str, dict[str, Change]] = {name: {} for name in report.categories}
        for metric in dict.fromkeys([*self.metrics, "judge"]):
            if pairs := self._counted_pairs(report, metric):
                overall[metric] = pair(metric, pairs)
            for category, pairs in self._pairs(report, metric).items():
                categories[category][metric] = Change.of(pairs)
        if "judge" not in overall:
            return None
        change = BaselineChange(
            **dict(overall["judge"]),
            run=self.baseline.run,
            metrics={name: overall[name] for name in self.metrics if name in overall},
            categories={name: changes for name, changes in categories.items() if changes},
        )
        answers = self.baseline.answers
        change.answers = {key: answers[key] for key in change.flips() if key in answers}
        return change

    def check(self, report: Report) -> Check:
        """One gate for all its metrics, whose false alarms together stay at 5%."""
        pairs = {name: self._counted_pairs(report, name) for name in self.metrics}
        p_values = holm([drop_p_value(p.difference for p in own) for own in pairs.values()])
        findings = [
            self._finding(report, name, pairs[name], p_value)
            for name, p_value in zip(self.metrics, p_values, strict=True)
        ]
        failed = [detail for passed, detail in findings if not passed]
        details = failed or [detail for _, detail in findings]
        return Check(
            gate=f"no drop from {self.baseline.run}",
            passed=not failed,
            detail="; ".join(filter(None, [*details, doubt_about(report, self.metrics)])),
        )

    def _finding(
        self, report: Report, metric: str, pairs: Sequence[Paired], p_value: float
    ) -> tuple[bool, str]:
        if not pairs:
            return False, self._why_unpaired(report, metric)
        change = Change.of(pairs)
        too_far = self.max_drop is not None and -change.difference > self.max_drop + ROUNDING
        name = " ".join(filter(None, [metric, level_of(report, metric)]))
        detail = (
            f"{name} {change.difference:+.4f} on {change.count:,} pairs, {len(change.won)} won, "
            f"{len(change.lost)} lost"
        )
        if change.difference < 0 or p_value <= SIGNIFICANCE:
            detail += f", one-sided p = {p_value:.2g}"
        if reach := reach_of(report, metric):
            detail += f", {reach}"
        if too_far:
            detail += f", past the allowed drop of {self.max_drop:g}"
        # Even if every pair were lost, chance could explain it.
        is_blind = len(self.metrics) * 0.5**change.count > SIGNIFICANCE
        if is_blind and change.difference < 0 and self.max_drop is None:
            return False, f"{detail}, too few pairs to test a drop: give --locomo-max-drop"
        return p_value > SIGNIFICANCE and not too_far, detail

    def _why_unpaired(self, report: Report, metric: str) -> str:
        if getattr(report.overall, metric) is None:
            return f"{metric} was not measured, as it was in the baseline"
        if not self._same_level(report, metric):
            levels = f"by {report.retrieval_level}, and by {self.baseline.retrieval_level}"
            return f"{metric} is {levels} in the baseline"
        return f"no question could be paired for {metric}"

    def _same_level(self, report: Report, metric: str) -> bool:
        levelled = metric in LEVELLED_METRICS
        return not levelled or report.retrieval_level == self.baseline.retrieval_level

    def _pairs(self, report: Report, metric: str) -> dict[str, list[Paired]]:
        """By category."""
        before = self.baseline.values(metric) if self._same_level(report, metric) else {}
        pairs = defaultdict(list)
        for entry in report.questions:
            if entry.id in before and (value := entry.value(metric)) is not None:
                paired = Paired(entry.id, entry.conversation, value, before[entry.id])
                pairs[entry.category].append(paired)
        return pairs

    def _counted_pairs(self, report: Report, metric: str) -> list[Paired]:
        """In the report's order."""
        groups = self._pairs(report, metric)
        found = {p.id: p for name, pairs in groups.items() if report.counts(name) for p in pairs}
        return [found[entry.id] for entry in report.questions if entry.id in found]
