"""One self-contained HTML file, for a run or a comparison."""

import base64
import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2

from .._analysis.comparison import Comparison
from .._analysis.report import Entry, Report, Scores
from .._provenance import spell
from .._text import printable
from . import comparison
from .outline import Block, describe_system, details, findings, score_rows, score_table

_DATA_BUDGET = 9_000_000
_SHORTEST_CLIP = 40
_CLIPPED = " [cut to keep the page small: locomo show has it all]"


@dataclass(frozen=True)
class _Point:
    label: str
    x: float
    scores: Scores


@dataclass(frozen=True)
class _Chart:
    title: str
    points: list[_Point]
    unmeasured: list[str]

    @property
    def widest(self) -> float:
        """The end of the axis, in four round steps."""
        step = max(point.x for point in self.points) / 4 or 1
        unit = 10.0 ** math.floor(math.log10(step))
        return 4 * unit * math.ceil(step / unit)


def run_page(report: Report) -> str:
    flips = {}
    if pairing := report.baseline:
        flips = dict.fromkeys(pairing.lost, "lost") | dict.fromkeys(pairing.won, "won")
    ruler = [[key, spell(value)] for key, value in report.settings.model_dump().items()]
    return _page(
        data={
            "questions": [_question(e, [_reply(e)], flips.get(e.id)) for e in report.questions],
            "memories": [
                [_lines(m.text), m.time and printable(str(m.time)), printable(_span(m.sources))]
                for m in report.memories
            ],
            "turns": {
                key: {turn: printable(text) for turn, text in turns.items()}
                for key, turns in report.turns.items()
            },
        },
        title=report.run,
        subtitle=describe_system(report),
        findings=findings(report),
        scores=score_table(report),
        bars=[scores for _, scores in score_rows(report)],
        blocks=list(reversed(details(report))),
        ruler=ruler,
    )


def comparison_page(reports: Sequence[Report], comparisons: Sequence[Comparison]) -> str:
    first = comparisons[0]
    flips = dict.fromkeys(first.lost, "lost") | dict.fromkeys(first.won, "won")
    by_id = [{entry.id: entry for entry in report.questions} for report in reports]

    def replies(key: str) -> Iterator[dict[str, Any]]:
        for report, entries in zip(reports, by_id, strict=True):
            if key in entries:
                yield _reply(entries[key]) | {"run": printable(report.run)}

    questions = [_question(e, replies(e.id), flips.get(e.id)) for e in reports[0].questions]
    key, *rest = comparison.outline(reports, comparisons)
    return _page(
        data={"questions": [q | {"memories": None, "evidence": []} for q in questions]},
        title=" against ".join(report.run for report in reports),
        subtitle=f"Outcomes and causes are those of {first.a}; flips are against {first.b}.",
        findings=[Block(lines=key.lines)],
        scores=next(block for block in rest if block.title == "Overall"),
        bars=[report.overall for report in reports],
        blocks=[block for block in rest if block.title != "Overall"],
        charts=[
            _chart(reports, "context size (characters, p50)", "context_characters", 1),
            _chart(reports, "search latency (ms, p50)", "search_seconds", 1000),
            _chart(reports, "answer latency (ms, p50)", "answer_seconds", 1000),
        ],
    )


def _chart(reports: Sequence[Report], title: str, measure: str, scale: float) -> _Chart:
    chart = _Chart(title, [], [])
    for place, report in enumerate(reports):
        label = comparison.letter(place, report)
        if (spread := report.measures.get(measure)) and report.overall.judge_interval:
            chart.points.append(_Point(label, spread.p50 * scale, report.overall))
        else:
            chart.unmeasured.append(label)
    return chart


def _question(entry: Entry, replies: Iterable[dict[str, Any]], flip: str | None) -> dict[str, Any]:
    kept = {"id", "conversation", "category", "cause", "memories", "relevant", "evidence", "missed"}
    return entry.model_dump(include=kept) | {
        "question": _lines(entry.question),
        "gold": entry.gold and _lines(entry.gold),
        "outcome": entry.outcome,
        "flip": flip,
        "replies": list(replies),
    }


def _reply(entry: Entry) -> dict[str, Any]:
    reason = entry.error or entry.reason or ""
    return {"outcome": entry.outcome, "answer": _lines(entry.answer or ""), "why": _lines(reason)}


def _lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _span(sources: Sequence[str]) -> str:
    return " ".join(sources) if len(sources) <= 4 else f"{sources[0]} to {sources[-1]}"


def _embed(data: dict[str, Any]) -> str:
    """JSON that cannot close its script element, with long texts cut until it fits."""
    limit = 1 << 16
    while True:
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
        if len(text.encode(errors="replace")) <= _DATA_BUDGET or limit < _SHORTEST_CLIP:
            return text
        limit //= 2
        data = _clip(data, limit)


def _clip(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _clip(item, limit) for key, item in value.items()}
    if isinstance(value, list):
        return [_clip(item, limit) for item in value]
    too_long = isinstance(value, str) and len(value) > limit + len(_CLIPPED)
    return value[:limit] + _CLIPPED if too_long else value


def _page(data: dict[str, Any], **content: Any) -> str:
    assets = files(__package__) / "assets"
    template, style, script = (
        (assets / f"page.{suffix}").read_text(encoding="utf-8") for suffix in ("html", "css", "js")
    )
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.from_string(template).render(
        content, data=_embed(data), style=style, script=script, script_hash=script_hash
    )
