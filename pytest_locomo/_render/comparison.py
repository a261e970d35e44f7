"""What a comparison says."""

from collections.abc import Sequence

from .._analysis.comparison import Comparison
from .._analysis.report import Report
from .._model import ADVERSARIAL, CATEGORY_IDS
from .outline import Block, caveat, describe_system, interval, number, score_rows

_ROW_ORDER = (*(c for c in CATEGORY_IDS if c != ADVERSARIAL), "overall", "undisputed", ADVERSARIAL)
_COLUMNS = 7  # As many runs as fit beside each other in 80 columns.


def outline(reports: Sequence[Report], comparisons: Sequence[Comparison]) -> list[Block]:
    letters = {report.run: letter(place, report) for place, report in enumerate(reports)}
    key = [
        f"{letters[report.run]}: {report.run}: {describe_system(report)}"
        + (f" ({note})" if (note := caveat(report)) else "")
        for report in reports
    ]
    groups = [reports[start : start + _COLUMNS] for start in range(0, len(reports), _COLUMNS)]
    return [
        Block("Runs", key),
        *(Block("Judge scores", table=_side_by_side(group, letters)) for group in groups),
        Block("Overall", table=_overall(reports, letters)),
        *(_verdict(comparison) for comparison in comparisons),
    ]


def letter(place: int, report: Report) -> str:
    """With a star if its score is that of a sample, a slice or an incomplete run."""
    name = chr(ord("A") + place) if place < 26 else str(place + 1)
    return f"{name}*" if caveat(report) else name


def _side_by_side(reports: Sequence[Report], letters: dict[str, str]) -> list[list[str]]:
    columns = [{name: scores.judge for name, scores in score_rows(report)} for report in reports]
    names = [name for name in _ROW_ORDER if any(name in column for column in columns)]
    return [
        ["category", *(letters[report.run] for report in reports)],
        *([name, *(number(column.get(name)) for column in columns)] for name in names),
    ]


def _overall(reports: Sequence[Report], letters: dict[str, str]) -> list[list[str]]:
    table = [["run", "count", "judge", "F1", "BLEU", "recall", "95% interval"]]
    for report in reports:
        overall = report.overall
        figures = map(number, (overall.judge, overall.f1, overall.bleu, overall.recall))
        ends = interval(overall.judge_interval)
        table.append([letters[report.run], str(overall.count), *figures, ends])
    return table


def _verdict(comparison: Comparison) -> Block:
    leader = comparison.a if comparison.difference > 0 else comparison.b
    ends = comparison.interval
    spread = (
        f"95% interval {interval(ends, '+.4f')}" if ends else "too few conversations to resample"
    )
    lines = [
        "A tie: chance could explain the difference." if comparison.tie else f"{leader} is better.",
        f"Difference {comparison.difference:+.4f} on {comparison.count:,} shared questions, "
        f"{spread}.",
        f"Wins {comparison.wins}, losses {comparison.losses}, p = {comparison.p_value:.2g}.",
    ]
    if not comparison.tie and ends and ends[0] <= 0 <= ends[1]:
        lines.append("The interval holds zero, so the lead may rest on a few conversations.")
    lines += [f"Differs in {difference}" for difference in comparison.ruler_differences]
    return Block(f"{comparison.a} against {comparison.b}", lines)
