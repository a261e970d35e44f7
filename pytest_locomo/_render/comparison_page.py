"""The page that sets systems side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._analysis.ranking import Figure, Ranking, System
from . import caveats, columns, comparison, html
from .outline import Block
from .page import provenance
from .page_data import PageData
from .plot import Plot, Point


@dataclass(frozen=True)
class _Chart:
    title: str
    plot: Plot | None
    unmeasured: list[str]


def comparison_page(ranking: Ranking) -> str:
    systems, lead = ranking.systems, ranking.metrics[0]
    firsts = [system.runs[0].model_copy(update={"run": system.name}) for system in systems]
    standings, *tables = comparison.tables(ranking)
    scores = [figure.mean if (figure := s.score(lead)) else None for s in systems]
    notes = [*comparison.notes(ranking), *comparison.category_ids(ranking)]
    return html.render(
        "comparison",
        PageData(firsts, ranking.metrics),
        title=comparison.title(ranking),
        subtitle="; ".join(map(_introduction, systems)),
        verdict=comparison.verdict(ranking),
        evidence=[*comparison.evidence(ranking), *comparison.cheapest(ranking)],
        warnings=Block(lines=caveats.warnings(systems), tone="warn"),
        standings=Block(standings.title, notes, standings.table),
        bars=[(score, s.interval(lead)) for score, s in zip(scores, systems, strict=True)],
        charts=_charts(ranking),
        tables=tables,
        pairs=comparison.pairs(ranking),
        provenances=[(run.run, provenance(run)) for system in systems for run in system.runs],
        names=[system.name for system in systems],
        repeated=any(len(system.runs) > 1 for system in systems),
    )


def _introduction(system: System) -> str:
    backend = system.averaged.settings.backend or ""
    return system.name if backend in system.name else f"{system.name} ({backend})"


def _charts(ranking: Ranking) -> list[_Chart]:
    def median(name: str, scale: float = 1) -> Callable[[System], Figure | None]:
        return lambda system: system.measure(name, "p50", scale)

    cost = _chart(ranking, "cost (USD, uncached)", lambda system: system.cost, "${:,.4f}")
    others = [
        _chart(ranking, "context (median)", median("context_characters"), "{:,.0f} characters"),
        _chart(ranking, "search latency (p50)", median("search_seconds", 1000), "{:,.1f} ms"),
        _chart(ranking, "answer latency (p50)", median("answer_seconds", 1000), "{:,.1f} ms"),
    ]
    drawn = [chart for chart in others if chart.plot]
    is_free = not any(system.cost and system.cost.mean for system in ranking.systems)
    return [*drawn, cost] if is_free else [cost, *drawn]


def _chart(
    ranking: Ranking, title: str, read: Callable[[System], Figure | None], form: str
) -> _Chart:
    lead, points, unmeasured = ranking.metrics[0], [], []
    names: Sequence[str] = columns.names(ranking).texts()
    for place, (name, system) in enumerate(zip(names, ranking.systems, strict=True)):
        amount, score, ends = read(system), system.score(lead), system.interval(lead)
        if amount and score and ends:
            points.append(
                Point(name, place, amount.mean, form.format(amount.mean), score.mean, ends)
            )
        else:
            unmeasured.append(name)
    measure = "Accuracy" if lead == "judge" else columns.heading(lead)
    return _Chart(f"{measure} against {title}", Plot(points) if points else None, unmeasured)
