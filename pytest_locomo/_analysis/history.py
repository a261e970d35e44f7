"""Scores over time, with each dataset and judge apart."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from statistics import fmean
from typing import Self

from pydantic import BaseModel, Field

from .._provenance import SCALE
from .._text import digest
from .limits import level_of
from .report import Report
from .statistics import score_interval


class Score(BaseModel):
    mean: float
    interval: tuple[float, float]
    count: int
    """The questions that have this metric."""
    level: str | None
    """As "by turn", for a metric that has levels."""


class Point(BaseModel):
    """What a history keeps of one report."""

    name: str
    commit: str | None
    date: datetime
    dataset: str | None
    judge: str | None
    backend: str | None
    count: int
    whole: bool
    """Whether every question of the dataset was graded, as far as is known."""
    scores: dict[str, Score]
    """By metric, with the headline first."""
    longest_option: float | None
    labels: list[str]
    scale: str
    """A hash of the dataset and the judge. Only scores with the same one are comparable."""
    fingerprint: str | None = Field(exclude=True)

    @classmethod
    def of(cls, report: Report, date: datetime, labels: Iterable[str]) -> Self:
        """``date`` stands in if the report has none."""
        settings = report.settings
        scale = {name: getattr(settings, name) for name in ("benchmark", *SCALE)}
        if any(entry.fingerprint for entry in report.questions):
            scale["dataset_fingerprint"] = settings.dataset  # A team's own questions may grow.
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
        return cls(
            name=report.run,
            commit=report.commit,
            date=(report.date or date).astimezone(),
            dataset=settings.dataset,
            judge=" ".join(filter(None, [settings.judge, settings.judge_model])),
            backend=settings.backend,
            count=report.overall.count,
            whole=report.complete and not report.subset,
            scores=scores,
            longest_option=report.overall.longest_option,
            labels=list(labels),
            scale=digest(scale)[:8],
            fingerprint=settings.dataset_fingerprint,
        )


def by_scale(points: Iterable[Point]) -> list[list[Point]]:
    """Each series is oldest first. Points with the same date keep their order."""
    series: dict[str, list[Point]] = defaultdict(list)
    for point in sorted(points, key=lambda point: point.date):
        earlier = series[point.scale]
        if earlier and earlier[-1].fingerprint != point.fingerprint:
            point.labels.append("questions changed")
        earlier.append(point)
    return list(series.values())
