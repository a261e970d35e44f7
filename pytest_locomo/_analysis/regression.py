"""The gate that fails a run for a drop from its baseline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from .._benchmarks.base import Dataset
from .._errors import SetupError, unknown
from .._inputs.rows import plain_name
from .._model import Question
from .._notes import Note
from .._provenance import Difference
from .._text import counted
from .baseline import Baseline
from .checks import BaselineCheck, DropTest
from .comparison import recorded_by_both
from .limits import ROUNDING, level_of, reach_of
from .metrics import FREE_METRICS, LEVELLED_METRICS, metric_name
from .pairing import BaselineChange, Change, Fingerprint, Paired, Pairing, fingerprints, pair
from .report import Report
from .scores import OVERALL
from .statistics import SIGNIFICANCE, drop_p_value, holm
from .upgrade import upgrade_fingerprints

_FEWEST_PAIRS = 20
_EACH = "each"
_HASHES = {
    "backend_code": "the backend's code",
    "question_set": "which questions were selected",
    **dict.fromkeys(("dataset_fingerprint", "dataset_sha256"), "the dataset's files"),
}
"""Settings whose values tell a reader nothing, and what each stands for."""


class Target(NamedTuple):
    """One value of ``--locomo-metric``."""

    scope: str
    """A category, "overall" or "each"."""
    metric: str

    @classmethod
    def parse(cls, text: str, categories: Iterable[str]) -> Self:
        scope, _, metric = text.rpartition(".")
        scopes = (OVERALL, _EACH, *categories)
        if (scope := plain_name(scope) or OVERALL) not in scopes:
            raise unknown("category", scope, scopes)
        return cls(scope, metric_name(metric))


@dataclass(frozen=True)
class NoDrop:
    baseline: Baseline
    targets: Sequence[Target]
    max_drop: float | None = None
    untested: Sequence[str] = ()
    """The default metrics that the baseline lacks."""
    fingerprints: Mapping[str, Fingerprint] = field(default_factory=dict)
    """For a team's own questions, the fingerprint of each in the dataset, selected or not."""

    @classmethod
    def parse(
        cls,
        baseline: Baseline,
        dataset: Dataset,
        metrics: Sequence[str],
        max_drop: float | None,
        offline: bool,
    ) -> Self:
        targets = [Target.parse(text, dataset.benchmark.categories) for text in metrics]
        untested = []
        for target in targets:
            if not baseline.values(target.metric):
                raise SetupError(
                    f"The baseline {baseline.run} has no {target.metric}. "
                    "Make it again, or test another metric."
                )
        if not targets:
            free = FREE_METRICS if offline else ()
            held = [name for name in free if baseline.values(name)]
            clean = ["clean"] if baseline.values("clean") else []
            targets = [Target(OVERALL, name) for name in (*held, "judge", *clean)]
            # A backend without sources has no recall, but any search has coverage.
            untested = [] if "coverage" in held else [name for name in free if name not in held]
        own = fingerprints(dataset) if baseline.fingerprints else {}
        known = upgrade_fingerprints(baseline.fingerprints, dataset)
        baseline = baseline.model_copy(update={"fingerprints": known})
        return cls(baseline, list(dict.fromkeys(targets)), max_drop, untested, own)

    def require_overlap(self, counting: Sequence[Question]) -> None:
        known = self._before("judge")
        shared = sum(question.id in known for question in counting)
        if len(counting) < _FEWEST_PAIRS:
            raise SetupError(
                f"Too little overlap: a baseline needs {_FEWEST_PAIRS} questions that count in "
                f"the overall score, and {len(counting)} are selected. Select or write more, or "
                "gate with --locomo-fail-under."
            )
        if shared < max(_FEWEST_PAIRS, len(counting) / 2):
            raise SetupError(
                f"Too little overlap: the baseline {self.baseline.run} has {shared} of the "
                f"{len(counting)} selected questions that count in the overall score, and needs "
                f"half of them and {_FEWEST_PAIRS} at least. Select the baseline's questions, or "
                "run the baseline again on all of these."
            )

    def notes(self) -> Iterator[Note]:
        if self.untested:
            yield Note.remark(
                f"The baseline has no {' or '.join(self.untested)}, so the gate tests only "
                f"{' and '.join(self._metrics)}. If this run has more, export it as the baseline."
            )
        if changed := sum(self._edits):
            some = f"{counted(changed, 'question')} of the baseline"
            remedy = "If that is meant, export a new baseline."
            yield Note.warning("questions changed", f"edits to {some} can hide a drop. {remedy}")

    def change(self, report: Report) -> BaselineChange | None:
        overall: dict[str, Pairing] = {}
        categories: dict[str, dict[str, Change]] = {name: {} for name in report.categories}
        for metric in dict.fromkeys([*self._metrics, "judge"]):
            pairs = self._pairs(report, metric)
            if counting := pairs.pop(OVERALL, None):
                overall[metric] = pair(metric, counting)
            for category, own in pairs.items():
                categories[category][metric] = Change.of(own)
        if "judge" not in overall:
            return None
        change = BaselineChange(
            **dict(overall["judge"]),
            run=self.baseline.run,
            metrics={name: overall[name] for name in self._metrics if name in overall},
            categories={name: changes for name, changes in categories.items() if changes},
        )
        answers = {self._ids.get(key): text for key, text in self.baseline.answers.items()}
        change.answers = {key: answers[key] for key in change.flips() if key in answers}
        for metric in self._metrics:
            before = self._before(metric)
            change.earlier[metric] = {key: before[key] for key in change.flips(metric)}
        change.lost_evidence = dict(self._lost_evidence(report))
        return change

    def _lost_evidence(self, report: Report) -> Iterator[tuple[str, list[str]]]:
        missed = {self._ids.get(key): turns.split() for key, turns in self.baseline.missed.items()}
        recall = self._before("recall")
        for entry in report.questions:
            is_known = entry.id in missed or recall.get(entry.id) == 1
            lost = [turn for turn in entry.missed or () if turn not in missed.get(entry.id, ())]
            if lost and is_known:
                yield entry.id, lost

    def check(self, report: Report) -> BaselineCheck:
        """One gate for all its metrics and categories, whose false alarms together stay at 5%."""
        pairs = {metric: self._pairs(report, metric) for metric in self._metrics}
        tested = {target: pairs[target.metric][target.scope] for target in self._expanded(report)}
        gated = (self._gated(report, target, own) for target, own in tested.items())
        p_values = holm([drop_p_value(p.difference for p in own) for own in gated])
        tests = [
            self._test(report, target, own, p_value, len(tested))
            for (target, own), p_value in zip(tested.items(), p_values, strict=True)
        ]
        failed = [test for test in tests if not test.passed]
        known = self._before("clean")
        unclean = [e.id for e in report.questions if e.clean == 0 and e.id not in known]
        unclean = unclean if self.fingerprints else []
        check = BaselineCheck(
            gate=f"no drop from {self.baseline.run}",
            passed=not (failed or unclean),
            unclean=unclean,
            detail="; ".join(self._describe(report, test) for test in failed or tests),
            run=self.baseline.run,
            max_drop=self.max_drop,
            tests=tests,
            differences=self._differences(report),
        )
        check.remark(
            *dict.fromkeys(reach_of(report, t.metric, t.scope) for t in failed or tests if t.count),
            *self._changed_questions(report),
            *(f"in the baseline, {flaw.clause}" for flaw in self.baseline.flaws),
        )
        return check

    @property
    def _metrics(self) -> list[str]:
        return list(dict.fromkeys(target.metric for target in self.targets))

    @cached_property
    def _ids(self) -> dict[str, str]:
        """For each of the baseline's questions that the dataset still has, its id now."""
        if not self.fingerprints:
            return {key: key for key in self.baseline.values("judge")}
        now = {fingerprint.content: key for key, fingerprint in self.fingerprints.items()}
        before = self.baseline.fingerprints
        return {key: now[old.content] for key, old in before.items() if old.content in now}

    def _before(self, metric: str) -> dict[str, float]:
        values = self.baseline.values(metric).items()
        return {self._ids[key]: value for key, value in values if key in self._ids}

    def _expanded(self, report: Report) -> Iterator[Target]:
        """The targets, with "each" replaced by the categories that count and can be paired."""
        for scope, metric in self.targets:
            if scope != _EACH:
                yield Target(scope, metric)
                continue
            known = self._before(metric)
            held = {entry.category for entry in report.questions if entry.id in known}
            names = [name for name in report.categories if name in held and report.counts(name)]
            yield from (Target(name, metric) for name in names or [OVERALL])

    def _pairs(self, report: Report, metric: str) -> dict[str, list[Paired]]:
        """Each question's two scores, by category. Those that count are also under "overall"."""
        before = self._before(metric) if self._same_level(report, metric) else {}
        pairs = defaultdict(list)
        for entry in report.questions:
            if entry.id in before and (value := entry.value(metric)) is not None:
                paired = Paired(entry.id, entry.conversation, value, before[entry.id])
                pairs[entry.category].append(paired)
                if report.counts(entry.category, metric):
                    pairs[OVERALL].append(paired)
        return pairs

    def _gated(self, report: Report, target: Target, pairs: Sequence[Paired]) -> Sequence[Paired]:
        """The pairs that decide a test.

        Overall ``clean`` includes the uncounted categories, which test policies that a system may
        choose not to have. It is held to such a question only if the baseline passed it.
        """
        if target != (OVERALL, "clean"):
            return pairs
        marks = self._before("judge")
        counting = {entry.id for entry in report.questions if report.counts(entry.category)}
        return [paired for paired in pairs if paired.id in counting or marks[paired.id] == 1]

    def _test(
        self, report: Report, target: Target, pairs: Sequence[Paired], p_value: float, among: int
    ) -> DropTest:
        scope, metric = target
        if not pairs:
            return DropTest(scope=scope, metric=metric, obstacle=self._why_unpaired(report, target))
        shown, gated = Change.of(pairs), self._gated(report, target, pairs)
        if not gated:
            return DropTest(scope=scope, metric=metric, passed=True, count=shown.count)
        change = Change.of(gated)
        allowed = self.max_drop
        if allowed is None and metric == "clean" and change.other == 1:
            allowed = 0  # Chance does not explain a forbidden text in a system that had none.
        too_far = allowed is not None and -change.difference > allowed + ROUNDING
        # With so few pairs, chance could explain it even if every one of them were lost.
        too_few = among * 0.5**change.count > SIGNIFICANCE
        untestable = too_few and change.difference < 0 and self.max_drop is None
        return DropTest(
            scope=scope,
            metric=metric,
            passed=p_value > SIGNIFICANCE and not too_far and not untestable,
            obstacle="too few pairs to test a drop: give --locomo-max-drop" if untestable else None,
            count=shown.count,
            difference=shown.difference,
            won=len(shown.won),
            lost=len(shown.lost),
            gated_lost=len(change.lost),
            most_in=_worst_category(report, gated) if scope == OVERALL else None,
            p_value=p_value,
            too_far=too_far,
        )

    def _describe(self, report: Report, test: DropTest) -> str:
        if test.obstacle and not test.count:
            return test.obstacle
        name = test.metric if test.scope == OVERALL else f"{test.scope}.{test.metric}"
        name = " ".join(filter(None, [name, level_of(report, test.metric)]))
        parts = [f"{name} {test.difference:+.4f} on {test.count:,} pairs"]
        parts += [f"{test.won} won", f"{test.lost} lost"]
        if test.difference < 0 or test.p_value <= SIGNIFICANCE:
            parts.append(f"one-sided p = {test.p_value:.2g}")
        if test.too_far:
            parts.append(f"past the allowed drop of {self.max_drop or 0:g}")
        return ", ".join(filter(None, [*parts, test.obstacle]))

    def _why_unpaired(self, report: Report, target: Target) -> str:
        scope, metric = target
        if scope not in report.rows_by_scope:
            return f"no question of {scope} was selected"
        if getattr(report.overall, metric) is None:
            return f"{metric} was not measured, as it was in the baseline"
        if not self._same_level(report, metric):
            levels = f"by {report.retrieval_level}, and by {self.baseline.retrieval_level}"
            return f"{metric} is {levels} in the baseline"
        where = "" if scope == OVERALL else f" in {scope}"
        return f"no question could be paired for {metric}{where}"

    def _same_level(self, report: Report, metric: str) -> bool:
        levelled = metric in LEVELLED_METRICS
        return not levelled or report.retrieval_level == self.baseline.retrieval_level

    def _differences(self, report: Report) -> list[Difference]:
        before, now = recorded_by_both(self.baseline.settings, report.settings)
        # A setting that the baseline does not hold is unknown, so it is not called a change.
        recorded = before.model_dump()
        shown = [name for name in recorded if name not in _HASHES]
        changed = [name for name in _HASHES if name in recorded and before.changes(now, [name])]
        hashes = dict.fromkeys(Difference(_HASHES[name]) for name in changed)
        return [*before.changes(now, shown), *hashes]

    @property
    def _edits(self) -> tuple[int, int]:
        """How many of the baseline's questions are gone, and how many have other labels."""
        if not self.fingerprints:
            return 0, 0
        before, now, ids = self.baseline.fingerprints, self.fingerprints, self._ids
        relabelled = sum(before[old].labels != now[new].labels for old, new in ids.items())
        return len(before) - len(ids), relabelled

    @property
    def _grown(self) -> int:
        """How many of the paired questions now see more messages."""
        before, now = self.baseline.fingerprints, self.fingerprints
        pairs = self._ids.items() if now else ()
        return sum((before[old].messages or 0) < (now[new].messages or 0) for old, new in pairs)

    def _changed_questions(self, report: Report) -> Iterator[str]:
        new = {entry.id for entry in report.questions} - {*self._ids.values()}
        gone, relabelled = self._edits
        if new and self.fingerprints:
            yield f"{counted(len(new), 'new question')} gated only on what is forbidden"
        if grown := self._grown:
            yield f"the history grew for {counted(grown, 'question')}"
        if gone:
            yield f"{counted(gone, 'question')} of the baseline edited or deleted"
        if relabelled:
            what = "category, evidence, date or forbidden text"
            yield f"{counted(relabelled, 'question')} with another {what}"


def _worst_category(report: Report, pairs: Sequence[Paired]) -> str | None:
    """Where most was lost. None if nothing fell, or there is only one category."""
    categories = {entry.id: entry.category for entry in report.questions}
    totals = dict.fromkeys((categories[paired.id] for paired in pairs), 0.0)
    for paired in pairs:
        totals[categories[paired.id]] += paired.difference
    worst = min(totals, key=totals.__getitem__)
    return worst if len(report.categories) > 1 and totals[worst] < 0 else None
