"""The page that sets systems side by side."""

from collections.abc import Iterator

from .._analysis.ranking import Figure, Ranking, System
from .._analysis.report import Report
from .._analysis.scores import OVERALL
from . import html, ranking_text
from .figures import interval, percent, short_names
from .outline import Block
from .page import provenance
from .page_data import PageData, as_written
from .plot import Dot, Plot
from .ranking_table import Column, RankingTable
from .terms import heading

_LONGEST_NAME = 22
_PAIR_HEADER = (
    *("pair", "metric", "questions", "difference", "95% interval"),
    *("wins", "losses", "p, adjusted", "verdict"),
)


def comparison_page(ranking: Ranking) -> bytes:
    table = RankingTable(ranking)
    best = {column.header: _best(ranking, column, highest=False) for column in table.essentials()}
    return html.render(
        "comparison",
        PageData(list(map(_listed, table.systems)), ranking.metrics),
        title=table.title,
        labels=table.labels,
        table=table,
        evidence=list(ranking_text.evidence(ranking)),
        disagreements=_disagreements(ranking),
        best=best | {table.score.header: _best(ranking, table.score, highest=True)},
        charts=list(_charts(table)),
        pairs=_pairs(table),
        notes=[*ranking_text.differences(ranking), *ranking_text.notes(ranking)],
        provenances=[(run.run, provenance(run)) for run in ranking.runs],
    )


def _listed(system: System) -> Report:
    """Every question of its first repeat, with the scores that the ranking counts."""
    averaged = {entry.id: entry for entry in system.averaged.questions}
    questions = [averaged.get(entry.id, entry) for entry in system.runs[0].questions]
    return system.averaged.model_copy(update={"questions": questions})


def _disagreements(ranking: Ranking) -> dict[str, str] | None:
    """The filters that list just the questions which the sentence on the two leaders counts."""
    if len(ranking.front) < 2:
        return None
    found = ranking.between(*ranking.front).lead
    first, second = (as_written(system.name) for system in ranking.front)
    view = {"first": first, "second": second, "category": OVERALL, "answers": "disagree"}
    return view if found.wins or found.losses else None


def _best(ranking: Ranking, column: Column, *, highest: bool) -> list[int]:
    """The places of the ranked systems with the best figure, if the figures tell any apart."""
    ranked = [place for place, standing in enumerate(ranking.standings) if standing.rank]
    cells = {place: cell for place in ranked if isinstance(cell := column.cells[place], Figure)}
    if len(set(map(column.text, cells))) < 2 or len({c.is_partial for c in cells.values()}) > 1:
        return []
    best = (max if highest else min)(cells, key=lambda place: cells[place].mean)
    return [place for place in cells if column.text(place) == column.text(best)]


def _charts(table: RankingTable) -> Iterator[tuple[str, str, Plot, list[str]]]:
    """For each amount in which systems differ: a title, a unit, a plot, and who is not in it."""
    amounts = {
        ("cost", "US dollars a run"): table.cost,
        ("context", "characters in the median search"): table.context[0],
        ("search time", "milliseconds"): table.latency("search", "p50"),
        ("answer time", "milliseconds"): table.latency("answer", "p50"),
    }
    names = short_names([system.name for system in table.systems], _LONGEST_NAME)
    for (subject, unit), column in amounts.items():
        dots, left_out, shown = [], [], set()
        for place, standing in enumerate(table.ranking.standings):
            system, amount, text = standing.system, column.cells[place], column.text(place)
            score, ends = system.score(table.lead), system.interval(table.lead)
            if isinstance(amount, Figure) and score and ends and not system.apart:
                title = f"{system.name}: {percent(score.mean)}%, {subject} {text}"
                is_ranked = bool(standing.rank)
                dots.append(Dot(names[place], title, amount.mean, score.mean, ends, is_ranked))
                shown.add(text)
            else:
                left_out.append(system.name)
        if len(shown) > 1:
            yield f"{heading(table.score.header)} against {subject}", unit, Plot(dots), left_out


def _pairs(table: RankingTable) -> Block:
    rows = [
        (
            f"{comparison.a} against {comparison.b}",
            table.label(metric),
            f"{found.count:,}",
            percent(found.difference, sign="+"),
            interval(found.interval, sign="+"),
            f"{found.wins:,}",
            f"{found.losses:,}",
            f"{found.adjusted_p_value:.2g}",
            "a tie" if found.tie else f"{comparison.ahead(found)} leads",
        )
        for comparison in table.ranking.comparisons
        for metric, found in comparison.metrics.items()
    ]
    return Block("Every pair", table=[_PAIR_HEADER, *rows])
