"""The questions as a page's script reads them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from pydantic_core import to_json

from .._analysis.causes import cause_of
from .._analysis.report import Report
from .._analysis.scores import Entry
from .._text import printable
from .failures import diagnosis, misses, scores_of, shrinking, story_of
from .outline import rows_of
from .terms import MEANINGS, label

_LEAST_BYTES = 9_000_000
_BYTES_AN_ITEM = 1200  # Room for a question or a reply, with its share of ordinary memories.
_LONGEST_CUT, _SHORTEST_CUT = 1 << 15, 32
_CUT = " [cut to keep the page small: locomo show has it all] "
_FIGURES = ("recall", "coverage", "random_coverage", "f1", "bleu", "clean")
_PROSE = ("question", "gold", "answer", "why", "said")
_TURN = re.compile(r"(?:\[([\d-]+)\] )?([^:\n]{1,80}: )?(.*)", re.S)
_LINE_END = re.compile("\r\n?|[\x85\u2028\u2029]")
# Tabs, line ends and the marks that right-to-left text needs are left for the browser to show.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def as_written(text: str) -> str:
    if text.isprintable():  # Nearly all text is, and this test is far quicker than the patterns.
        return text
    return _INVISIBLE.sub(lambda match: printable(match[0]), _LINE_END.sub("\n", text))


class PageData:
    """Each distinct question once, with a reply from each of the reports that asked it."""

    def __init__(self, reports: Sequence[Report], metrics: Sequence[str]) -> None:
        """The first of the metrics is the headline, which outcomes and causes follow."""
        self._runs = [as_written(report.run) for report in reports]
        self._headline, *self._compared = metrics
        self._labels = {name: label(name, *reports) for name in (*metrics, *_FIGURES)}
        self._memories: dict[tuple[str, str, str], int] = {}
        found: dict[tuple[str, str, str | None], dict[str, Any]] = {}
        for place, report in enumerate(reports):
            places = self._add_memories(report)
            for entry in report.questions:
                # Two versions of a dataset may give one id to different questions.
                key = (entry.id, entry.question, entry.gold)
                if key not in found:
                    found[key] = _question(entry, report) | {"replies": [None] * len(reports)}
                found[key]["replies"][place] = reply = self._reply(report, entry, places)
                if story_of(report, entry):
                    story = [reply["why"], *diagnosis(entry), shrinking(report, entry) or ""]
                    reply |= {"story": "\n".join(story), "why": "", "answer": ""}
        self.questions = list(found.values())
        # A page's address names a question by its key, so each needs one of its own.
        seen = Counter[str]()
        for question in self.questions:
            seen[name := question["id"]] += 1
            question["key"] = name if seen[name] == 1 else f"{name}~{seen[name]}"

    def to_json(self) -> bytes:
        """JSON that cannot close its script element, with long texts cut until it fits."""
        items = sum(1 + sum(map(bool, question["replies"])) for question in self.questions)
        budget = max(_LEAST_BYTES, _BYTES_AN_ITEM * items)
        text, limit = self._dump(self.questions, list(self._memories)), _LONGEST_CUT
        while len(text) > budget and limit >= _SHORTEST_CUT:
            text = self._dump(_cut_prose(self.questions, limit), self._cut_memories(limit))
            limit //= 2
        return text

    def _dump(self, questions: object, memories: object) -> bytes:
        declared = {name: (text, MEANINGS[text]) for name, text in self._labels.items()}
        data = {"runs": self._runs, "metrics": declared, "compared": self._compared}
        data["headline"] = self._labels[self._headline]
        document = data | {"questions": questions, "memories": memories}
        return to_json(document).replace(b"<", b"\\u003c")

    def _add_memories(self, report: Report) -> list[int]:
        shown = (
            (as_written(m.text), as_written(str(m.time or "")), as_written(", ".join(m.sources)))
            for m in report.memories
        )
        return [self._memories.setdefault(memory, len(self._memories)) for memory in shown]

    def _reply(self, report: Report, entry: Entry, places: Sequence[int]) -> dict[str, Any]:
        figures = scores_of(report, entry, self._labels)
        mark, is_judged = entry.value(self._headline), self._headline == "judge"
        cause = cause_of(entry, self._headline)
        outcome = "part marks" if entry.judge not in (None, 0, 1) else entry.outcome
        return {
            "mark": mark and round(mark, 4),
            "outcome": outcome if is_judged or entry.error else _outcome(entry, mark, cause),
            "verdict": None if entry.correct is None else outcome,
            "answer": as_written(entry.answer or ""),
            "why": as_written(entry.error or entry.reason or ""),
            "items": [
                {"said": as_written(item.text), "mark": item.mark, "why": as_written(item.reason)}
                for item in entry.rubric
            ],
            "cause": cause,
            "named": entry.named_cause and as_written(entry.named_cause),
            "leaks": [
                [
                    leak.memory,
                    *map(as_written, [f"{leak.owner}, {leak.day}", leak.text, leak.quote]),
                ]
                for leak in entry.leaks or ()
            ],
            "figures": {name: round(v, 3) for name, v in figures.items()},
            "memories": entry.memories and [places[index] for index in entry.memories],
            "relevant": entry.relevant,
            "missed": [[as_written(turn), how] for turn, how in misses(entry).items()],
        }

    def _cut_memories(self, limit: int) -> list[tuple[str, str, str]]:
        evidence: defaultdict[int, set[str]] = defaultdict(set)
        for question in self.questions:
            for reply in filter(None, question["replies"]):
                for index in reply["memories"] or ():
                    evidence[index].update(turn["said"] for turn in question["evidence"])
        return [
            (_cut(text, limit, evidence[index]), time, _cut(sources, limit))
            for index, (text, time, sources) in enumerate(self._memories)
        ]


def _question(entry: Entry, report: Report) -> dict[str, Any]:
    texts = report.turns.get(entry.conversation, {})
    return {
        "id": as_written(entry.id),
        "source": entry.source_id and as_written(entry.source_id),
        "conversation": as_written(entry.conversation),
        "category": as_written(entry.category),
        "rows": list(map(as_written, rows_of(report, entry))),
        "question": as_written(entry.question),
        "day": (day := entry.asked_at) and f"{day:%A}, {day.day} {day:%B %Y}",
        "options": list(map(as_written, entry.options)),
        "gold": entry.gold and as_written(entry.gold),
        "evidence": [_turn(turn, texts.get(turn, "")) for turn in entry.evidence],
    }


def _outcome(entry: Entry, mark: float | None, cause: str | None) -> str:
    if entry.leaks or entry.clean == 0:
        return "wrong"
    if mark is None:
        return "unscored"
    return "found" if not cause else "partly" if mark else "missed"


def _turn(turn: str, text: str) -> dict[str, str]:
    parts = _TURN.fullmatch(as_written(text))
    assert parts  # Each part of the pattern may be empty.
    date, speaker, rest = parts.groups("")
    said = rest.partition(" [image: ")[0] if rest.endswith("]") else rest
    image = rest.removeprefix(said)
    return {"id": as_written(turn), "date": date, "speaker": speaker, "said": said, "image": image}


def _cut_prose(value: Any, limit: int) -> Any:
    if isinstance(value, list):
        return [_cut_prose(item, limit) for item in value]
    if isinstance(value, dict):
        return {
            name: _cut(item, limit) if item and name in _PROSE else _cut_prose(item, limit)
            for name, item in value.items()
        }
    return value


def _cut(text: str, limit: int, evidence: Collection[str] = ()) -> str:
    """The text's start, followed by any evidence that it quotes further on."""
    if len(text) <= limit + len(_CUT):
        return text
    # At a space, or a turn's id could be cut down to that of another turn.
    start = text[:limit].rpartition(" ")[0] or text[:limit]
    quoted = sorted(
        (said for said in evidence if said in text and said not in start), key=text.find
    )
    return start + _CUT + " [...] ".join(quoted)[:limit]
