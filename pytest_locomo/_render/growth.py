"""The growth benchmark's score, search latency and ingestion time at each size of history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._analysis.report import Report
from .._analysis.scores import Spread
from .._analysis.statistics import mean
from .figures import duration, percent
from .outline import Block


@dataclass(frozen=True)
class _Size:
    sessions: str
    score: float | None
    search: float | None
    slow_search: float | None
    ingestion: float | None


@dataclass(frozen=True)
class Curve:
    title: str
    points: Sequence[tuple[str, str, float]]
    """The number of sessions, the figure, and its height from 0 to 1."""


def table(report: Report) -> Block:
    if not (sizes := _sizes(report)):
        return Block()
    rows = [["sessions", "search", "p95", "ingestion"]]
    for size in sizes:
        times = size.search, size.slow_search, size.ingestion
        rows.append([size.sessions, *("-" if time is None else duration(time) for time in times)])
    return Block("As a history grows", ["Ingestion is the time for one user's history."], rows)


def curves(report: Report) -> list[Curve]:
    def curve(
        title: str, read: Callable[[_Size], float | None], spell: Callable[[float], str], top: float
    ) -> Curve:
        known = {size.sessions: value for size in sizes if (value := read(size)) is not None}
        top = top or max(known.values(), default=0) or 1
        return Curve(title, [(name, spell(value), value / top) for name, value in known.items()])

    sizes = _sizes(report)
    drawn = (
        curve("Facts recalled", lambda size: size.score, lambda share: f"{percent(share)}%", 1),
        curve("Median search", lambda size: size.search, duration, 0),
        curve("Ingestion of one history", lambda size: size.ingestion, duration, 0),
    )
    return [each for each in drawn if len(each.points) > 1]


def _sizes(report: Report) -> list[_Size]:
    sizes = []
    for name, scores in report.categories.items() if report.benchmark.name == "growth" else ():
        entries = [entry for entry in report.questions if entry.category == name]
        search = Spread.of(entry.search_seconds for entry in entries)
        ingestion = mean({entry.conversation: entry.ingest_seconds for entry in entries}.values())
        usual, slow = (search.p50, search.p95) if search else (None, None)
        sessions = int(name.removeprefix("sessions_"))
        sizes.append(_Size(f"{sessions:,}", scores.judge, usual, slow, ingestion))
    return sizes
