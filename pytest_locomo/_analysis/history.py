"""Scores over time. Reports are large, so a history and a list read only a scorecard of each."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from statistics import fmean
from typing import Self

from pydantic import BaseModel

from .._provenance import Provenance
from .._text import digest
from .comparison import dataset_of, judge_of
from .limits import level_of
from .report import Report
from .scores import Scores
from .statistics import score_interval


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
        )

    @property
    def headline(self) -> str:
        return next(iter(self.scores), "judge")

    @property
    def judge(self) -> str:
        return " ".join(filter(None, [self.settings.judge, self.settings.judge_model]))


def by_scale(cards: Iterable[Scorecard]) -> list[list[Scorecard]]:
    """Each series is oldest first. Cards with the same date keep their order."""
    series: dict[str, list[Scorecard]] = defaultdict(list)
    for card in sorted(cards, key=lambda card: card.date):
        earlier, questions = series[card.scale], card.settings.dataset_fingerprint
        if earlier and earlier[-1].settings.dataset_fingerprint != questions:
            card.labels.append("questions changed")
        earlier.append(card)
    return list(series.values())
