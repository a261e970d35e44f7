"""The growth benchmark's score, search latency and ingestion time at each size of history."""

from .._analysis.report import Report
from .._analysis.scores import Spread
from .._analysis.statistics import mean
from .figures import duration, percent
from .outline import Block

_TIMES = ("search", "p95", "ingestion")
_CURVES = {"score": "Facts recalled", "search": "Median search", "ingestion": "Ingestion"}


def table(report: Report) -> Block:
    rows = [["sessions", *_TIMES]]
    for sessions, figures in _sizes(report).items():
        rows.append([sessions, *(duration(figures[t]) if t in figures else "-" for t in _TIMES)])
    meaning = "Ingestion is the time for one user's history."
    return Block("As a history grows", [meaning], rows) if rows[1:] else Block()


def curves(report: Report) -> dict[str, list[tuple[str, str, float]]]:
    """By title, each point's number of sessions, its figure, and its height from 0 to 1."""
    drawn = {}
    for key, title in _CURVES.items():
        known = {size: figures[key] for size, figures in _sizes(report).items() if key in figures}
        if len(known) > 1:
            top = 1 if key == "score" else max(known.values()) or 1
            spell = (lambda share: f"{percent(share)}%") if key == "score" else duration
            drawn[title] = [(size, spell(value), value / top) for size, value in known.items()]
    return drawn


def _sizes(report: Report) -> dict[str, dict[str, float]]:
    """What was measured, by the number of sessions."""
    if report.benchmark.name != "growth":
        return {}
    sizes = {}
    for name, scores in report.categories.items():
        entries = [entry for entry in report.questions if entry.category == name]
        ingestion = mean({entry.conversation: entry.ingest_seconds for entry in entries}.values())
        figures = {"score": scores.judge, "ingestion": ingestion}
        if search := Spread.of(entry.search_seconds for entry in entries):
            figures |= {"search": search.p50, "p95": search.p95}
        sessions = int(name.removeprefix("sessions_"))
        sizes[f"{sessions:,}"] = {key: value for key, value in figures.items() if value is not None}
    return sizes
