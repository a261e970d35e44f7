"""Scores over time. Reports are large, so a history and a list read only a scorecard of each."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from typing import Self

from pydantic import BaseModel

from .._provenance import Provenance
from .._text import digest
from .comparison import dataset_of, judge_of
from .limits import level_of
from .pairing import DECIMALS
from .report import Report
from .scores import Scores
from .statistics import SIGNIFICANCE, drop_p_value, holm, score_interval


class Score(BaseModel):
    mean: float
    interval: tuple[float, float]
    count: int
    """The questions that have this metric."""
    level: str | None
    """As "by turn", for a metric that has levels."""


class Scorecard(BaseModel):
    name: str
    commit: str | None
    date: datetime
    settings: Provenance
    overall: Scores
    scores: dict[str, Score]
    """By metric, with the headline first."""
    complete: bool
    whole: bool
    """Whether every question of the dataset was graded, as far as is known."""
    scale: str
    """A hash of the dataset and the judge. Only scores with the same one are comparable."""
    ids: list[str]
    """The questions that count in the overall score."""
    contents: list[str]
    """Their fingerprints, if they are a team's own."""
    marks: dict[str, list[float | None]]
    """Their values of each metric that a baseline's gate tests by default."""
    judge_label: str = "accuracy"
    """What the judge's score is called."""
    labels: list[str] = []
    """Its caveats, as a history shows them."""
    remark: str = ""
    """Its caveats, gates and warnings, as a list shows them."""
    stamp: str = ""
    """Tells a stored scorecard whether its report, or the release, has changed since."""

    @classmethod
    def of(cls, report: Report, date: datetime) -> Self:
        """``date`` stands in if the report has none."""
        scores = {
            name: Score(
                mean=fmean(marks),
                interval=score_interval(marks),
                count=len(marks),
                level=level_of(report, name),
            )
            for name in report.leading_metrics
            if (marks := report.marks(name))
        }
        counted = [entry for entry in report.scored if report.counts(entry.category)]
        tested = scores if report.overall.clean is None else [*scores, "clean"]
        values = {name: [entry.value(name) for entry in counted] for name in tested}
        settings, dataset = report.settings, dataset_of(report)
        if any(entry.fingerprint for entry in report.questions):
            dataset = str(settings.dataset)  # A team's own questions may change under one name.
        return cls(
            name=report.run,
            commit=report.commit,
            date=report.date or date.astimezone(),
            settings=settings,
            overall=report.overall,
            scores=scores,
            complete=report.complete,
            whole=report.complete and not report.subset,
            scale=digest([settings.benchmark, dataset, judge_of(report)])[:8],
            ids=[entry.id for entry in counted],
            contents=[entry.fingerprint.content for entry in counted if entry.fingerprint],
            marks={name: [v and round(v, DECIMALS) for v in own] for name, own in values.items()},
        )

    @property
    def headline(self) -> str:
        return next(iter(self.scores), "judge")

    @property
    def judge(self) -> str:
        return " ".join(filter(None, [self.settings.judge, self.settings.judge_model]))

    def differences(self, before: "Scorecard", metric: str) -> list[float]:
        """For each question that both have a value of. Recall at two levels does not pair."""
        levels = {card.scores[metric].level for card in (self, before) if metric in card.scores}
        if len(levels) > 1:
            return []
        same_file = self.settings.dataset_fingerprint == before.settings.dataset_fingerprint
        own, old = (
            dict(
                zip(
                    card.ids if same_file else card.contents,
                    card.marks.get(metric, ()),
                    strict=False,
                )
            )
            for card in (self, before)
        )
        pairs = ((value, old.get(key)) for key, value in own.items())
        return [now - then for now, then in pairs if now is not None and then is not None]


@dataclass(frozen=True)
class HistoryRow:
    """A run, and its change from the earlier one that it is set against, if there is one."""

    card: Scorecard
    metric: str
    before: Scorecard | None = None
    difference: float = 0
    worse: int = 0
    better: int = 0
    verdict: str = ""
    """One of "fell", "rose", "chance" and "same"."""

    @property
    def began_leaking(self) -> bool:
        return bool(self.before and "leaks" in {*self.card.labels} - {*self.before.labels})


def by_scale(cards: Iterable[Scorecard]) -> list[list[HistoryRow]]:
    """Each series is oldest first. Cards with the same date keep their order."""
    series: dict[str, list[Scorecard]] = defaultdict(list)
    for card in sorted(cards, key=lambda card: card.date):
        earlier, questions = series[card.scale], card.settings.dataset_fingerprint
        if earlier and earlier[-1].settings.dataset_fingerprint != questions:
            card.labels.append("questions changed")
        earlier.append(card)
    found = []
    for own in series.values():
        metric = next(
            (card.headline for card in reversed(own) if _is_sound(card)), own[-1].headline
        )
        found.append([_step(card, own[:place], metric) for place, card in enumerate(own)])
    return found


def largest_change(steps: Iterable[HistoryRow]) -> HistoryRow | None:
    """Of those beyond chance. A new leak comes first, and a change of backend last."""

    def weight(step: HistoryRow) -> tuple[bool, bool, float]:
        same = bool(step.before and step.before.settings.backend == step.card.settings.backend)
        return step.began_leaking, same, abs(step.difference)

    real = (step for step in steps if step.verdict in ("fell", "rose") or step.began_leaking)
    return max(real, key=weight, default=None)


def _is_sound(card: Scorecard) -> bool:
    return card.complete and not card.settings.control


def _step(card: Scorecard, earlier: Sequence[Scorecard], metric: str) -> HistoryRow:
    """Against the latest run that has half of its questions, of the same backend if one has."""
    candidates = [own for own in reversed(earlier) if _is_sound(own) and _is_sound(card)]
    candidates.sort(key=lambda own: own.settings.backend != card.settings.backend)
    for before in candidates:
        differences = card.differences(before, metric)
        if differences and 2 * len(differences) >= card.scores[metric].count:
            worse, better = sum(d < 0 for d in differences), sum(d > 0 for d in differences)
            verdict = _verdict(card, before, metric, differences) if worse or better else "same"
            return HistoryRow(card, metric, before, fmean(differences), worse, better, verdict)
    return HistoryRow(card, metric)


def _verdict(card: Scorecard, before: Scorecard, metric: str, differences: Sequence[float]) -> str:
    """By the test of a baseline's gate. A rise is a fall from this run to the one before."""
    word, sign = ("fell", 1) if sum(differences) < 0 else ("rose", -1)
    p_value = drop_p_value(sign * difference for difference in differences)
    # The gate corrects for its other metrics. They take time, and only decide a close case.
    if p_value <= SIGNIFICANCE < p_value * len(card.marks):
        others = (card.differences(before, name) for name in card.marks if name != metric)
        p_value = holm([p_value, *(drop_p_value(sign * d for d in own) for own in others)])[0]
    return word if p_value <= SIGNIFICANCE else "chance"
